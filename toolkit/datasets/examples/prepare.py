"""Builds the draft of each subject's photo with the real pipeline, and writes the subject's examples."""

import logging
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from toolkit.datasets.examples.example import MODES, Example, ExampleKey, write_examples
from toolkit.datasets.examples.subject import GroundTruthRenderer, Subject
from toolkit.datasets.sampling import RandomSampler
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.options import LOCAL_PARTS
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.diffusion.stage import CompactRefiner
from toolkit.pipeline.diffusion.views import Views, create_target_cameras
from toolkit.pipeline.fit import fit_body, orient_front_view
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.preprocess import preprocess_photo
from toolkit.pipeline.texture import texture_avatar

_TEXTURE_SIZE = 1024
_MIN_SILHOUETTE_IOU = 0.8
_REFERENCE_ELEVATIONS = (-15, 25)  # degrees

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExampleSettings:
    view_size: int  # pixels
    reference_count: int
    with_condition_maps: bool


@convert_os_errors()
def prepare_examples(
    subjects: Mapping[str, Callable[[], Subject]],
    output_directory: Path,
    settings: ExampleSettings,
    *,
    seed: int = 0,
    processes: int = 1,
) -> int:
    """Write NAME.npz for each subject that has no such file, and return the number of subjects that then have one.

    A subject is skipped, with the cause logged, if a build would reject its photo or its fitted pose is wrong.
    """
    paths = {name: output_directory / f"{name}.npz" for name in subjects}
    names = [name for name, path in paths.items() if not path.exists()]
    prepare_subject = partial(_prepare_subject, settings=settings, seed=seed)
    with ProcessPoolExecutor(max(processes, 1), get_context("spawn")) as pool:
        map_subjects = partial(pool.map, chunksize=2) if processes > 1 else map
        errors = map_subjects(prepare_subject, names, map(subjects.get, names), map(paths.get, names))
        for number, (name, error) in enumerate(zip(names, errors, strict=True), 1):
            _log.info("[%d/%d] %s%s", number, len(names), name, f" skipped: {error}" if error else "")
    return sum(path.exists() for path in paths.values())


def create_examples(subject: Subject, settings: ExampleSettings, rng: RandomSampler) -> dict[ExampleKey, Example]:
    source = build_draft_scene(subject.photo, CompactRefiner.working_splat_count, int(rng.integers(2**31)))
    return {
        (MODES[target.is_reposed], part): create_example(source, target, render_truth, part, settings, rng)
        for target, render_truth in subject.iterate_poses(source, rng)
        for part in ("full", *LOCAL_PARTS)
    }


def build_draft_scene(photo: bytes, splat_count: int, seed: int) -> Scene:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "photo")).write_bytes(photo)
        observation = orient_front_view(preprocess_photo(path))
    fit = fit_body(observation)
    geometry = build_geometry(observation, fit)
    draft = texture_avatar(geometry, observation, fit, splat_count=splat_count, seed=seed, texture_size=_TEXTURE_SIZE)
    return Scene(draft, fit, observation)


def create_example(
    source: Scene,
    target: Scene,
    render_truth: GroundTruthRenderer,
    part: str,
    settings: ExampleSettings,
    rng: RandomSampler,
) -> Example:
    size = settings.view_size
    targets = [render_truth(part, camera) for camera in create_target_cameras(target, part, size)]
    angles = [(rng.uniform(0, 360), rng.uniform(*_REFERENCE_ELEVATIONS)) for _ in range(settings.reference_count)]
    references = [render_truth(part, target.orbit.create_camera(part, yaw, size, pitch)) for yaw, pitch in angles]
    cameras = [view.camera for view in targets]
    return Example(
        Views.from_scenes(source, target, part, cameras, with_condition_maps=settings.with_condition_maps),
        tuple(view.camera for view in references),
        np.stack([view.image for view in (*targets, *references)]),
        None if targets[0].depth is None else np.array([view.depth for view in targets], np.float16),
        *((target.splats, target.splat_normals) if settings.with_condition_maps else (None, None)),
    )


def _prepare_subject(
    name: str, load_subject: Callable[[], Subject], path: Path, *, settings: ExampleSettings, seed: int
) -> str | None:
    """Return why the subject is skipped, or None after writing its file."""
    subject = load_subject()
    try:
        with threadpool_limits(1, "blas"):
            examples = create_examples(subject, settings, RandomSampler(seed, 5, *name.encode()))
    except ToolkitError as error:
        return str(error)
    for (_, part), example in examples.items():
        is_aligned = part == "full" and example.depths is not None and settings.with_condition_maps
        if is_aligned and (iou := example.silhouette_ious.mean()) < _MIN_SILHOUETTE_IOU:
            return f"the fitted pose is wrong: the silhouette IoU is {iou:.2f}; expected {_MIN_SILHOUETTE_IOU}"
    write_examples(path, examples)
    return None
