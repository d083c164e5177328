"""What a rerun builds and what it skips."""

import json
import os
import shutil
import time

import pytest

from toolkit import BuildOptions
from toolkit.batch import cache_keys


def test_rerun_builds_only_what_is_missing(batch):
    names = batch.add_good_photos(4)
    batch.run_batch()
    assert set(batch.run_for_statuses()) == {"skipped"}
    assert len(batch.builder.list_calls("warm_up")) == 1  # the second run started no worker
    (batch.photos / names[0]).touch()
    (batch.output / names[1] / "avatar.glb").unlink()
    shutil.rmtree(batch.output / names[2])
    assert batch.run_for_statuses() == ["skipped", "built", "built", "skipped"]
    assert all(map(batch.is_complete, names))
    assert [line["name"] for line in batch.read_log()] == names


@pytest.mark.parametrize("clip_name", ["", "#walk"])
def test_key_covers_options_their_files_and_the_model(batch, tmp_path, clip_name):
    batch.add_good_photos(1)
    clip = tmp_path / "clips.glb"
    clip.write_text("first")
    options = BuildOptions(motion=("idle", f"{clip}{clip_name}"))
    batch.run_batch()
    assert batch.run_for_statuses(options) == ["built"]
    clip.write_text("other")
    assert batch.run_for_statuses(options) == ["built"]
    batch.configure_builder(model_version="2")
    assert batch.run_for_statuses(options) == ["built"]
    assert batch.run_for_statuses(options) == ["skipped"]


def test_moved_batch_is_up_to_date_and_still_owns_its_files(batch, tmp_path):
    batch.add_good_photos(1)
    batch.run_batch()
    batch.photos = batch.photos.rename(tmp_path / "moved")
    batch.output = batch.output.rename(tmp_path / "moved out")
    assert batch.run_for_statuses() == ["skipped"]
    assert batch.run_for_statuses(BuildOptions(height=1.5)) == ["built"]
    assert not list(batch.output.rglob(".backup*"))


def test_recheck_reads_no_unchanged_photo_but_detects_a_change(batch, monkeypatch):
    monkeypatch.setattr(cache_keys, "_MIN_FILE_AGE_SECONDS", 0.05)
    names = batch.add_good_photos(2)
    time.sleep(0.1)
    batch.run_batch()
    with monkeypatch.context() as patch:
        patch.delattr(cache_keys, "hash_file")
        assert set(batch.run_for_statuses()) == {"skipped"}
    before = (batch.photos / names[0]).stat()
    batch.add_photos({names[0]: "good 9"})
    os.utime(batch.photos / names[0], ns=(before.st_atime_ns, before.st_mtime_ns))  # same size, same mtime
    time.sleep(0.1)
    assert batch.run_for_statuses(overwrite=True) == ["built", "skipped"]


def test_hub_model_is_resolved_once_for_all_shards(batch, monkeypatch):
    commits = iter(["first", "second"])
    monkeypatch.setattr("toolkit.models.files.pin_model", lambda name: f"{name}@{next(commits)}")
    batch.add_good_photos(4)
    for index in (1, 2):
        batch.run_batch(BuildOptions(quality="standard", model="owner/model"), shard=(index, 2))
    models = [json.loads(path.read_text())["model"] for path in batch.output.glob("*/report.json")]
    assert models == ["owner/model@first"] * 4


def test_failure_leaves_the_log_when_its_photo_is_replaced_or_removed(batch):
    batch.add_photos({"a.jpg": "reject", "b.jpg": "reject"})
    batch.run_batch()
    batch.add_photos({"a.jpg": "good"})
    (batch.photos / "b.jpg").unlink()
    batch.run_batch()
    assert [(line["name"], line["status"]) for line in batch.read_log()] == [("a.jpg", "built")]


def test_progress_counts_only_pending_photos(batch):
    batch.add_good_photos(1)
    batch.run_batch()
    batch.add_good_photos(3)
    updates = []
    batch.run_batch(progress=updates.append)
    assert [(update.done, update.total) for update in updates] == [(0, 2), (1, 2), (2, 2)]


def test_edited_correction_is_used_on_request_and_then_until_it_is_deleted(batch):
    names = batch.add_good_photos(2)
    batch.run_batch()
    matte = batch.output / names[0] / "matte.png"
    matte.write_text("painted")
    assert batch.run_for_statuses() == ["skipped", "skipped"]
    assert batch.run_for_statuses(use_corrections=True) == ["built", "skipped"]
    assert batch.run_for_statuses() == ["skipped", "skipped"]
    matte.write_text("painted again")
    assert batch.run_for_statuses() == ["built", "skipped"]
    matte.unlink()
    assert batch.run_for_statuses() == ["built", "skipped"]
    assert matte.read_text() == "detected"
