"""Scores only the surface that is occluded in the photo, against a reference aligned to the fitted skeleton.

Pose errors dominate the other scores. These isolate the quality of texture completion and of the networks.
"""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import cv2
import numpy as np

from exporters.skinning import pose_asset
from toolkit.avatar import Avatar
from toolkit.datasets.character import Character
from toolkit.datasets.examples.alignment import align_to_fitted_skeleton, repose_character
from toolkit.datasets.scans.geometry import render_colour, scale_and_translate
from toolkit.evaluate.perceptual import PerceptualMetrics
from toolkit.evaluate.protocol import Protocol
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import compute_distance_transform, downsample_image
from toolkit.pipeline.diffusion.scene import ALPHA, VISIBILITY, Scene

SIZE_PX = 512
SUPERSAMPLING = 2  # otherwise the rasteriser's own blur of the silhouette is much of the error
AZIMUTHS_DEGREES = (60, 105, 150, 195, 240, 285)  # none is a view that the networks generate
BLUR_SIGMA_PX = 2.0
MARGIN_PX = 12  # about 5 cm around the coarse avatar, where a more accurate silhouette may lie
MIN_CROP_PX = 16
MIN_SQUARED_ERROR = 1e-3


def score_occluded_surface(
    avatar: Avatar, reference: Character, protocol: Protocol, metrics: PerceptualMetrics, *, in_bind_pose: bool
) -> dict[str, float]:
    """Score in the photo's pose or the A-pose. Masks come from the coarse avatar, so all variants use the same."""
    fit = avatar.fit
    result = avatar.postprocessed
    scene = photo_scene = Scene(avatar.coarse_avatar, fit, avatar.observation)
    reference = align_to_fitted_skeleton(reference, protocol.create_camera(0), photo_scene)
    if in_bind_pose:
        scene = replace(photo_scene, target_frames=fit.bind_to_world)
        reference = repose_character(reference, photo_scene, scene)
    asset = result.at_rest.asset if in_bind_pose else pose_asset(result.matched.asset, result.photo_joint_to_world)
    assert asset.splats is not None
    splats = scale_and_translate(asset.splats, fit.joint_to_world[0, :3, 3] - result.photo_joint_to_world[0, :3, 3])

    scores = defaultdict(list)
    for azimuth in AZIMUTHS_DEGREES:
        camera = scene.orbit.create_camera("full", azimuth, SIZE_PX)
        mask = _compute_occlusion_mask(scene, camera)
        world_camera = scene.orbit.camera_to_world(camera).scale_image(SUPERSAMPLING)
        image, expected = (
            downsample_image(render_colour(each, world_camera, device=protocol.device), SUPERSAMPLING)
            for each in (splats, reference)
        )
        squared_error = np.square(image.astype(float) - expected)[mask].sum() / max(3 * mask.sum(), 1)
        scores["psnr"].append(10 * np.log10(255**2 / max(squared_error, MIN_SQUARED_ERROR)))
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        crop = np.s_[top : top + max(height, MIN_CROP_PX), left : left + max(width, MIN_CROP_PX)]
        blurred = cv2.GaussianBlur(image, (0, 0), BLUR_SIGMA_PX)
        for name, candidate in (("perceptual", image), ("perceptual_blurred", blurred)):
            composite = np.where(mask[..., None], candidate, expected)
            if distance := metrics.compute_mobilenet_distance(composite[crop], expected[crop]):
                scores[name].append(distance)
    return {name: fmean(values) for name, values in scores.items()}


def _compute_occlusion_mask(scene: Scene, camera: Camera) -> np.ndarray:
    """Return bool [H, W]: the pixels on or near the coarse avatar whose nearest point of it is occluded."""
    conditions, _ = scene.render_condition_map(camera, np.zeros((camera.height, camera.width), np.float32))
    is_covered = conditions[..., ALPHA] > 127
    distances = compute_distance_transform(is_covered & (conditions[..., VISIBILITY] < conditions[..., ALPHA] / 2))
    return (distances <= compute_distance_transform(is_covered)) & (distances < MARGIN_PX)
