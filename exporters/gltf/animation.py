"""The animations of a glb, resampled at a constant frame rate."""

from collections.abc import Iterator, Sequence

import numpy as np

from exporters.asset import MAX_CLIPS, MAX_KEYS, AssetError, Json, check_limit, log
from exporters.clips import compose_transforms, find_key_intervals, make_unique_names, slerp_quaternions
from exporters.gltf.container import GlbFile
from exporters.gltf.layout import DEFAULT_TRANSFORM
from exporters.gltf.primitives import get_target_names
from exporters.metadata import RECORD_KEY
from exporters.scene import SampledAnimation, compute_sample_times
from exporters.vectors import normalise_vectors

MIN_NONLINEAR_RATE = 20  # frames per second, at which linear keys replace step and cubic ones
STEP_TOLERANCE_SECONDS = 1e-5  # float32 key times are rounded to either side of a frame


def get_animations(glb: GlbFile) -> dict[str, Json]:
    """Return the document's animations by unique name."""
    animations = glb.json.get("animations", [])
    check_limit(len(animations), MAX_CLIPS, "animations")
    names = [str(animation.get("name") or f"clip{index}") for index, animation in enumerate(animations)]
    return dict(zip(make_unique_names(names), animations, strict=True))


def include_ancestors(glb: GlbFile, nodes: Sequence[int]) -> set[int]:
    """Return `nodes` and their ancestors in the default scene."""
    included = set(nodes)
    for node, parent in reversed(glb.parents.items()):
        if node in included and parent >= 0:
            included.add(parent)
    return included


def read_animations(
    glb: GlbFile, nodes: Sequence[int], only: str | None = None, *, min_rate: float = 0, morph_nodes: Sequence[int] = ()
) -> Iterator[SampledAnimation]:
    """Yield the world transforms of `nodes` in each animation, or in the one named `only`.

    `min_rate` is the minimum number of frames per second. An animation that moves none of the nodes is omitted with a
    warning. The morph weights of `morph_nodes` are sampled too. Raises AssetError if `only` does not exist.
    """
    required_nodes = include_ancestors(glb, nodes)
    animations = get_animations(glb)
    if only is not None and only not in animations:
        raise AssetError(f"it has no animation {only!r}, only {', '.join(animations)}")
    key_count = 0
    for name in animations if only is None else [only]:
        samplers = {
            (target["node"], target["path"]): animations[name]["samplers"][channel["sampler"]]
            for channel in animations[name]["channels"]
            for target in [channel["target"]]
            if target.get("node") in (morph_nodes if target["path"] == "weights" else required_nodes)
        }
        if not samplers:
            log.warning("the animation %s is omitted: it moves no joint", name)
            continue
        inputs = {sampler["input"] for sampler in samplers.values()}
        key_times = {index: glb.read_floats(index).ravel().astype(float) for index in inputs}
        is_linear = all(sampler.get("interpolation", "LINEAR") == "LINEAR" for sampler in samplers.values())
        rate = min_rate if is_linear else max(min_rate, MIN_NONLINEAR_RATE)
        times, frames_per_second = compute_sample_times(list(key_times.values()), rate)
        key_count += len(times) * len(required_nodes)
        check_limit(key_count, MAX_KEYS, "keys (frames times joints)")

        node_to_world = {-1: np.tile(np.eye(4), (len(times), 1, 1))}
        for node in filter(required_nodes.__contains__, glb.parents):
            local = glb.node_to_parent[node]
            if any((node, path) in samplers for path in DEFAULT_TRANSFORM):
                xyzw, translations, scales = (
                    _sample_channel(glb, sampler, path, key_times[sampler["input"]], times)
                    if (sampler := samplers.get((node, path)))
                    else np.tile(np.array(glb.json["nodes"][node].get(path) or default, float), (len(times), 1))
                    for path, default in DEFAULT_TRANSFORM.items()
                )
                local = compose_transforms(np.roll(normalise_vectors(xyzw), 1, axis=1), translations, scales)
            node_to_world[node] = node_to_world[glb.parents[node]] @ local
        frames = np.stack([node_to_world[node] for node in nodes]).swapaxes(0, 1)
        extras = animations[name].get("extras")
        record = extras.get(RECORD_KEY, {}) if isinstance(extras, dict) else {}
        weights = {
            shape_name: np.interp(times, np.linspace(times[0], times[-1], len(track)), track)
            for shape_name, track in record.get("blendshapeWeights", {}).items()
        }
        for node in morph_nodes:
            if sampler := samplers.get((node, "weights")):
                names = get_target_names(glb.json["meshes"][glb.json["nodes"][node]["mesh"]])
                values = _sample_channel(glb, sampler, "weights", key_times[sampler["input"]], times)
                weights = dict(zip(names, values.T, strict=True)) | weights
        yield SampledAnimation(name, frames_per_second, frames, weights)


def _sample_channel(glb: GlbFile, sampler: Json, path: str, key_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    values = glb.read_floats(sampler["output"]).astype(float)
    is_cubic = sampler.get("interpolation") == "CUBICSPLINE"
    row_count = len(key_times) * (3 if is_cubic else 1)
    if path == "weights":
        values = values.reshape(row_count, -1)
    expected_shape = row_count, values.shape[1] if path == "weights" else len(DEFAULT_TRANSFORM[path])
    if values.shape != expected_shape:
        raise AssetError(f"it is damaged: a {path} channel has shape {values.shape}, expected {expected_shape}")
    if not np.isfinite(values).all():
        raise AssetError(f"a {path} channel has NaN or infinite values")
    if len(values) == len(key_times) == len(times) and np.allclose(key_times, times, 1e-6, 1e-6):
        return values
    if sampler.get("interpolation") == "STEP":
        return values[find_key_intervals(key_times, times + STEP_TOLERANCE_SECONDS)[0]]
    before, after, fraction = find_key_intervals(key_times, times)
    t = fraction[:, None]
    if is_cubic:
        in_tangents, points, out_tangents = values[0::3], values[1::3], values[2::3]
        duration = (key_times[after] - key_times[before])[:, None]
        tangent_term = duration * t * (1 - t) * ((1 - t) * out_tangents[before] - t * in_tangents[after])
        return points[before] + t * t * (3 - 2 * t) * (points[after] - points[before]) + tangent_term
    if path == "rotation":
        return slerp_quaternions(values[before], values[after], t)
    return (1 - t) * values[before] + t * values[after]
