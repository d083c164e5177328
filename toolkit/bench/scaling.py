"""Whole commands on small and large inputs."""

from statistics import median

from toolkit.bench import workloads
from toolkit.bench.processes import TOOLKIT, Command, call_in_subprocess, run_command, run_interleaved
from toolkit.bench.results import Measurement
from toolkit.bench.settings import Settings
from toolkit.example import EXAMPLE_PHOTO

SPLAT_COUNTS = (20_000, 200_000, 2_000_000)
PHOTO_HEIGHTS = {"512 px": 512, "48 MP": 8000}


def benchmark_scaling(settings: Settings) -> list[Measurement]:
    directory = settings.directory
    build = (*TOOLKIT, "build-avatar", "--overwrite")
    avatars = {count: directory / str(count) / "avatar.glb" for count in SPLAT_COUNTS}

    def list_commands(name: str, output_name: str) -> list[Command]:
        return [
            (*TOOLKIT, name, path, "--out", path.with_name(output_name), "--overwrite") for path in avatars.values()
        ]

    commands: dict[str, list[Command]] = {
        "build-avatar": [
            (*build, "--example", "--splats", str(count), "--out", path.parent) for count, path in avatars.items()
        ],
        "export to usdz": list_commands("export", "export.usdz"),
        "validate": [(*TOOLKIT, "validate", path) for path in avatars.values()],
        "render": list_commands("render", "render.png"),
    }
    measurements = []
    for name, each in commands.items():
        timed = run_interleaved(each, settings.repeats, reuse_caches=True)
        small, medium, large = (median(run.seconds for run in runs) for runs in timed)
        note = f"{small:.2f}, {medium:.2f} and {large:.2f} s for 20,000, 200,000 and 2,000,000"
        growth = [max(medium / small, large / medium)]
        measurements.append(Measurement(f"{name}, time for 10x the splats", "x", growth, at_most=12, note=note))
    for name, height in PHOTO_HEIGHTS.items():
        call_in_subprocess(workloads.write_resized_photo, EXAMPLE_PHOTO, photo := directory / f"{height}.jpg", height)
        runs = [run_command((*build, photo, "--out", directory / photo.stem)) for _ in range(settings.repeats)]
        note = f"{runs[0].peak_gigabytes:.2f} GB" if runs[0].peak_gigabytes else ""
        measurements.append(Measurement(f"Build from a {name} photo", "s", [run.seconds for run in runs], note=note))
    return measurements
