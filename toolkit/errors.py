"""The error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager

from safeio import OutputError


class ToolkitError(Exception):
    """The input or the run failed. The message is one line that names the cause and, where there is one, the fix."""


@contextmanager
def convert_os_errors() -> Iterator[None]:
    """Raise an OSError, such as `safeio.OutputError`, as a ToolkitError. Also a decorator for public functions."""
    try:
        yield
    except OSError as error:
        is_described = isinstance(error, OutputError) or not error.filename
        raise ToolkitError(str(error) if is_described else f"{error.filename}: {error.strerror}") from error
