"""The stages after preprocessing: fit -> geometry -> texture -> diffusion -> postprocess."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from exporters.threads import run_concurrently
from toolkit.avatar import Avatar
from toolkit.avatar_directory import Report
from toolkit.body.skeleton import pose_joints
from toolkit.errors import ToolkitError
from toolkit.models.files import find_model, read_config
from toolkit.models.version import get_model_version
from toolkit.motion import Motion, add_motions
from toolkit.options import AblationConfig, BuildOptions
from toolkit.pipeline.binding import bind_asset, count_surface_splats
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.diffusion.stage import get_refiner_class, refine_avatar
from toolkit.pipeline.fit import complete_lower_body, fit_photos, orient_front_view
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.extra_views import conform_to_side_views
from toolkit.pipeline.postprocess import postprocess_avatar
from toolkit.pipeline.preprocess import JointEstimate, Observation, apply_close_up
from toolkit.pipeline.runtime import Runtime
from toolkit.pipeline.stage_timer import StageTimer
from toolkit.pipeline.texture import load_libraries, texture_avatar


def reconstruct_avatar(
    observation: Observation,
    options: BuildOptions,
    stages: StageTimer,
    *,
    bind_pose: np.ndarray | None,
    motions: Sequence[str | Motion],
    ablation: AblationConfig,
    true_pose: JointEstimate | None,
) -> Avatar:
    """Return the avatar of the front photo's `observation`. It has no inputs, and its report names only the model.

    `bind_pose` is local rotations [52, 3, 3], or None for the photo's pose. See `build_avatar` for the rest.
    """
    with stages.run_stage("fit"):
        observation = _complete_observation(observation, options)
        (observation, fit), *other_photos = fit_photos(observation, options.side, options.back, true_pose)
    with stages.run_stage("draft"):
        geometry, *_ = run_concurrently(  # the geometry leaves a core free
            partial(build_geometry, observation, fit, other_photos),
            load_libraries,
            partial(load_networks, stages.runtime),
        )
        geometry = conform_to_side_views(geometry, other_photos[: len(options.side)])
        coarse_avatar = texture_avatar(
            geometry,
            observation,
            fit,
            splat_count=_count_draft_splats(options),
            seed=options.seed,
            texture_size=options.texture_size,
            other_photos=other_photos,
        )
    refined_avatar = coarse_avatar
    report: Report = {}
    if options.quality == "standard":
        with stages.run_stage("networks"):
            sampler = stages.runtime.load_sampler()
        with stages.run_stage("refine"):
            refined_avatar = refine_avatar(
                Scene(coarse_avatar, fit, observation),
                None if bind_pose is None else pose_joints(fit.bind_to_world, bind_pose),
                sampler,
                splat_count=count_surface_splats(options),
                seed=options.seed,
                method=ablation,
                progress=stages.report_diffusion_step,
            )
        report = {"model": get_model_version(options), "backend": sampler.backend}
    with stages.run_stage("finish"):
        postprocessed = postprocess_avatar(refined_avatar, observation, fit, height=options.height)
        asset = add_motions(bind_asset(postprocessed, bind_pose, options), motions)
    return Avatar(asset, report, (), observation, fit, coarse_avatar, postprocessed)


def load_networks(runtime: Runtime) -> None:
    """Fill the cache of the diffusion networks, if the runtime's options need them."""
    if runtime.options.quality == "standard":
        runtime.load_sampler()


def _complete_observation(observation: Observation, options: BuildOptions) -> Observation:
    """Return the front photo's observation with its invented legs and its close-up."""
    if observation.is_partial:
        observation = complete_lower_body(observation)
    if options.face is not None:
        try:
            observation = apply_close_up(observation, options.face)
        except ToolkitError as error:
            raise ToolkitError(f"in the --face photo {options.face.name}, {error}") from error
    return orient_front_view(observation)


def _count_draft_splats(options: BuildOptions) -> int:
    """The diffusion stage works on fewer splats, and samples the avatar's own afterwards."""
    if options.quality == "draft":
        return count_surface_splats(options)
    return get_refiner_class(read_config(find_model(options.model))).working_splat_count
