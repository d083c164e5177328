"""Settings for glibc's allocator, in the processes that the toolkit owns."""

import ctypes
import sys

from exporters.threads import get_thread_count

_M_TRIM_THRESHOLD = -1  # mallopt's parameters, from malloc.h
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MAX_HEAP_ALLOCATION_BYTES = 32 << 20  # the largest threshold that glibc accepts
_RETAINED_BYTES = 256 << 20
_THREADS_PER_ARENA = 4


def configure_allocator() -> None:
    """Reuse freed memory, across threads too. By default a build's temporary arrays each fault in new pages."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_ALLOCATION_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _RETAINED_BYTES)
        mallopt(_M_ARENA_MAX, max(get_thread_count() // _THREADS_PER_ARENA, 1))
