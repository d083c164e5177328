"""The preprocess stage on its own: analyse a photo, and save its matte, labels and landmarks as files to correct."""

import hashlib
from pathlib import Path

from safeio import OutputGuard
from toolkit.errors import convert_os_errors
from toolkit.models.onnx_files import load_shipped_files
from toolkit.pipeline.preprocess import Observation, detect_face, preprocess_photo, write_corrections

__all__ = ["Observation", "detect_face", "observe", "save_corrections", "warm_up"]


def observe(
    photo: str | Path, *, person: int | None = None, mask: str | Path | None = None, landmarks: str | Path | None = None
) -> Observation:
    """Return one person's colours, matte, labels and landmarks, without building an avatar. Thread-safe.

    Args:
        photo: The image file.
        person: Selects among several people, numbered from 1, left to right.
        mask: An edited matte.png, which replaces the estimated matte.
        landmarks: An edited landmarks.json, which replaces the detected landmarks.

    Raises:
        ToolkitError: A file is unreadable, or the photo does not show one whole person.
    """
    mask_path, landmarks_path = (None if path is None else Path(path) for path in (mask, landmarks))
    return preprocess_photo(Path(photo), person=person, mask=mask_path, landmarks=landmarks_path)


@convert_os_errors()
def save_corrections(observation: Observation, output_directory: str | Path, *, overwrite: bool = False) -> None:
    """Write matte.png, labels.png and landmarks.json, all or none. `output_directory` is created if it is missing.

    Unless `overwrite` is set, only this function's unmodified output for the same observation is replaced.

    Raises:
        ToolkitError: A file cannot be written, or exists and may not be replaced.
    """
    guard = OutputGuard(
        "save_corrections", hashlib.sha256(observation.colour.tobytes()).hexdigest(), overwrite=overwrite
    )
    with guard.write_files(Path(output_directory)) as staging:
        write_corrections(observation, staging)


def warm_up() -> None:
    """Load the networks ahead of the first `observe`. It may run in a background thread."""
    load_shipped_files()
