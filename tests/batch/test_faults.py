"""The real scheduler, workers and store under crashes, hangs, kills, full disks and concurrent runs."""

import errno
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from toolkit import BuildOptions, ToolkitError
from toolkit.batch import read_jobs, store
from toolkit.batch.job import select_shard

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and locks")


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_rejected_photos_and_crashed_workers_affect_no_other_photo(batch):
    behaviours = ["good", "crash", "good", "reject", "bug", "flaky", "good"]
    batch.add_photos({f"{index}.jpg": behaviour for index, behaviour in enumerate(behaviours)})
    results = batch.run_batch()
    errors = {behaviours[int(name[0])]: result.error for name, result in results.items() if result.error}
    assert errors.keys() == {"crash", "reject", "bug"}
    assert "worker died" in errors["crash"]
    assert errors["bug"] == "KeyError: 'oops'"
    for name, result in results.items():
        assert not (batch.output / name).exists() if result.error else batch.is_complete(name)


def test_hung_worker_is_killed_and_replaced(batch):
    batch.add_photos({"a.jpg": "hang", "b.jpg": "good"})
    results = batch.run_batch(timeout=1.5)
    assert [result.status for result in results.values()] == ["failed", "built"]
    assert "no result after 1.5 s" in results["a.jpg"].error
    assert not any(psutil.pid_exists(call["pid"]) for call in batch.builder.list_calls("hang"))


