import importlib.util
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from tests.batch.fakes import COPY_COUNT, FakeBuilder
from toolkit.batch import build_batch

REPOSITORY = Path(__file__).parents[2]


@dataclass
class BatchFixture:
    """A directory of fake photos, and an output directory for them."""

    photos: Path
    output: Path
    builder: FakeBuilder
    children: list = field(default_factory=list)

    def add_photos(self, photos):
        for name, text in photos.items():
            (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
            (self.photos / name).write_text(text)

    def add_good_photos(self, count):
        self.add_photos({f"{index:03}.jpg": f"good {index}" for index in range(count)})
        return [f"{index:03}.jpg" for index in range(count)]

    def configure_builder(self, **settings):
        self.builder = replace(self.builder, **settings)

    def run_batch(self, *options, source=None, **settings):
        settings = {"workers": 1, "builder": self.builder} | settings
        return {result.name: result for result in build_batch(source or self.photos, self.output, *options, **settings)}

    def run_for_statuses(self, *options, **settings):
        return [result.status for result in self.run_batch(*options, **settings).values()]

    def create_script(self, **settings):
        return (
            "from pathlib import *; from tests.batch.fakes import FakeBuilder; from toolkit.batch import build_batch\n"
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
            f"build_batch({self.photos!r}, {self.output!r}, builder={self.builder!r}, **{settings!r})\n"
        )

    def start_process(self, **settings):
        self.children.append(subprocess.Popen([sys.executable, "-c", self.create_script(**settings)], cwd=REPOSITORY))
        return self.children[-1]

    def read_log(self):
        return [json.loads(line) for line in (self.output / "results.jsonl").read_bytes().splitlines()]

    def read_sheet(self):
        return (self.output / "review.html").read_text(encoding="utf-8")

    def is_complete(self, name):
        """Return whether the avatar's files all exist, and come from the photo as it is now."""
        expected = (self.photos / name).read_text() * COPY_COUNT
        files = [self.output / name / file for file in ("avatar.glb", "avatar.usdz")]
        return (self.output / name / "report.json").exists() and all(file.read_text() == expected for file in files)

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)


@pytest.fixture
def batch(tmp_path):
    for name in ("my photos", "calls"):
        (tmp_path / name).mkdir()
    fixture = BatchFixture(tmp_path / "my photos", tmp_path / "out", FakeBuilder(tmp_path / "calls"))
    yield fixture
    for child in fixture.children:
        child.kill()
        child.wait()


@pytest.fixture(scope="session")
def require_module():
    def check_module(module, package):
        if importlib.util.find_spec(module) is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {package}")

    return check_module
