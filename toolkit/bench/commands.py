"""Whole commands other than a plain build."""

from toolkit.bench import workloads
from toolkit.bench.processes import TOOLKIT, Command, call_in_subprocess, find_baseline_tool, run_interleaved
from toolkit.bench.results import Measurement, compare_seconds
from toolkit.bench.settings import Settings

EXPORT_SPLAT_COUNT = 500_000
_MAX_HELP_SECONDS = 0.3
# Each runs on the example's avatar, and writes to the output name given.
_ASSET_COMMANDS = {
    "export --export usd": "usd",
    "export --export vrm": "vrm",
    "export --export ply,spz": "splats",
    "export --export textures": "textures",
    "export --skeleton unreal": "unreal.glb",
    "export --motion walk-forward": "animated.glb",
    "export --preset desktop": "desktop.glb",
    "export --preset mobile": "mobile.glb",
    "export --preset crowd": "crowd.glb",
    "render": "splats.png",
    "render --content mesh": "mesh.png",
}


def benchmark_help(settings: Settings) -> list[Measurement]:
    (runs,) = run_interleaved([(*TOOLKIT, "--help")], settings.repeats)
    return [Measurement("toolkit --help", "s", [run.seconds for run in runs], _MAX_HELP_SECONDS)]


def benchmark_commands(settings: Settings) -> list[Measurement]:
    avatar = settings.ensure_example_avatar()
    directory = settings.directory / "commands"
    commands: dict[str, Command] = {"validate": (*TOOLKIT, "validate", avatar)}
    for line, output_name in _ASSET_COMMANDS.items():
        commands[line] = (*TOOLKIT, *line.split(), avatar, "--out", directory / output_name, "--overwrite")
    line = "build-avatar --rig full"
    commands[line] = (*TOOLKIT, *line.split(), "--example", "--out", directory / "full", "--overwrite")
    timed = run_interleaved(list(commands.values()), settings.repeats)
    return [Measurement(name, "s", [run.seconds for run in runs]) for name, runs in zip(commands, timed, strict=True)]


def benchmark_export(settings: Settings) -> list[Measurement]:
    directory = settings.directory
    source = directory / "splats.ply"
    call_in_subprocess(workloads.write_random_ply, source, EXPORT_SPLAT_COUNT)
    tools: list[tuple[str, str, Command, float]] = [
        ("glb", "splat-transform", ("-w", source, directory / "baseline.glb"), 2),
        ("usdc", "usd-convert-gsplat", ("-i", source, "-o", directory / "baseline.usdc"), 5),
    ]
    measurements = []
    for suffix, tool, arguments, speed_up in tools:
        commands: list[Command] = [(*TOOLKIT, "export", source, "--out", directory / f"export.{suffix}", "--overwrite")]
        if executable := find_baseline_tool(tool):
            commands.append((executable, *arguments))
        timed = run_interleaved(commands, settings.repeats)
        seconds, *tool_seconds = ([run.seconds for run in runs] for runs in timed)
        name = f"Export {EXPORT_SPLAT_COUNT:,} splats, PLY to {suffix}"
        measurements += [
            Measurement(name, "s", seconds, note="whole command"),
            compare_seconds(tool, seconds, tool_seconds[0], speed_up)
            if executable
            else Measurement(f"Speed-up over {tool}", "x", [], note="not found; .ci/install-readers installs it"),
        ]
    return measurements