def test_workers_are_spread_over_visible_gpus_after_one_warms_up_alone(batch, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    monkeypatch.setattr("toolkit.batch.local_pool.WORKER_GIGABYTES", 0.001)
    batch.add_photos({f"{index}.jpg": "await 4" for index in range(8)})
    batch.configure_builder(gpus=2, delay_seconds=0.1)
    batch.run_batch(workers=None, workers_per_gpu=2, timeout=90)
    first, *others = batch.builder.list_calls("warm_up")
    assert all(first["end_time"] <= other["start_time"] for other in others)
    assert sorted(call["gpu"] for call in (first, *others)) == ["4", "4", "7", "7"]
    assert first["threads"] == "4"
    assert all(call["server"]["gpu"] == call["gpu"] for call in (first, *others))
    assert len({call["server"]["pid"] for call in (first, *others)}) == 2


def test_workers_that_cannot_start_are_retried_and_then_reported_once(batch):
    batch.add_good_photos(2)
    with pytest.raises(ToolkitError, match="no worker could start: there is no GPU"):
        batch.run_batch(BuildOptions(device="cuda"))
    batch.configure_builder(load_behaviour="exit")
    with pytest.raises(ToolkitError, match=r"no worker could start: .*EXIT\(3\)"):
        batch.run_batch()
    batch.configure_builder(load_behaviour="exit once")
    assert batch.run_for_statuses() == ["built", "built"]


def test_missing_file_fails_only_its_row(batch):
    batch.add_photos({"a.jpg": "good", "list.csv": "photo,mask\ngone.jpg,\na.jpg,gone.png\na.jpg,"})
    errors = [result.error for result in batch.run_batch(source=batch.photos / "list.csv").values()]
    assert [error and error.partition(":")[0] for error in errors] == ["gone.jpg", "gone.png", None]


def test_kill_at_random_moments_leaves_only_complete_avatars(batch):
    rng = random.Random(0)
    names = batch.add_good_photos(60)
    batch.configure_builder(delay_seconds=0.01)
    finished = {}
    for attempt in range(4):
        count = len(batch.builder.list_calls())
        run = batch.start_process(workers=2)
        batch.wait_until(lambda count=count: len(batch.builder.list_calls()) > count + 1)
        children = psutil.Process(run.pid).children()
        time.sleep(rng.uniform(0, 0.05))
        run.kill()
        for child in children if attempt % 2 else []:  # otherwise they must exit by themselves
            if not has_exited(child) and "resource_tracker" not in " ".join(child.cmdline()):
                child.kill()
        run.wait()
        batch.wait_until(lambda children=children: all(map(has_exited, children)))
        times = {path.parent.name: path.stat().st_mtime_ns for path in batch.output.glob("*/avatar.glb")}
        assert all(map(batch.is_complete, times))
        assert finished.items() <= times.items()
        finished = times
    assert 0 < len(finished) < len(names)
    with (batch.output / "results.jsonl").open("a") as log:
        log.write('{"name": "trunc')
    results = batch.run_batch()
    assert all(results[name].status == "skipped" for name in finished)
    assert all(map(batch.is_complete, names))
    assert [line["name"] for line in batch.read_log()] == names
    assert not list((batch.output / ".batch" / "work").iterdir())


@posix_only
def test_ctrl_c_leaves_a_sheet_and_no_worker(batch):
    batch.add_photos({"a.jpg": "good", "b.jpg": "hang"})
    run = batch.start_process(workers=1)
    batch.wait_until(lambda: batch.builder.list_calls("hang"))
    run.send_signal(signal.SIGINT)
    assert run.wait(60) != 0
    assert not psutil.pid_exists(batch.builder.list_calls("hang")[0]["pid"])
    assert "1 still to do" in batch.read_sheet()


def test_interrupted_replacement_is_built_again(batch):
    (name,) = batch.add_good_photos(1)
    batch.run_batch()
    (batch.output / name / "report.json").unlink()  # the first step of a commit
    assert batch.run_for_statuses(BuildOptions(height=1.5)) == ["built"]


def test_full_disk_stops_the_run_and_keeps_finished_avatars(batch):
    batch.add_photos({"a.jpg": "good", "b.jpg": "full", "c.jpg": "good"})
    with pytest.raises(ToolkitError, match="No space left"):
        batch.run_batch()
    assert batch.is_complete("a.jpg")
    assert not (batch.output / "b.jpg").exists()
    assert "2 still to do" in batch.read_sheet()
    batch.add_photos({"b.jpg": "good"})
    assert batch.run_for_statuses() == ["skipped", "built", "built"]


def test_real_full_disk_leaves_only_complete_avatars(batch, tmp_path):
    namespace = ["unshare", "--map-root-user", "--mount"]
    batch.output.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=300k", "small", str(batch.output)]
    if not shutil.which("unshare") or subprocess.run([*namespace, *mount], capture_output=True).returncode:
        pytest.skip("needs to mount a small disk in a private namespace")
    names = batch.add_good_photos(20)
    copy = tmp_path / "larger disk"
    script = (
        f"import shutil, subprocess; subprocess.run({mount!r}, check=True)\n"
        f"try: exec({batch.create_script(workers=2)!r})\n"
        f"finally: shutil.copytree({str(batch.output)!r}, {str(copy)!r})"
    )
    run = subprocess.run([*namespace, sys.executable, "-c", script], capture_output=True, cwd=Path(__file__).parents[2])
    assert b"ToolkitError" in run.stderr.splitlines()[-1]
    assert b"No space left" in run.stderr.splitlines()[-1]
    batch.output = copy
    finished = [name for name in names if (copy / name).exists()]
    assert 0 < len(finished) < len(names)
    assert all(map(batch.is_complete, finished))
    assert [name for name, result in batch.run_batch().items() if result.status == "skipped"] == finished
    assert all(map(batch.is_complete, names))


@pytest.mark.parametrize("shards", [[(1, 2), (2, 2)], [(1, 1), (1, 1)]], ids=["two shards", "two runs"])
def test_concurrent_runs_build_each_photo_once(batch, shards):
    names = batch.add_good_photos(30)
    batch.configure_builder(delay_seconds=0.03)
    runs = [batch.start_process(workers=1, shard=shard) for shard in shards]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert sorted(call["name"] for call in batch.builder.list_calls()) == names
    assert all(map(batch.is_complete, names))
    assert [line["name"] for line in batch.read_log()] == names
    assert batch.read_sheet().count("<article") == len(names)


def test_run_takes_over_the_job_of_a_killed_run(batch):
    batch.add_photos({"a.jpg": "hang", "b.jpg": "good"})
    first = batch.start_process(workers=1)
    batch.wait_until(lambda: batch.builder.list_calls("hang"))
    batch.add_photos({"a.jpg": "good"})
    order = []

    def kill_first_run(progress):
        if progress.result:
            order.append(progress.result.name)
            first.kill()
            first.wait()

    batch.run_batch(progress=kill_first_run)
    assert order == ["b.jpg", "a.jpg"]
    assert batch.is_complete("a.jpg")


@posix_only
def test_lock_of_a_dead_node_expires_without_flock(batch, monkeypatch):
    def fail_flock(*arguments):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr("fcntl.flock", fail_flock)
    monkeypatch.setattr(store, "LEASE_SECONDS", 0.5)
    batch.add_good_photos(1)
    (job,) = read_jobs(batch.photos)
    for name in (job.id, "results.jsonl"):
        with store.Store(batch.output).create_lock(name) as lock:
            marker = Path(lock.lock_file).read_text()
        assert socket.gethostname() in marker
        Path(lock.lock_file).write_text(marker.replace(socket.gethostname(), "another-node"))
    assert batch.run_for_statuses() == ["built"]


@pytest.mark.parametrize("first_index", [0, 1])
def test_shards_cover_every_photo_once_and_evenly(batch, first_index):
    names = batch.add_good_photos(10)
    shards = [select_shard(read_jobs(batch.photos), (index, 4)) for index in range(first_index, first_index + 4)]
    assert sorted(job.name for shard in shards for job in shard) == names
    assert sorted(map(len, shards)) == [2, 2, 3, 3]
