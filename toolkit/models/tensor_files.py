"""Reading, writing and checking safetensors files."""

import errno
import shutil
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from toolkit.errors import ToolkitError

_MAX_LISTED_NAMES = 4


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ToolkitError(f"cannot read the weights {path}: {error}") from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write into a staging directory, with the permissions of an ordinary new file. Raises OSError."""
    (reference := path.with_suffix(".mode")).touch()
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, metadata)
    except SafetensorError as error:
        raise OSError(errno.EIO, str(error)) from error
    shutil.copymode(reference, path)  # safetensors creates files that only their owner can read
    reference.unlink()


def check_tensors(expected: Mapping[str, Tensor], actual: Mapping[str, Tensor], path: Path) -> None:
    """Raise ToolkitError, naming `path`, if any tensor is missing, unused or of the wrong shape."""
    mismatches = {
        "missing": [key for key in expected if key not in actual],
        "unused": [key for key in actual if key not in expected],
        "of the wrong shape": [
            f"{key} is {list(actual[key].shape)}, expected {list(value.shape)}"
            for key, value in expected.items()
            if key in actual and actual[key].shape != value.shape
        ],
    }
    messages = [
        f"{len(names)} {kind} ({', '.join(names[:_MAX_LISTED_NAMES])}{', ...' * (len(names) > _MAX_LISTED_NAMES)})"
        for kind, names in mismatches.items()
        if names
    ]
    if messages:
        raise ToolkitError(f"the tensors in {path} do not match the network: {'; '.join(messages)}")
