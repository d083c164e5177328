"""Every photo in a directory becomes a job, or is named in a warning."""

from pathlib import Path

import pytest

from toolkit import BuildOptions, ToolkitError
from toolkit.batch import Job, read_jobs


def list_names(source, options=None):
    return [job.name for job in read_jobs(source, options)]


def test_photos_with_similar_names_get_separate_directories(batch):
    names = ["a.1.png", "a.2.png", "a.jpg", "a.png", "sub/a.jpg", "a_jpg/a.jpg", "Zoë 写真.JPG"]
    batch.add_photos({name: f"good {index}" for index, name in enumerate(names)})
    assert batch.run_for_statuses(workers=2) == ["built"] * len(names)
    assert all(map(batch.is_complete, names))
    assert not list((batch.output / ".batch" / "work").iterdir())


def test_names_that_differ_only_in_case_are_made_distinct(batch):
    batch.add_photos({"a.jpg": "good", "A.JPG": "good"})
    assert len({name.lower() for name in list_names(batch.photos)}) == len(list(batch.photos.iterdir()))


def test_every_skipped_file_is_named(batch, tmp_path, caplog):
    skipped = ["a.CR3", "b.jxl", "no suffix", ".hidden.jpg", "back.jpg"]
    batch.add_photos(dict.fromkeys(["a.jpg", "../elsewhere/b.jpg", ".trash/c.jpg", "._a.jpg", *skipped], "good"))
    (batch.photos / "link").symlink_to(tmp_path / "elsewhere", target_is_directory=True)
    (batch.photos / "loop").symlink_to(batch.photos, target_is_directory=True)
    assert list_names(batch.photos, BuildOptions(back=batch.photos / "back.jpg")) == ["a.jpg", "link/b.jpg"]
    assert all(f"skipped {name}" in caplog.text or f", {name}" in caplog.text for name in (*skipped, ".trash", "loop"))
    assert "._a.jpg" not in caplog.text


def test_photos_beside_files_named_like_outputs_are_input(batch):
    batch.add_photos(dict.fromkeys(["ana/front.jpg", "ana/preview.png", "ana/avatar.glb", "ana/report.json"], "good"))
    assert list_names(batch.photos) == ["ana/front.jpg", "ana/preview.png"]


def test_outputs_inside_the_input_are_not_photos(batch, caplog):
    batch.add_photos({"a.jpg": "good", "b.jpg": "reject"})
    batch.output = batch.photos / "avatars"
    batch.run_batch()
    batch.add_photos({"avatars/a.jpg/reshoot.jpg": "good"})
    assert list_names(batch.photos) == ["a.jpg", "b.jpg", "avatars/a.jpg/reshoot.jpg"]
    assert not caplog.text
    batch.output = batch.photos
    with pytest.raises(ToolkitError, match="must not be the photos' directory"):
        batch.run_batch()


@pytest.mark.parametrize("name", ["../up", "/absolute", "a//b", "results.jsonl", ".batch/x", "a\\..\\..\\b"])
def test_name_cannot_leave_the_output_directory(name):
    with pytest.raises(ToolkitError, match="the name"):
        Job(Path("a.jpg"), name)
