"""Reads the rows of a CSV or JSON Lines manifest, as spreadsheets and scripts save them."""

import csv
import difflib
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.options import PHOTO_SUFFIXES, BuildOptions

MAX_MEGABYTES = 50
COLUMNS = ("photo", "name", "export", *BuildOptions.__annotations__)
_ALIASES = dict.fromkeys(("photos", "image", "file", "filename", "file_name", "path", "photo_path"), "photo")
_UNIT = re.compile(r"_?[(\[].*|_(cm|mm|in|inches|ft|feet)$")
_NOT_TYPOS = ("label", "mode", "expert")  # words that look like a misspelt column
_MAX_TITLE_ROWS = 50
_MAX_COLUMNS = 1000
_MIN_TYPO_SIMILARITY = 0.8
_log = logging.getLogger(__name__)
Row = tuple[int, dict[str, Any]]  # its line number, and its non-empty cells by column


def read_rows(path: Path) -> Iterator[Row]:
    """Yield every row that is not empty or a comment, then name the ignored columns in one warning.

    Raises:
        ToolkitError: The file is unreadable or ambiguous. The message names the line.
    """
    text = _read_text(path)
    read = _read_json_rows if path.suffix.lower() in (".jsonl", ".ndjson", ".json") else _read_table_rows
    ignored_columns: dict[str, None] = {}  # an ordered set
    try:
        yield from read(text, ignored_columns)
    except (ValueError, csv.Error) as error:
        raise ToolkitError(f"{path}, {error}") from error
    if ignored_columns:
        _log.warning("warning: ignored columns of %s that are not options: %s", path.name, ", ".join(ignored_columns))


def _read_text(path: Path) -> str:
    """Decode Unicode only: a code page could only be guessed. Other bytes matter only in a cell that is used."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MEGABYTES * 1_000_000 + 1)
        if len(data) > MAX_MEGABYTES * 1_000_000:
            raise ToolkitError(f"{path} is over {MAX_MEGABYTES} MB: split it into several manifests")
        text = data.decode(json.detect_encoding(data), "surrogateescape")
        if "\0" in text:
            raise UnicodeError
    except OSError as error:
        raise ToolkitError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise ToolkitError(f"{path} is not a text file: save it as CSV UTF-8") from error
    return text.removeprefix("\ufeff").rstrip("\x1a")


def _read_json_rows(text: str, ignored_columns: dict[str, None]) -> Iterator[Row]:
    if text.lstrip().startswith("["):
        raise ValueError("line 1: it is a JSON array, but JSON Lines has one object a line: jq -c '.[]' converts it")
    columns: dict[str, str | None] = {}
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            pairs = json.loads(line, object_pairs_hook=tuple)
            if not isinstance(pairs, tuple):
                raise ValueError("it is not a JSON object")
            keys = [key for key, _ in pairs]
            if not columns.keys() >= set(keys):
                columns = _map_columns([*columns, *keys], ignored_columns)
            cells = _collect_cells((columns[key], value) for key, value in pairs)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line_number}: each line must be one JSON object ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {line_number}: {error}") from error
        yield line_number, cells


def _read_table_rows(text: str, ignored_columns: dict[str, None]) -> Iterator[Row]:
    delimiter, header_index = _find_header(text)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    columns: dict[str, str | None] = {}
    line_number = 1  # where the row starts; a quoted cell may span several lines
    try:
        for row_index, row in enumerate(reader):
            cells = [cell.strip() for cell in row]
            _check_quotes(cells, delimiter, len(header))
            if row_index == header_index:
                header = cells
                columns = _map_columns(filter(None, header), ignored_columns)
                _collect_cells((columns.get(title), True) for title in header)
            elif not any(cells) or cells == header or cells[0] == "#" or cells[0].startswith("# "):
                pass  # empty, a repeated header or a comment; `#1.jpg` is a photo
            elif row_index < header_index:
                if photo := next(filter(_is_photo_name, cells), None):
                    raise ValueError(f"{photo!r} is above the header row")
            elif extra := next(filter(None, cells[len(header) :]), None):
                raise ValueError(f"{extra!r} is under no heading; quote any cell that holds a {delimiter!r}")
            else:
                pairs = list(zip(header, cells, strict=False))
                for number, (title, cell) in enumerate(pairs, 1):
                    if cell and not title:
                        ignored_columns[f"column {number} (unnamed)"] = None
                yield line_number, _collect_cells((columns.get(title), cell) for title, cell in pairs)
            line_number = reader.line_num + 1
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {line_number}: {error}") from error


def _check_quotes(cells: list[str], delimiter: str, column_count: int) -> None:
    """Reject a multi-line cell that has absorbed later rows, as it does after an unclosed quotation mark."""
    for line in (line for cell in cells for line in cell.split("\n")[1:]):
        parts = [part.strip(' "') for part in line.split(delimiter)]
        if any(map(_is_photo_name, parts)) and (len(parts) > 1 or column_count == 1 or " " not in parts[0]):
            raise ValueError(f"a quotation mark is left open, so one cell holds the later row {line[:60]!r}")


def _is_photo_name(cell: str) -> bool:
    return cell.lower().endswith(PHOTO_SUFFIXES)


def _find_header(text: str) -> tuple[str, int]:
    """Return the delimiter and the row index that give the most known headings, `photo` among them."""
    candidates = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text[:100_000], newline=None), delimiter=delimiter, skipinitialspace=True)
        for index, row in enumerate(islice(reader, _MAX_TITLE_ROWS)):
            if "photo" in (known := set(map(_normalise_title, row)) & set(COLUMNS)):
                candidates.append(((len(known), len(row), -index), delimiter, index))
    if not candidates:
        raise ValueError("no column is headed 'photo': add a header row")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _normalise_title(title: str) -> str:
    name = re.sub(r"[\s_-]+", "_", re.sub(r"[(\[_ ](m|metres|meters)[)\]]?\s*$", "", title.lower())).strip("_#")
    return _ALIASES.get(name, name)


def _map_columns(titles: Iterable[str], ignored_columns: dict[str, None]) -> dict[str, str | None]:
    """Map each title to its column, or to None if it is the user's own.

    A misspelling of an absent column is rejected, since ignoring it would build the wrong avatar.
    """
    names = {title: _normalise_title(title) for title in titles}
    if len(names) > _MAX_COLUMNS:
        raise ValueError(f"there are more than {_MAX_COLUMNS} columns")
    absent_columns = [column for column in COLUMNS if column not in names.values()]
    for title, name in names.items():
        if name not in COLUMNS and repr(title) not in ignored_columns:
            if column := _find_misspelt_column(_UNIT.sub("", name)[:40], absent_columns):
                raise ValueError(f"unknown column {title!r}: did you mean {column!r}? If not, give it another title")
            ignored_columns[repr(title)] = None
    return {title: name if name in COLUMNS else None for title, name in names.items()}


def _find_misspelt_column(name: str, columns: list[str]) -> str | None:
    """A typo drops, doubles or swaps letters, or is a plural. With a new letter it is another word: weight, speed."""
    for column in difflib.get_close_matches(name, columns, cutoff=_MIN_TYPO_SIMILARITY):
        if set(name.removesuffix("s")) <= set(column) and name not in _NOT_TYPOS:
            return column
    return None


def _collect_cells(pairs: Iterable[tuple[str | None, Any]]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for column, value in pairs:
        if column in cells:
            raise ValueError(f"{column!r} appears twice")
        if column and value not in (None, ""):
            cells[column] = value
    return cells
