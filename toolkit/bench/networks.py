"""Each network and the whole sampling loop on each backend, against eager torch in the same run."""

from collections.abc import Sequence
from pathlib import Path

from toolkit.bench.processes import call_in_subprocess
from toolkit.bench.results import Measurement
from toolkit.dependencies import find_missing_modules

BACKENDS = ("torch", "onnxruntime", "tensorrt", "torch.compile")


def measure_networks(
    directory: Path, repeats: int, *, preset: str, backends: Sequence[str] = BACKENDS
) -> list[Measurement]:
    """Time `compact`, or `paper` with random weights. On a CPU, `paper` is very slow, and its loop is skipped."""
    if find_missing_modules("torch", "diffusers"):
        return [Measurement(f"Networks, {preset}", "ms", [], note="needs the standard extra")]
    return call_in_subprocess(_run_benchmark, preset, directory, repeats, backends)


def _run_benchmark(preset: str, directory: Path, repeats: int, backends: Sequence[str]) -> list[Measurement]:
    from toolkit.bench.network_timing import NetworkBenchmark

    return NetworkBenchmark.from_preset(preset, directory / "engines", repeats).run(backends)
