"""One photo in, a rigged Gaussian avatar out."""

from typing import TYPE_CHECKING, Any

from toolkit.errors import ToolkitError
from toolkit.numba_cache import ensure_numba_cache
from toolkit.options import BuildOptions

if TYPE_CHECKING:
    from toolkit.pipeline.build import build_avatar

__all__ = ["BuildOptions", "ToolkitError", "build_avatar"]

ensure_numba_cache()


def __getattr__(name: str) -> Any:
    """Import the pipeline at first use, so that commands which do not need it start quickly."""
    if name != "build_avatar":
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    from toolkit.pipeline.build import build_avatar

    return build_avatar
