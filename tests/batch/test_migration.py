"""Output directories that version 0.2.0 wrote."""

import json
from importlib.metadata import version

import pytest

from safeio import hash_file
from toolkit import BuildOptions

# What version 0.2.0 computes for a photo with the bytes "good a", under the default options and formats.
KEY = "c63d1c23d12c28da66354e5008798415e7156d787445f86d4b54150f27d0ed0c"
FILES = {"avatar.glb": "old glb", "avatar.usdz": "old usdz", "matte.png": "old matte", "photo.jpg": "old thumbnail"}


def write_old_batch(batch, files=FILES):
    batch.add_photos({"a.jpg": "good a"})
    batch.configure_builder(model_version=version("avatar-toolkit"))
    directory = batch.output / "a.jpg"
    directory.mkdir(parents=True)
    for name, text in files.items():
        (directory / name).write_text(text)
    report = {
        "photo": {"name": "a.jpg", "sha256": hash_file(batch.photos / "a.jpg"), "size": [768, 1152]},
        "options": {"quality": "draft", "pose_reader": None},
        "fit": {"body_in_matte": 0.996},
        "warnings": [],
        "files": [name for name in files if name != "photo.jpg"],
        "batch": {"key": KEY, "seconds": 6.06, "bytes": {name: len(text) for name, text in files.items()}},
    }
    (directory / "report.json").write_text(json.dumps(report))
    line = {"name": "a.jpg", "photo": "a.jpg", "status": "built", "error": None, "seconds": 6.06, "fit": report["fit"]}
    line |= {"warnings": [], "files": [*files], "source": "my photos", "time": "2020-01-01T00:00:00.000+00:00"}
    (batch.output / "results.jsonl").write_text(json.dumps(line) + "\n")
    (batch.output / "review.html").write_text("<!doctype html>\n<title>Batch review</title>\n")
    (batch.output / ".batch/locks").mkdir(parents=True)
    (batch.output / ".batch/locks/results.jsonl").touch()
    return directory


def test_old_batch_resumes_and_keeps_its_avatars(batch):
    directory = write_old_batch(batch)
    (directory / "avatar.glb").write_text("an edited glb")
    batch.add_photos({"b.jpg": "good b"})
    assert batch.run_for_statuses(BuildOptions(quality="draft")) == ["skipped", "built"]
    assert {name: (directory / name).read_text() for name in FILES} == FILES | {"avatar.glb": "an edited glb"}
    assert [line["name"] for line in batch.read_log()] == ["a.jpg", "b.jpg"]
    assert "avatar.glb" in batch.run_batch(BuildOptions(height=1.5))["a.jpg"].error
    assert batch.run_for_statuses(overwrite=True) == ["built", "built"]


def test_old_drafts_are_backed_up_and_rebuilt_at_standard_quality(batch):
    directory = write_old_batch(batch)
    batch.configure_builder(model_version=f"{version('avatar-toolkit')}+weights")
    assert batch.run_for_statuses() == ["built"]
    assert next(directory.glob(".backup-*/avatar.glb")).read_text() == "old glb"


def test_rebuild_keeps_a_copy_of_files_that_cannot_be_proved_unmodified(batch):
    directory = write_old_batch(batch)
    (directory / "avatar.glb").write_text("new glb")  # an edit that keeps the size
    (directory / "matte.png").write_text("an edited matte")
    result = batch.run_batch(BuildOptions(height=1.5))["a.jpg"]
    (backup,) = directory.glob(".backup-*")
    assert backup.name in result.warnings[-1]
    assert (backup / "avatar.glb").read_text() == "new glb"
    assert (directory / "matte.png").read_text() == "an edited matte"
    assert (directory / "avatar.usdz").read_text().endswith("1.5")


@pytest.mark.parametrize(
    ("photo", "usdz", "statuses"), [("good a", "PK cut short", ["built"]), ("good b", "old usdz", ["built", "failed"])]
)
def test_truncated_usdz_is_rebuilt_and_another_photo_is_rejected(batch, photo, usdz, statuses):
    write_old_batch(batch, FILES | {"avatar.usdz": usdz})
    batch.add_photos({"a.jpg": photo})
    assert batch.run_for_statuses(BuildOptions(quality="draft")) == statuses[-1:]
    assert [line["status"] for line in batch.read_log()] == statuses
