"""The matte and landmarks as files to edit, in pixels of the upright photo."""

import json
import reprlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.body_landmarks import (
    HIPS,
    LANDMARK_NAMES,
    SHOULDERS,
    compute_spine_vector,
    transform_landmarks,
)
from toolkit.pipeline.preprocess.face import FACE_LANDMARK_COUNT
from toolkit.pipeline.preprocess.hands import HAND_LANDMARK_COUNT
from toolkit.pipeline.preprocess.label_file import render_labels
from toolkit.pipeline.preprocess.observation import Landmarks, Observation

_MAX_FILE_BYTES = 1_000_000
_MAX_PHOTO_SIZES = 3  # the bound of a pixel coordinate, in units of the photo's longer side
_MAX_METRES = 3
_MIN_SPINE_PX = 2
_DETAIL_POINT_COUNTS = {
    "left_hand": HAND_LANDMARK_COUNT,
    "right_hand": HAND_LANDMARK_COUNT,
    "face": FACE_LANDMARK_COUNT,
}


def write_corrections(observation: Observation, output_directory: Path) -> None:
    """Write matte.png, labels.png and landmarks.json into `output_directory`, with no overwrite check."""
    left, top, right, bottom = observation.photo_box
    working_matte = Image.fromarray(np.round(observation.matte * 255).astype(np.uint8))
    matte = Image.new("L", observation.photo_size)
    matte.paste(working_matte.resize((right - left, bottom - top), Image.Resampling.BICUBIC), (left, top))
    matte.save(output_directory / "matte.png", compress_level=1)
    render_labels(observation).save(output_directory / "labels.png", compress_level=1)

    landmarks = transform_landmarks(observation.landmarks, 1 / observation.crop_scale, observation.crop_origin_xy)
    body = [
        f'"{name}": '
        + json.dumps(
            {"xy": _round_values(xy, 2), "visibility": _round_values(visibility, 3), "metres": _round_values(xyz, 4)}
        )
        for name, xy, visibility, xyz in zip(
            LANDMARK_NAMES, landmarks.body, landmarks.visibility, landmarks.body_metres, strict=True
        )
    ]
    entries = [f'"photo_size": {list(observation.photo_size)}', '"body": ' + _format_block("{}", body, 2)]
    for name in _DETAIL_POINT_COUNTS:
        points = getattr(landmarks, name)
        rows = "null" if points is None else _format_block("[]", [str(_round_values(point, 2)) for point in points], 2)
        entries.append(f'"{name}": {rows}')
    (output_directory / "landmarks.json").write_text(_format_block("{}", entries, 1) + "\n", encoding="utf-8")


def read_landmarks(path: Path, photo_size: tuple[int, int]) -> Landmarks:
    """Read a landmarks.json for a photo of `photo_size` pixels. Raises ToolkitError, naming the invalid entry."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("the file is over 1 MB")
        return _parse_landmarks(json.loads(path.read_bytes(), object_pairs_hook=_reject_duplicate_keys), photo_size)
    except OSError as error:
        raise ToolkitError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ToolkitError(f"cannot use the landmarks in {path}: {error}") from error


def _parse_landmarks(document: Any, photo_size: tuple[int, int]) -> Landmarks:
    _check_keys(document, "the file", ("photo_size", "body"), tuple(_DETAIL_POINT_COUNTS))
    width, height = _parse_array(document["photo_size"], "photo_size", (2,), 0, 1e6)
    if (width, height) != photo_size:
        raise ValueError(f"they are for a {width:g} x {height:g} px photo, not {photo_size[0]} x {photo_size[1]}")
    limit = _MAX_PHOTO_SIZES * max(photo_size)
    points = document["body"]
    _check_keys(points, "body", LANDMARK_NAMES)
    for name in LANDMARK_NAMES:
        _check_keys(points[name], name, ("xy", "visibility", "metres"))
    body, visibility, metres = (
        np.array([_parse_array(points[name][key], f"{name}'s {key}", *constraints) for name in LANDMARK_NAMES])
        for key, constraints in (
            ("xy", ((2,), -limit, limit)),
            ("visibility", ((), 0, 1)),
            ("metres", ((3,), -_MAX_METRES, _MAX_METRES)),
        )
    )
    trunk = body[SHOULDERS + HIPS].mean(axis=0)
    if np.linalg.norm(compute_spine_vector(body)) < _MIN_SPINE_PX or (trunk != trunk.clip(0, photo_size)).any():
        raise ValueError("the shoulders and hips must lie apart and in the photo, in pixels from its top left corner")
    details = {
        name: _parse_array(document[name], name, (count, 3), -limit, limit)
        for name, count in _DETAIL_POINT_COUNTS.items()
        if document.get(name) is not None
    }
    return Landmarks(body, visibility, metres, **details)


def _check_keys(value: Any, name: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> None:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a JSON object")
    if unknown := [key for key in value if key not in required + optional]:
        raise ValueError(f"{name} has an unknown entry {unknown[0]!r}")
    if missing := [key for key in required if key not in value]:
        raise ValueError(f"{name} lacks {missing[0]!r}")


def _parse_array(value: Any, name: str, shape: tuple[int, ...], low: float, high: float) -> np.ndarray:
    items = np.array(value, object)
    if items.shape != shape or not all(type(item) in (int, float) and low <= item <= high for item in items.flat):
        expected = f"{' x '.join(map(str, shape))} numbers" if shape else "a number"
        raise ValueError(f"{name} must be {expected} from {low:g} to {high:g}, got {reprlib.repr(value)}")
    return items.astype(float)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"{key!r} appears twice")
        entries[key] = value
    return entries


def _round_values(values: np.ndarray, decimals: int) -> Any:
    return np.round(np.asarray(values, float), decimals).tolist()


def _format_block(brackets: str, lines: list[str], depth: int) -> str:
    """Return JSON with one point a line, which `json.dumps` cannot write."""
    indent = "\n" + "  " * depth
    return brackets[0] + indent + f",{indent}".join(lines) + indent[:-2] + brackets[1]
