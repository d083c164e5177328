"""Normalises a manifest's cells: lists, paths, letter case and number formats. `BuildOptions` validates the result."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from toolkit.batch.job import KEYWORDS
from toolkit.errors import ToolkitError
from toolkit.options import CHOICES, BuildOptions

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*")  # 200,000 or 200.000
_INVALID_IN_NAME = re.compile(r'[<>:"|?*\x00-\x1f]|[. ](/|$)')  # what Windows rejects or drops
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # surrogates stand for bytes that are not UTF-8


def parse_cells(cells: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Return the values by column. Relative paths are joined to `base_directory`. Raises ToolkitError."""
    return {column: _parse_cell(column, cell, base_directory) for column, cell in cells.items()}


def _parse_cell(column: str, cell: Any, base_directory: Path) -> Any:
    if column == "export":
        if not (formats := tuple(item.lower() for item in _split_items(column, cell, r"[,;|\s]"))):
            raise ToolkitError("export names no format")
        return formats
    if column == "name":
        if _INVALID_IN_NAME.search(name := _get_text(column, cell).replace("\\", "/")):
            raise ToolkitError(f"the name {name!r} is not a valid directory name on every system")
        return name
    if isinstance(getattr(BuildOptions, column, None), tuple):
        return tuple(_parse_value(column, item, base_directory) for item in _split_items(column, cell, "[;|\n]"))
    return _parse_value(column, _get_text(column, cell), base_directory)


def _split_items(column: str, cell: Any, separator: str) -> list[str]:
    if column == "shape" and isinstance(cell, tuple):  # the pairs of a JSON object
        cell = [f"{name}={value}" for name, value in cell]
    items = cell if isinstance(cell, list) else re.split(separator, _get_text(column, cell))
    return [text for item in items if (text := _get_text(column, item))]


def _get_text(column: str, cell: Any) -> str:
    if not isinstance(cell, str | int | float):
        raise ToolkitError(f"{column} must be text or a number, not {cell!a:.40}")
    if _NOT_TEXT.search(text := str(cell)):
        raise ToolkitError(f"{column} is not UTF-8 text: save the manifest as CSV UTF-8")
    return text.strip()


def _parse_value(column: str, text: str, base_directory: Path) -> Any:
    annotation = BuildOptions.__annotations__.get(column, Path)
    types = {annotation, *get_args(annotation)}
    if column in CHOICES or text.lower() in KEYWORDS.get(column, ()):
        return text.lower()
    if column in KEYWORDS or Path in types:
        if "\n" in text:
            raise ToolkitError(f"{column} spans several lines: is a quotation mark left open?")
        path = base_directory / text.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds the quotes
        may_be_keyword = column == "model" or (column in KEYWORDS and not path.suffix)
        return text if may_be_keyword and not os.path.exists(path) else path  # noqa: PTH110
    # No float option reaches 1,000 and no integer option has decimals, so a separator is never ambiguous.
    if int in types and _GROUPED_DIGITS.fullmatch(text):
        return re.sub(r"\D", "", text)
    if types & {int, float} and not text.isdecimal():
        with suppress(ValueError):
            return float(text.replace(",", "."))
    return text
