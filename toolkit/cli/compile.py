"""`toolkit compile`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from toolkit.dependencies import require_modules
from toolkit.device import Device, resolve_device
from toolkit.options import CHOICES


def run(
    *,
    model: str = "compact",
    backend: Annotated[str, Parameter(choices=CHOICES["backend"])] = "auto",
    device: Device = "auto",
    graphs: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Build and validate ONNX Runtime or TensorRT engines for a model.

    Engines are written to the directory TOOLKIT_ENGINE_CACHE, or else to the user's cache, where builds find them.

    Args:
        model: The checkpoint: compact, a directory, or a Hugging Face name.
        backend: auto builds and times all that can run here.
        device: auto selects CUDA where it works, and compiles gsplat for it.
        graphs: Build nothing, and write ONNX graphs without weights to this directory.
        overwrite: Let --graphs replace files that it did not write.
    """
    from toolkit.models.files import find_model
    from toolkit.models.loading import uses_shipped_graphs

    directory = find_model(model)
    selected_device = "cpu" if graphs else resolve_device(device, may_compile=True)
    if not graphs and uses_shipped_graphs(directory, backend, selected_device):
        print(f"{model} runs on the CPU without compiling", file=sys.stderr)
        return
    require_modules("torch", "diffusers", "onnx", "onnxscript", extra="standard", feature="toolkit compile")
    from toolkit.models.backends import compile_model
    from toolkit.models.engine_cache import get_engine_cache
    from toolkit.models.engine_sources import write_graphs

    if graphs:
        print(*write_graphs(directory, graphs, overwrite=overwrite), sep="\n")
        return
    engines = compile_model(
        directory, backend, selected_device, progress=lambda name: print(f"compiling {name}", file=sys.stderr)
    )
    print(f"{'network':<10} {'backend':<14} {'precision':<10} {'SNR':>6} {'one call':>11}")
    for engine in engines:
        target = engine.target
        validation = engine.validation
        names = f"{engine.name:<10} {target.backend:<14} {target.precision:<10}"
        print(f"{names} {min(validation.snr_db, 99):>3.0f} dB {validation.milliseconds:>8.1f} ms")
    print(f"the engines for {selected_device} are in {get_engine_cache().directory}", file=sys.stderr)
