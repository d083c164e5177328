"""The location of compiled engines, and their errors as the toolkit's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from toolkit.errors import ToolkitError
from trt import BackendError, Cache

CACHE_VARIABLE = "TOOLKIT_ENGINE_CACHE"


def get_engine_cache() -> Cache:
    default = user_cache_path("avatar-toolkit", appauthor=False, opinion=False) / "engines"
    return Cache(Path(os.environ.get(CACHE_VARIABLE) or default))


@contextmanager
def convert_backend_errors() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        if isinstance(error.__cause__, ToolkitError):  # the checkpoint is invalid
            raise error.__cause__ from None
        hint = f"; {CACHE_VARIABLE} moves the engine cache" if isinstance(error.__cause__, OSError) else ""
        raise ToolkitError(f"{error}{hint}") from error
