"""A status line on standard error, shown only in a terminal."""

import sys
from contextlib import AbstractContextManager
from itertools import count
from typing import Any

_LINE_WIDTH = 60  # characters


def show_status(text: str) -> None:
    """Replace the status line. An empty `text` clears it."""
    if sys.stderr.isatty():
        print(f"{text:<{_LINE_WIDTH}}", end="\r", file=sys.stderr, flush=True)


def report_compilation() -> AbstractContextManager[object]:
    """Count in the status line the kernels that Numba compiles, which it does once for each installation."""
    from numba.core import event

    numbers = count(1)

    class CompilationListener(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith(("toolkit.", "exporters.")):
                show_status(f"compiling kernel {next(numbers)} (first run only)...")

        def on_end(self, ended: Any) -> None:
            pass

    return event.install_listener("numba:compile", CompilationListener())
