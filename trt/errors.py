"""The errors that callers see."""

from collections.abc import Iterator
from contextlib import contextmanager

_MAX_SUMMARY_LENGTH = 400


class BackendError(Exception):
    """A backend cannot run a network. The message is one line that names the cause."""


class MismatchError(BackendError):
    """An engine ran, but its output differs from the reference's."""


def summarise_error(error: BaseException) -> str:
    return " ".join(str(error).split())[:_MAX_SUMMARY_LENGTH] or type(error).__name__


@contextmanager
def wrap_errors(name: str, backend: str) -> Iterator[None]:
    """Raise any error as a BackendError that names the network and the backend."""
    try:
        yield
    except BackendError:
        raise
    except Exception as error:  # the exporter's and the runtimes' errors share no narrower base class
        raise BackendError(f"the {backend} backend failed on the {name}: {summarise_error(error)}") from error
