"""The image that `--example` builds from. LICENSE.txt credits its character."""

from pathlib import Path

EXAMPLE_PHOTO = Path(__file__).with_name("example.jpg")
