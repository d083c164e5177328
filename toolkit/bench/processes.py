"""Timing commands, and running memory-intensive work in subprocesses."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from toolkit.errors import ToolkitError

TOOLKIT = (sys.executable, "-m", "toolkit")
Command = Sequence[str | Path]


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_gigabytes: float | None  # resident; Windows does not report it
    exit_code: int
    last_line: str  # of standard error


def time_command(command: Command, environment: Mapping[str, str] | None = None) -> CommandResult:
    """Run `command`, with the variables of `environment` added to this process's."""
    variables = {**os.environ, **(environment or {})}
    start_time = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=variables
    ) as child:
        stderr = child.stderr.read() if child.stderr else b""
        peak = _wait_for_peak_gigabytes(child)
    seconds = time.perf_counter() - start_time
    return CommandResult(seconds, peak, child.returncode, stderr.decode(errors="replace").strip().rpartition("\n")[2])


def _wait_for_peak_gigabytes(child: subprocess.Popen[bytes]) -> float | None:
    if sys.platform == "win32":
        return None
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_command(command: Command, environment: Mapping[str, str] | None = None) -> CommandResult:
    """As `time_command`, but raise ToolkitError if the command fails."""
    result = time_command(command, environment)
    if result.exit_code:
        raise ToolkitError(f"`{' '.join(map(str, command))}` failed: {result.last_line.removeprefix('error: ')}")
    return result


def run_interleaved(
    commands: Sequence[Command], repeats: int, *, reuse_caches: bool = False
) -> list[list[CommandResult]]:
    """Return each command's timed runs, after one warm-up round. Interleaving makes system load affect all equally.

    With `reuse_caches`, the first command warms up for all.
    """
    for command in commands[:1] if reuse_caches else commands:
        run_command(command)
    rounds = [[run_command(command) for command in commands] for _ in range(repeats)]
    return [list(runs) for runs in zip(*rounds, strict=True)]


def call_in_subprocess[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Linux counts a parent's peak memory toward its children's, so the parent has to stay small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def find_baseline_tool(name: str) -> str | None:
    """Return the path of the version that .ci/install-readers installed, or else of one on PATH."""
    tool_directory = Path(os.environ.get("TOOLKIT_READERS") or Path.home() / ".cache" / "avatar-toolkit-readers")
    return shutil.which(name, path=tool_directory / "bin") or shutil.which(name)
