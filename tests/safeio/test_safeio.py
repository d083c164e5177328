import errno
import hashlib
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from safeio import OutputError, OutputGuard, hash_file, hash_path, write_atomically, write_files_atomically

GUARD = OutputGuard("export", "first input")


def write_text(path, text, guard=GUARD):
    with guard.write_file(path) as staged_path:
        staged_path.write_text(text)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_own_output_is_replaced_after_its_directory_is_copied(tmp_path):
    write_text(tmp_path / "first/a.glb", "old")
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copyfile)
    write_text(tmp_path / "second/a.glb", "new")
    assert (tmp_path / "second/a.glb").read_text() == "new"
    assert list_names(tmp_path / "second") == [".provenance", "a.glb"]
    assert all(tmp_path.name not in path.read_text() for path in tmp_path.glob("*/.provenance/*"))


@pytest.mark.parametrize(
    ("create_file", "reason"),
    [
        (lambda path: path.write_text("old"), "not a recorded output"),
        (lambda path: write_text(path, "old", replace(GUARD, command="render")), "not a recorded output"),
        (lambda path: write_text(path, "old", replace(GUARD, input_digest="second input")), "different input"),
        (lambda path: (write_text(path, "own"), path.write_text("old")), "modified"),
    ],
)
def test_any_other_file_is_replaced_only_with_overwrite(tmp_path, create_file, reason):
    path = tmp_path / "a.glb"
    create_file(path)
    with pytest.raises(OutputError, match=rf"a\.glb: .*{reason}.*--overwrite"):
        GUARD.check_paths([path])
    with pytest.raises(OutputError, match=reason):
        write_text(path, "new")
    GUARD.delete_outputs([path])
    assert path.read_text() == "old"
    write_text(path, "new", replace(GUARD, overwrite=True))
    assert GUARD.is_own_output(path)
    GUARD.delete_outputs([path])
    assert not path.exists()


def test_overwrite_replaces_neither_an_input_nor_a_directory(tmp_path):
    (tmp_path / "input.glb").write_text("input")
    (tmp_path / "directory").mkdir()
    guard = replace(GUARD, overwrite=True, inputs=[tmp_path / "directory/../input.glb"])
    for name, reason in {"input.glb": "is an input", "directory": "is a directory"}.items():
        with pytest.raises(OutputError, match=reason):
            write_text(tmp_path / name, "new", guard)


def test_conflict_that_appears_during_the_write_moves_no_file(tmp_path):
    with pytest.raises(OutputError, match=r"texture\.png"), GUARD.write_file(tmp_path / "a.usda") as staged_path:
        staged_path.write_text("layer")
        staged_path.with_name("texture.png").write_text("new")
        (tmp_path / "texture.png").write_text("the user's")
    assert list_names(tmp_path) == ["texture.png"]
    assert (tmp_path / "texture.png").read_text() == "the user's"


def test_concurrent_writers_fill_one_new_directory(tmp_path):
    paths = [tmp_path / f"shot/frames/{index}.png" for index in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_text, paths, map(str, paths)))
    assert all(GUARD.is_own_output(path) and path.read_text() == str(path) for path in paths)
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("write", [write_atomically, GUARD.write_file])
def test_failed_flush_is_reported_and_keeps_the_old_file(tmp_path, monkeypatch, write):
    def fail_flush(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "a.glb"
    write_text(path, "old")
    monkeypatch.setattr(os, "fsync", fail_flush)
    with pytest.raises(OutputError, match=r"a\.glb: No space") as raised, write(path) as staged_path:
        staged_path.write_text("new")
    assert pickle.loads(pickle.dumps(raised.value)).errno == errno.ENOSPC
    assert path.read_text() == "old"
    assert list_names(tmp_path) == [".provenance", "a.glb"]


def test_interrupted_commit_leaves_no_marker_and_can_be_repeated(tmp_path, monkeypatch):
    def write_set(text):
        with GUARD.write_files(tmp_path, marker="a.json") as staging:
            for name in ("a.json", "b.glb"):
                (staging / name).write_text(text)

    def replace_records_only(path, target):
        if path.suffix:
            raise KeyboardInterrupt
        path.rename(target)

    write_set("old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_records_only)
        write_set("new")
    assert list_names(tmp_path) == [".provenance", "b.glb"]
    write_set("new")
    assert (tmp_path / "b.glb").read_text() == "new"


def test_staged_directory_is_merged_and_has_default_permissions(tmp_path):
    for name in ("first", "second"):
        with write_files_atomically(tmp_path / "output") as staging:
            (staging / "frames").mkdir()
            (staging / "frames" / name).touch()
    (tmp_path / "plain").mkdir()
    assert list_names(tmp_path / "output/frames") == ["first", "second"]
    assert (tmp_path / "output").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_failed_block_creates_nothing_and_keeps_an_input_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), write_atomically(tmp_path / "new/a.GLB") as staged_path:
        assert staged_path.name == "a.glb"
        (tmp_path / "input").read_bytes()
    with pytest.raises(OutputError, match=r"a\.glb"), write_atomically(tmp_path / "new/a.glb"):
        pass
    assert list_names(tmp_path) == []


def test_directory_below_a_file_is_rejected_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"a\.glb"):
        GUARD.check_paths([tmp_path / "file/new/a.glb"])


def test_directory_digest_depends_on_visible_names_and_contents_only(tmp_path):
    (tmp_path / "a").write_bytes(b"content")
    digest = hash_path(tmp_path)
    assert hash_file(tmp_path / "a") == hashlib.sha256(b"content").hexdigest()
    (tmp_path / ".hidden").touch()
    assert hash_path(tmp_path) == digest
    (tmp_path / "a").rename(tmp_path / "b")
    assert hash_path(tmp_path) != digest
