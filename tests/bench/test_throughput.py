from dataclasses import replace
from pathlib import Path

import pytest

from toolkit.bench import batch
from toolkit.bench.batch import BatchTiming, compute_throughput
from toolkit.bench.gpu_batch import compute_seconds_per_avatar
from toolkit.bench.processes import CommandResult
from toolkit.bench.settings import Settings

WORK = [4, 5, 3, 6, 4, 4, 7, 3, 5, 4]


def simulate_batch(workers, count, slowdown):
    """Each worker's first photo is slow, and the last photos leave workers idle."""
    idle_times = [0.0] * workers
    intervals = {}
    for index, work in enumerate(WORK[:count]):
        start = idle_times.pop(idle_times.index(min(idle_times)))
        idle_times.append(start + work * slowdown + 9 * (index < workers))
        intervals[str(index)] = start, idle_times[-1]
    return BatchTiming(Path(), max(idle_times), [], intervals)


def test_throughput_ignores_start_up_idle_time_and_photo_choice():
    pool = simulate_batch(2, 10, slowdown=1.1)
    assert compute_throughput(pool, 2, pool) / compute_throughput(
        simulate_batch(1, 6, slowdown=1), 1, pool
    ) == pytest.approx(2 / 1.1)
    assert compute_throughput(simulate_batch(2, 8, slowdown=1.21), 2, pool) / compute_throughput(
        pool, 2, pool
    ) == pytest.approx(1 / 1.1)


def test_seconds_per_avatar_ignores_start_up_and_idle_time():
    intervals = {f"first {index}": (0, 10 + index) for index in range(4)}
    intervals |= {f"{index} {n}": (10 + index + 6 * n, 16 + index + 6 * n) for index in range(4) for n in range(5)}
    assert compute_seconds_per_avatar(BatchTiming(Path(), 50, [], intervals)) == pytest.approx(6 / 4)


def test_batch_section_compares_the_pool_with_single_builds(tmp_path, monkeypatch):
    photos = [tmp_path / "batch" / str(index) for index in range(len(WORK))]

    def write_avatar(directory):
        directory.mkdir(parents=True)
        (directory / "avatar.glb").write_text(directory.name)

    def time_batch(output_directory, photos, *options, one_core=False):
        for photo in photos:
            write_avatar(output_directory / photo.name)
        timing = simulate_batch(1 if one_core else 2, len(photos), slowdown=1)
        return replace(timing, output_directory=output_directory, gigabytes=[1, 2, 2, 2])

    def run_build(command):
        write_avatar(command[command.index("--out") + 1])
        return CommandResult(5, None, 0, "")

    monkeypatch.setattr(batch, "call_in_subprocess", lambda *_: photos)
    monkeypatch.setattr(batch, "time_batch", time_batch)
    monkeypatch.setattr(batch, "run_command", run_build)
    monkeypatch.setattr(batch, "time_command", lambda _: CommandResult(1, None, 0, ""))
    monkeypatch.setattr(Settings, "ensure_example_avatar", lambda _: None)
    per_avatar, fraction, _, growth, _, speed_up, _, identical = batch.benchmark_batch(Settings(tmp_path, 1))
    pool_seconds = simulate_batch(2, len(WORK), slowdown=1).seconds
    assert per_avatar.value == pytest.approx(pool_seconds / len(WORK))
    assert fraction.value == pytest.approx(pool_seconds * WORK[-1] / (sum(WORK) + 2 * 9) / 5)
    assert (growth.value, speed_up.value) == pytest.approx((1, 2))
    assert identical.met
