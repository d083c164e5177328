"""The pipeline's entry point: checks the options, preprocesses the photo, reconstructs the avatar and reports."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from safeio import hash_file
from toolkit.body.pose_file import read_pose
from toolkit.body.skeleton import get_a_pose, get_t_pose
from toolkit.models.files import pin_model
from toolkit.models.loading import check_model
from toolkit.motion import read_motions
from toolkit.options import NAMED_POSES, AblationConfig, BuildOptions
from toolkit.pipeline.preprocess import JointEstimate, Material, Observation, apply_labels, preprocess_photo
from toolkit.pipeline.runtime import select_runtime
from toolkit.pipeline.stage_timer import StageTimer

if TYPE_CHECKING:
    from toolkit.avatar import Avatar

_REPORTED_PACKAGES = ("avatar-toolkit", "onnxruntime", "numpy", "numba")
_CARRIED_WARNING_FRACTION = 0.03  # of the matte's area


def build_avatar(
    photo: str | Path,
    options: BuildOptions | None = None,
    *,
    progress: Callable[[str], None] | None = None,
    ablation: AblationConfig | None = None,
    true_pose: JointEstimate | None = None,
) -> "Avatar":
    """Build a rigged avatar from one photo. Nothing is written until `Avatar.save`.

    Args:
        photo: An image of one whole person, from the front.
        options: Defaults to `BuildOptions()`.
        progress: Called with each stage's name as it starts, and with a progress bar after each diffusion step.
        ablation: Switches off parts of the diffusion stage, for evaluation.
        true_pose: Replaces the estimated joint positions, for evaluation.

    Raises:
        ToolkitError: An input is unreadable, or the photo cannot give a valid avatar. The message names the cause.
    """
    photo = Path(photo)
    options = options or BuildOptions()
    options = replace(options, model=pin_model(options.model))
    runtime = select_runtime(options)
    bind_pose = _read_bind_pose(options.pose)
    motions = read_motions(options.motion)
    _check_models(options, runtime.device)
    stages = StageTimer(progress or (lambda _: None), runtime)

    with stages.run_stage("observe"):
        observation = _observe_front(photo, options)
    # Imported late, so that the command line can import it on another thread while the networks run.
    from toolkit.pipeline.reconstruction import reconstruct_avatar

    avatar = reconstruct_avatar(
        observation,
        options,
        stages,
        bind_pose=bind_pose,
        motions=motions,
        ablation=ablation or AblationConfig(),
        true_pose=true_pose,
    )
    report = {
        "photo": {"name": photo.name, "sha256": hash_file(photo), "size": observation.photo_size},
        "versions": {name: version(name) for name in _REPORTED_PACKAGES},
        "options": _describe_options(options),
        "device": runtime.device,
        **avatar.report,
        "seconds": stages.seconds,
        "fit": {name: round(score, 3) for name, score in avatar.fit.scores.items()},
        "warnings": _collect_warnings(avatar.observation),
    }
    metadata = {"toolkit_version": version("avatar-toolkit"), "quality": options.quality, **avatar.asset.metadata}
    asset = replace(avatar.asset, metadata=metadata)
    return replace(avatar, asset=asset, report=report, inputs=options.list_photo_files(photo))


def warm_up(options: BuildOptions) -> None:
    """Select the device and load the networks, as the first build would. Call it once before starting many workers."""
    from toolkit.pipeline.reconstruction import load_networks

    runtime = select_runtime(options)
    _check_models(options, runtime.device)
    if runtime.device == "cuda":  # on the CPU there is no cache to fill, and workers can load them concurrently
        runtime.load_files()
    load_networks(runtime)


def _read_bind_pose(pose: str | Path) -> np.ndarray | None:
    """Return local rotations [52, 3, 3], or None for the photo's pose."""
    if pose not in NAMED_POSES:
        return read_pose(pose)
    return None if pose == "input" else get_a_pose() if pose == "a" else get_t_pose()


def _check_models(options: BuildOptions, device: str) -> None:
    if options.quality == "standard":
        check_model(options.model, options.backend, device)
    if options.body != "anny":
        from toolkit.body.smpl import check_body_model

        check_body_model(options.body, options.body_model)


def _observe_front(photo: Path, options: BuildOptions) -> Observation:
    """Return the front photo's observation, with its corrections."""
    observation = preprocess_photo(
        photo,
        person=options.person,
        mask=options.mask,
        landmarks=options.landmarks,
        allow_partial=options.allow_partial,
        high_resolution=options.face is not None,
    )
    return observation if options.labels is None else apply_labels(observation, options.labels)


def _describe_options(options: BuildOptions) -> dict[str, Any]:
    """Return the options with each path cut to its file name, since reports are shared. A Hub name stays whole."""

    def describe_value(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return [describe_value(name, item) for item in value]
        is_path = isinstance(value, Path) or name in ("pose", "motion") or (name == "model" and Path(value).is_dir())
        return Path(value).name if is_path else value

    return {name: describe_value(name, value) for name, value in vars(options).items()}


def _collect_warnings(observation: Observation) -> list[str]:
    warnings = list(observation.warnings)
    if observation.landmarks.face is None:
        warnings.append("no face was found, so the avatar's face is mirrored from a profile or is generic")
    if (observation.material == Material.CARRIED).sum() > _CARRIED_WARNING_FRACTION * observation.matte.sum():
        warnings.append("an object that the person carries was excluded")
    return warnings
