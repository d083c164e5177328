"""Inspection of rendered files."""

from pathlib import Path

import numpy as np
from PIL import Image


def read_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image).astype(int)


def list_files(directory):
    """Return the sorted names in `directory`, without the provenance records."""
    return sorted(path.name for path in Path(directory).iterdir() if path.name != ".provenance")
