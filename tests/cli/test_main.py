import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from toolkit.cli import COMMANDS, main, parse_command


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("render --turntable 36 a.glb", {"turntable": 36}),
        ("render a.glb --turntable --azimuth -30", {"turntable": 72, "azimuth": -30}),
        ("render a.glb --frames=-5--1 --size 5x6", {"frames": range(-5, 0), "size": (5, 6)}),
        ("render a.glb --clip a --clip none --fps 1 --fps 2", {"clip": ["a", "none"], "fps": 2}),
        ("export a.glb --bake --export GLB,ply", {"bake": 30, "export": ("glb", "ply")}),
        ("evaluate a --variants draft standard --up=-y", {"variants": ("draft", "standard"), "up": "-y"}),
        ("batch photos --out none --shard 3/8", {"out": Path("none"), "shard": (3, 8)}),
    ],
)
def test_options_are_parsed_to_typed_values(line, expected):
    assert parse_command(shlex.split(line)).keywords == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "expected a command"),
        ("train", "prepare"),
        ("paint", "paint"),
        ("validate a.glb --fast", "--fast"),
        ("build-avatar", "--example"),
        ("build-avatar a.jpg --person 1.5", "--person"),
        ("build-avatar a.jpg --splats 5", "--splats"),
        ("batch photos", "--out"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(line, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(line))
    assert cause in capsys.readouterr().err


def test_help_imports_no_numerical_library():
    script = f"""
import sys
from toolkit.cli import main
codes = [main([*command.split(), "--help"]) for command in ["", *{list(COMMANDS)}]]
sys.exit(any(codes) or "numpy" in sys.modules)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"Usage: toolkit build-avatar" in result.stdout


def test_file_name_outside_the_stdout_encoding_is_escaped(tmp_path):
    command = [sys.executable, "-m", "toolkit", "validate", tmp_path / "田中.glb"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u7530\u4e2d.glb: invalid" in result.stdout
    assert b"Traceback" not in result.stderr


def test_os_error_names_its_file(tmp_path, capsys):
    (tmp_path / "photo.jpg").touch()
    assert main(["evaluate", str(tmp_path), "--orientations", str(tmp_path / "absent.json")]) == 1
    assert capsys.readouterr().err == f"error: {tmp_path / 'absent.json'}: No such file or directory\n"
