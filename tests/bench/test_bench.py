import json
import sys

import numpy as np
import pytest

from exporters import read_asset
from toolkit.bench import builds, commands, run_benchmarks, sections, settings
from toolkit.bench.numpy_renderer import render_with_numpy
from toolkit.bench.processes import call_in_subprocess, find_baseline_tool, run_interleaved, time_command
from toolkit.bench.results import Measurement, Report
from toolkit.bench.workloads import write_random_ply
from toolkit.cli import main
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats import render


def get_python_command(script):
    return sys.executable, "-c", script


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports no peak memory")
def test_time_and_peak_memory_are_measured_per_command():
    command = get_python_command("b'x' * 300_000_000")
    script = (
        f"from toolkit.bench.processes import time_command; raise SystemExit(time_command({command}).peak_gigabytes)"
    )
    peak = float(time_command(get_python_command(script)).last_line)  # measured from a small parent, as the bench does
    assert 0.3 < peak < 0.35
    run = time_command(get_python_command("import sys; sys.exit('first\\nlast')"))
    assert run.seconds > 0 and (run.exit_code, run.last_line) == (1, "last")


def test_commands_are_interleaved_after_a_warm_up_round(tmp_path):
    log = tmp_path / "log"
    runs = run_interleaved([get_python_command(f"open({str(log)!r}, 'a').write({name!r})") for name in "ab"], repeats=2)
    assert log.read_text() == "ababab" and [len(each) for each in runs] == [2, 2]
    with pytest.raises(ToolkitError, match="failed: broken"):
        run_interleaved([get_python_command("raise SystemExit('broken')")], repeats=1)


def test_median_is_compared_with_the_target():
    measurements = [
        Measurement("fast", "s", [1, 2, 90], at_most=3),
        Measurement("ratio", "x", [4, 4.5, 9], at_least=5),
        Measurement("absent", "x", [], at_least=1),
    ]
    report = Report(measurements, [])
    assert [each["met"] for each in json.loads(report.as_json())["measurements"]] == [True, False, None]
    assert "at least 5: MISSED" in report.as_markdown() and "not measured" in report.as_markdown()


def test_numpy_renderer_renders_the_same_image(tmp_path):
    call_in_subprocess(write_random_ply, tmp_path / "splats.ply", 2000)
    splats = read_asset(tmp_path / "splats.ply").splats
    camera = Camera.from_orbit((0.5, 0.5, 0.5), 2, 20, focal_px=200, width=128, height=96)
    actual = render(splats, camera, device="cpu").colour
    assert actual.max() > 0.5
    np.testing.assert_allclose(render_with_numpy(splats, camera), actual, atol=5e-3)


def test_the_command_prints_a_table_and_saves_its_samples(tmp_path, capsys):
    assert main(["bench", "--sections", "help", "--repeats", "2", "--json", str(tmp_path / "bench.json")]) == 0
    (saved,) = json.loads((tmp_path / "bench.json").read_text())["measurements"]
    assert len(saved["samples"]) == 2 and f"{saved['value']:.3g} s" in capsys.readouterr().out


def test_json_file_of_the_user_needs_overwrite(tmp_path, capsys):
    path = tmp_path / "bench.json"
    path.write_text("notes")
    arguments = ["bench", "--sections", "help", "--repeats", "1", "--json", str(path)]
    assert main(arguments) == 1
    assert path.read_text() == "notes" and "timing" not in capsys.readouterr().err
    assert main([*arguments, "--overwrite"]) == 0
    assert main(arguments) == 0


def test_exports_are_timed_without_the_baseline_tools(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "EXPORT_SPLAT_COUNT", 1000)
    monkeypatch.setenv("TOOLKIT_READERS", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_baseline_tool("splat-transform") is None
    actual, ratio, *_ = run_benchmarks(["export"], repeats=1).measurements
    assert actual.value > 0 and ratio.value is None and "not found" in ratio.note


def test_photos_are_classified_by_exit_code_and_message(tmp_path, monkeypatch):
    script = "import sys; sys.exit({'b.png': 'error: no person', 'c.JPG': 'KeyError: 3'}.get(sys.argv[2][-5:]))"
    monkeypatch.setattr(builds, "TOOLKIT", get_python_command(script))
    monkeypatch.setattr(settings, "TOOLKIT", get_python_command(""))
    for name in ("a.jpg", "b.png", "c.JPG", "notes.txt"):
        (tmp_path / name).touch()
    report = run_benchmarks([], photos=tmp_path)
    outcomes = [(each.outcome, each.message) for each in report.photos]
    assert outcomes == [("built", ""), ("refused", "no person"), ("crashed", "KeyError: 3")]
    with pytest.raises(ToolkitError, match="no photos"):
        run_benchmarks([], photos=tmp_path / "absent")


def test_finished_sections_are_printed_before_a_later_one_fails(monkeypatch, capsys):
    def raise_error(_):
        raise ToolkitError("broken")

    monkeypatch.setitem(sections.SECTIONS, "help", lambda _: [Measurement("finished", "s", [1])])
    monkeypatch.setitem(sections.SECTIONS, "api", raise_error)
    assert main(["bench", "--sections", "help", "api"]) == 1
    assert "finished" in capsys.readouterr().out


def test_builds_are_compared_with_the_baseline(tmp_path, monkeypatch):
    monkeypatch.setattr(builds, "TOOLKIT", get_python_command(""))
    script = "import os, sys, time; os.makedirs(sys.argv[-1], exist_ok=True); time.sleep(0.3)"
    baseline = settings.Baseline(get_python_command(script), "0.1")
    seconds, _, speed_up = builds.benchmark_builds(settings.Settings(tmp_path, 1, baseline), ("draft",))
    assert speed_up.name == "Speed-up over version 0.1"
    assert speed_up.value * seconds.value > 0.3


def test_baseline_must_be_an_interpreter_with_the_toolkit(tmp_path):
    with pytest.raises(ToolkitError, match="is not a Python interpreter"):
        run_benchmarks(["help"], baseline=tmp_path / "python")
