"""The networks' benchmark. It imports torch, so it runs in a subprocess."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any, Self

import torch
from torch.utils.flop_counter import FlopCounterMode

from toolkit.bench.results import Measurement
from toolkit.bench.synthetic_input import make_sampling_loop
from toolkit.device import resolve_device
from toolkit.models.backends import create_model, list_targets
from toolkit.models.checkpoint import create_networks, load_checkpoint
from toolkit.models.config import PAPER
from toolkit.models.engine_sources import VIEW_AXIS, create_sources
from toolkit.models.files import find_model
from toolkit.models.model import Model
from toolkit.pipeline.diffusion.stage import get_refiner_class
from trt import BackendError, Cache, Engine, Source, Target, load_engine
from trt.metrics import compute_snr_db, measure_seconds
from trt.source import Inputs, PrecisionWrapper, tile_inputs

_MIN_NETWORK_SPEED_UPS = {"tensorrt": 1.4}  # over eager torch
_MIN_LOOP_SPEED_UPS = {"paper": 2.0}
_MAX_GPU_LOOP_SECONDS = {"compact": 1.0, "paper": 10.0}
_MAX_GPU_GIGABYTES = 16.0
_ROUNDS_PER_REPEAT = 3  # for short calls


@dataclass(frozen=True)
class NetworkBenchmark:
    model: Model  # in float32 on the CPU
    device: str
    cache: Cache
    repeats: int

    @classmethod
    def from_preset(cls, preset: str, cache_directory: Path, repeats: int) -> Self:
        torch.manual_seed(0)
        networks = create_networks(PAPER).eval() if preset == "paper" else load_checkpoint(find_model(preset))
        return cls(networks.as_model(), resolve_device("auto", may_compile=True), Cache(cache_directory), repeats)

    @torch.no_grad()
    def run(self, backends: Sequence[str]) -> list[Measurement]:
        hardware = torch.cuda.get_device_name() if self.device == "cuda" else f"{torch.get_num_threads()} threads"
        note = f"{hardware}; the best of several matrix products"
        measurements = [Measurement(f"Peak in {self._precision}", "GFLOP/s", [self._peak_flops / 1e9], note=note)]
        for backend in backends:
            if self.device == "cpu" and backend != "onnxruntime":  # torch is the baseline there
                continue
            target = list_targets(backend, self.device)[0]
            try:
                measurements += self._measure_target(target)
            except BackendError as error:
                measurements.append(Measurement(self._format_name("networks", target), "ms", [], note=str(error)))
        return measurements

    def _measure_target(self, target: Target) -> Iterator[Measurement]:
        config = self._baseline.config
        initial_gigabytes = self._measure_gpu_gigabytes()
        engines = [load_engine(source, target, self.cache) for source in self._sources.values()]
        if self._is_fast:
            splat_count = get_refiner_class(config).working_splat_count
            loop = make_sampling_loop(create_model(config, engines), splat_count)
            loop()
            if self.device == "cuda":
                gigabytes = [self._measure_gpu_gigabytes() - initial_gigabytes]
                note = "held between calls, with the weights"
                yield Measurement(
                    self._format_name("GPU memory", target), "GB", gigabytes, _MAX_GPU_GIGABYTES, note=note
                )
            # A short loop runs once more, until every shape is replayed. A long one gets there in its first steps.
            loops = loop, make_sampling_loop(self._baseline, splat_count)
            seconds, eager_seconds = self._time_interleaved(loops, self.repeats, int(config.preset == "compact"))
            limit = _MAX_GPU_LOOP_SECONDS[config.preset] if self.device == "cuda" else None
            name = self._format_name("loop", target)
            yield Measurement(name, "s", seconds, limit, note="body and three parts, with renders")
            note = f"eager takes {median(eager_seconds):.3g} s"
            yield self._create_speed_up(name, seconds, eager_seconds, _MIN_LOOP_SPEED_UPS.get(config.preset), note)
        for engine in engines:
            yield from self._measure_engine(engine)

    def _measure_engine(self, engine: Engine) -> Iterator[Measurement]:
        source = self._sources[engine.name]
        round_count = self.repeats * (_ROUNDS_PER_REPEAT if self._is_fast else 1)
        minimum = _MIN_NETWORK_SPEED_UPS.get(engine.target.backend)
        for label, inputs in self._iterate_inputs(source):
            calls = partial(engine, *inputs), partial(getattr(self._baseline, engine.name), *inputs)
            snr_db = compute_snr_db(calls[0](), calls[1]())
            flops = _count_flops(source, inputs)
            seconds, eager_seconds = self._time_interleaved(calls, round_count, int(self.device == "cuda"))
            summaries = (
                f"{1000 * each:.4g} ms, {flops / each / self._peak_flops:.0%} of peak"
                for each in map(median, (seconds, eager_seconds))
            )
            note = "{:.3g} GFLOP in {}; eager {}; SNR {:.0f} dB".format(flops / 1e9, *summaries, snr_db)
            name = self._format_name(f"{engine.name}, {label}", engine.target)
            yield self._create_speed_up(name, seconds, eager_seconds, minimum, note)

    def _time_interleaved(
        self, functions: Sequence[Callable[[], object]], round_count: int, warm_up_count: int
    ) -> list[list[float]]:
        """Return each function's seconds. They alternate, so that other load slows them equally."""
        rounds = [[measure_seconds(f, self.device) for f in functions] for _ in range(warm_up_count + round_count)]
        return [list(column) for column in zip(*rounds[warm_up_count:], strict=True)]

    def _create_speed_up(
        self, name: str, seconds: list[float], eager_seconds: list[float], minimum: float | None, note: str
    ) -> Measurement:
        ratios = [eager / actual for actual, eager in zip(seconds, eager_seconds, strict=True)]
        return Measurement(f"{name}, over eager {self._precision}", "x", ratios, None, minimum, note)

    def _format_name(self, subject: str, target: Target) -> str:
        preset = self.model.config.preset
        return f"{preset}{' (random weights)' * (preset == 'paper')} {subject}, {target.backend} {target.precision}"

    def _iterate_inputs(self, source: Source) -> Iterator[tuple[str, Inputs]]:
        """Yield a build's input shapes for the full body and for the local parts."""
        for part_count in (1, 3) if self._is_fast else (1,):
            if len(source.axes) == 1:
                sizes = [part_count * (VIEW_AXIS.usual - 1) * (2 if source.name == "decode" else 1)]
            else:
                is_guided = source.name == "unet" and self.model.config.sampling.guidance != 1
                sizes = [part_count * (2 if is_guided else 1), VIEW_AXIS.usual]
            inputs = tile_inputs(source.samples()[0], [sizes[: len(axes)] for axes in source.axes])
            yield f"{' x '.join(map(str, sizes))} views", tuple(tensor.to(self.device) for tensor in inputs)

    def _measure_gpu_gigabytes(self) -> float:
        if self.device != "cuda":
            return 0
        gc.collect()
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info()
        return (total - free) / 1e9

    @property
    def _is_fast(self) -> bool:
        return self.device == "cuda" or self.model.config.preset == "compact"

    @property
    def _precision(self) -> str:
        return "float16" if self.device == "cuda" else "float32"

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return create_sources(self.model.config, lambda: self.model, self.model.config.preset, self.device)

    @cached_property
    def _baseline(self) -> Model:
        networks: dict[str, Any] = {
            name: PrecisionWrapper(source.module(), self._precision, self.device)
            for name, source in self._sources.items()
        }
        return replace(self.model, **networks, torch_device=self.device)

    @cached_property
    def _peak_flops(self) -> float:
        side = 8192 if self.device == "cuda" else 1024
        matrix = torch.randn(side, side, device=self.device, dtype=getattr(torch, self._precision))
        return 2 * side**3 / min(measure_seconds(lambda: matrix @ matrix, self.device) for _ in range(10))


def _count_flops(source: Source, inputs: Inputs) -> int:
    """Count those of convolutions and matrix products, on the meta device."""
    module = PrecisionWrapper(source.module(), "float32", "meta")
    with FlopCounterMode(display=False) as counter:
        module(*(tensor.to("meta") for tensor in inputs))
    return counter.get_total_flops()
