"""Describes a checkpoint's networks for `trt`. Their modules are created only if a backend needs them."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from safeio import OutputGuard, hash_files
from toolkit.models.config import ModelConfig
from toolkit.models.files import hash_checkpoint, read_config
from toolkit.models.model import Model
from toolkit.models.sample_inputs import create_sample_inputs
from toolkit.models.shipped_graphs import WEIGHT_PREFIX, get_graph_name
from toolkit.options import LOCAL_PARTS
from trt import Axis, Source

VIEW_AXIS = Axis(2, 5, 5)  # including the input view
_MULTI_VIEW_INPUT_COUNTS = {"unet": 2, "generator": 3}
_GPU_CODEC_BATCH_SIZE = 4  # a larger batch would only use more memory


def load_eager_model(directory: Path) -> Model:
    """Return the checkpoint in eager float32 torch on the CPU."""
    from toolkit.models.checkpoint import load_checkpoint  # slow to import

    return load_checkpoint(directory).requires_grad_(False).as_model()


def load_sources(directory: Path, device: str) -> dict[str, Source]:
    """Return `create_sources` for a checkpoint. Invalid weights raise ToolkitError when a module is first needed."""
    get_model = cache(lambda: load_eager_model(directory))
    return create_sources(read_config(directory), get_model, hash_checkpoint(directory), device)


def create_sources(config: ModelConfig, get_model: Callable[[], Model], digest: str, device: str) -> dict[str, Source]:
    """Return the sources by their names in `Model`. The lossless codec only moves pixels, so it has none."""
    identity = f"{digest} {hash_files(sorted(Path(__file__).parent.glob('*.py')))} {version('diffusers')}"

    def create_source(name: str) -> Source:
        axes = _get_axes(config, name, device)
        view_count = axes[0][-1].usual
        return Source(
            name=name,
            identity=identity,
            module=lambda: getattr(get_model(), name),
            samples=cache(lambda: [create_sample_inputs(config, name, view_count)]),
            axes=axes,
        )

    return {name: create_source(name) for name in ("unet", "generator", *(("encode", "decode") if config.vae else ()))}


def write_graphs(directory: Path, output_directory: Path, *, overwrite: bool = False) -> list[Path]:
    """Export the checkpoint's graphs for `GraphRunner`, under the overwrite rule, and return their paths."""
    from trt.export import build_graph
    from trt.rewrites import rewrite_group_norm

    config = read_config(directory)
    sources = {output_directory / get_graph_name(config, s.name): s for s in load_sources(directory, "cpu").values()}
    guard = OutputGuard("compile", get_graph_name(config, "unet"), overwrite=overwrite)
    guard.check_paths(sources)
    for path, source in sources.items():
        editor = build_graph(source, "float32")
        editor.replace_nodes("GroupNormalization", rewrite_group_norm)
        with guard.write_file(path) as staged_path:
            editor.save_without_weights(staged_path, {WEIGHT_PREFIX + key for key in source.module().state_dict()})
    return list(sources)


def _get_axes(config: ModelConfig, name: str, device: str) -> tuple[tuple[Axis, ...], ...]:
    """A CPU is fastest on one item at a time, which stays in its caches. A GPU's usual batch is one photo's parts."""
    if name not in _MULTI_VIEW_INPUT_COUNTS:
        batch_size = _GPU_CODEC_BATCH_SIZE if device == "cuda" else 1
        return ((Axis(1, batch_size, batch_size),),)
    branch_count = 2 if name == "unet" and config.sampling.guidance != 1 else 1
    batch_axis = Axis(1, 1, 1)
    if device == "cuda":
        batch_axis = Axis(1, len(LOCAL_PARTS) * branch_count, config.max_batch_size * branch_count)
    return ((batch_axis, VIEW_AXIS),) * _MULTI_VIEW_INPUT_COUNTS[name] + ((batch_axis,),)
