"""Checks for optional dependencies, made without importing them."""

from importlib.util import find_spec

from toolkit.errors import ToolkitError


def find_missing_modules(*modules: str) -> list[str]:
    """Return those of the top-level import names `modules` that are not installed."""
    return [module for module in modules if find_spec(module) is None]


def require_modules(*modules: str, extra: str, feature: str) -> None:
    """Raise ToolkitError, with the install command, unless all of `modules` are installed.

    Args:
        modules: Top-level import names, such as "skimage".
        extra: The package extra that installs them.
        feature: What needs them, in the user's terms, such as "--quality standard".
    """
    if missing := find_missing_modules(*modules):
        raise ToolkitError(
            f'{feature} needs {", ".join(missing)}: run pip install ".[{extra}]" in the toolkit\'s directory'
        )
