"""A batch replaces only its own unmodified output for the same photo."""

import shutil

import pytest

from toolkit import BuildOptions, ToolkitError

SHORTER = BuildOptions(height=1.2)


@pytest.fixture
def avatar_directory(batch):
    batch.add_photos({"a.jpg": "good a"})
    batch.run_batch()
    return batch.output / "a.jpg"


def test_edited_asset_survives_until_overwrite(batch, avatar_directory):
    (avatar_directory / "avatar.glb").write_text("edited")
    result = batch.run_batch()["a.jpg"]
    assert result.status == "skipped"
    assert "avatar.glb was modified" in result.warnings[0]
    assert "a.jpg/avatar.glb: it was modified" in batch.run_batch(SHORTER)["a.jpg"].error
    assert len(batch.builder.list_calls()) == 1  # rejected before the work
    assert (avatar_directory / "avatar.glb").read_text() == "edited"
    assert batch.run_for_statuses(overwrite=True) == ["built"]
    assert batch.is_complete("a.jpg")


def test_new_format_is_added_beside_the_others(batch, avatar_directory):
    (avatar_directory / "avatar.glb").write_text("edited")
    usdz_time = (avatar_directory / "avatar.usdz").stat().st_mtime_ns
    assert {"avatar.glb", "avatar.usdz", "avatar.ply"} <= set(batch.run_batch(formats=["ply"])["a.jpg"].files)
    assert (avatar_directory / "avatar.glb").read_text() == "edited"
    assert (avatar_directory / "avatar.usdz").stat().st_mtime_ns == usdz_time
    assert batch.run_for_statuses() == ["skipped"]


def test_rebuild_refreshes_other_formats_and_names_the_stale_files(batch, avatar_directory):
    for name in ("avatar.glb", "avatar.glb.meta", "matte.png"):
        (avatar_directory / name).write_text("the user's")
    result = batch.run_batch(SHORTER, formats=["ply"])["a.jpg"]
    assert (avatar_directory / "avatar.usdz").read_text().endswith("1.2")
    assert all((avatar_directory / name).read_text() == "the user's" for name in ("avatar.glb", "matte.png"))
    assert (avatar_directory / "avatar.glb.meta").exists()
    assert "avatar.glb" not in result.files
    assert [("matte.png" in warning, "avatar.glb" in warning) for warning in result.warnings] == [(1, 0), (0, 1)]
    assert batch.run_for_statuses(SHORTER) == ["failed"]  # the stale glb never passes for current


def test_edited_matte_that_is_passed_back_is_kept_and_linked(batch, avatar_directory):
    matte = avatar_directory / "matte.png"
    matte.write_text("painted over")
    result = batch.run_batch(BuildOptions(mask=matte), overwrite=True)["a.jpg"]
    assert (result.status, result.warnings) == ("built", [])
    assert batch.run_for_statuses(BuildOptions(mask=matte)) == ["skipped"]
    assert matte.read_text() == "painted over"
    assert 'href="a.jpg/matte.png"' in batch.read_sheet()


@pytest.mark.parametrize("directory_name", ["day2", "day2/my photos", "my photos"])
def test_different_photo_with_the_same_name_is_rejected(batch, avatar_directory, tmp_path, directory_name):
    batch.photos = tmp_path / directory_name
    batch.add_photos({"a.jpg": "good b"})
    assert "a.jpg/avatar.glb: it was written from a different input" in batch.run_batch()["a.jpg"].error
    assert (avatar_directory / "avatar.glb").read_text().startswith("good a")
    assert [line["status"] for line in batch.read_log()] == ["built", "failed"]
    assert batch.run_for_statuses(overwrite=True) == ["built"]
    assert [line["status"] for line in batch.read_log()] == ["built"]


@pytest.mark.parametrize("photo", ["front.jpg", "photo.jpg"])
def test_thumbnail_never_replaces_the_users_photo(batch, photo):
    batch.add_photos({"ana/front.jpg": "good", "ana/photo.jpg": "good too", "list.csv": f"photo,name\nana/{photo},ana"})
    batch.output = batch.photos
    for options, overwrite in ((BuildOptions(), False), (SHORTER, True)):
        assert batch.run_for_statuses(options, source=batch.photos / "list.csv", overwrite=overwrite) == ["built"]
        assert (batch.photos / "ana/photo.jpg").read_text() == "good too"
    assert 'src="ana/thumbnail.jpg"' in batch.read_sheet()


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b"glTF\x02\0\0\0\xff\0\0\0 cut short"])
def test_truncated_asset_is_not_up_to_date(batch, avatar_directory, content):
    (avatar_directory / ("avatar.usdz" if content.startswith(b"PK") else "avatar.glb")).write_bytes(content)
    assert batch.run_for_statuses() == ["failed"]


@pytest.mark.parametrize("name", ["review.html", "results.jsonl"])
@pytest.mark.parametrize("is_edit", [False, True])
def test_users_sheet_or_log_stops_the_run_before_it_builds(batch, name, is_edit):
    batch.add_good_photos(1)
    batch.run_batch() if is_edit else batch.output.mkdir()
    with (batch.output / name).open("a") as file:
        file.write('{"name": "a.jpg", "approved": true}\n')
    content = (batch.output / name).read_bytes()
    with pytest.raises(ToolkitError, match=f"{name}.*--overwrite"):
        batch.run_batch(SHORTER)
    assert (batch.output / name).read_bytes() == content
    assert len(batch.builder.list_calls()) == is_edit


def test_copy_without_hidden_files_resumes_and_rebuilds(batch, avatar_directory, tmp_path):
    batch.output = shutil.copytree(batch.output, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert batch.run_for_statuses() == ["skipped"]
    assert batch.run_for_statuses(SHORTER) == ["built"]
