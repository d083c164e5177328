"""Scoring against a 3D subject: render a photo of it, build from that photo alone, and compare."""

import zlib
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.asset import Asset
from exporters.skinning import pose_asset
from toolkit.body.model import STATURE
from toolkit.body.skeleton import BODY_JOINT_COUNT, get_t_pose, pose_joints
from toolkit.datasets.character import Character
from toolkit.datasets.people.poses import BodyProportions, sample_pose
from toolkit.datasets.sampling import RandomSampler
from toolkit.datasets.scans.geometry import (
    ScanGeometry,
    centre_geometry,
    compute_bounds,
    get_scan_geometry,
    render_colour,
    render_depth,
)
from toolkit.datasets.scans.loading import HEIGHT_METRES
from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_psnr, compute_ssim, save_png
from toolkit.evaluate.input_photos import FRONT_FILE, create_head_camera, render_extra_photos
from toolkit.evaluate.occluded import score_occluded_surface
from toolkit.evaluate.perceptual import PerceptualMetrics
from toolkit.evaluate.protocol import Protocol
from toolkit.evaluate.surfaces import align_geometry, compare_surfaces, extract_outer_surface
from toolkit.evaluate.table import average_scores
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess.observation import JointEstimate
from toolkit.splats.sheets import LabelledImage, contact_sheet

INPUT_ACTIVITY = "stand"
TARGET_ACTIVITIES = ("stand", "walk", "run", "knee up", "sit", "dance")
MAX_POSED_EXTENT_METRES = 1.9  # stays in frame from every side
MAX_POSE_ATTEMPTS = 50
TRUE_POSE_STD_METRES = 0.01
POSE_JITTER_DEGREES = 2.0
HEAD_VIEW_SIZE_PX = 518
FEATURE_DISTANCE_AZIMUTHS = {"front_feature_distance": (0,), "unseen_feature_distance": (108, 180, 252)}
SHEET_AZIMUTHS = {"front": 0, "three-quarter": 45, "left": 90, "back": 180, "right": 270}
SHEET_HEIGHT_PX = 512


def score_scan(
    reference: ScanGeometry, name: str, directory: Path, protocol: Protocol, metrics: PerceptualMetrics
) -> dict[str, Any]:
    """Score a build of `reference`, from `load_scan`. `name` seeds the poses, and `directory` receives the images."""
    device = protocol.device
    name_seed = zlib.crc32(name.encode(errors="replace"))
    sampler = RandomSampler(protocol.seed, name_seed)
    rig = reference if isinstance(reference, Character) and reference.joint_to_world is not None else None
    true_pose = None
    if rig:
        pose = _sample_framed_pose(rig, INPUT_ACTIVITY, sampler)
        reference = centre_geometry(rig.apply_pose(pose))
        assert isinstance(reference, Character)
        true_pose = _create_joint_estimate(reference.frames, protocol.create_camera(0))
        nearby_poses = [_jitter_pose(pose, sampler), *(_jitter_pose(pose, RandomSampler(name_seed, n)) for n in (1, 2))]

    def sample_nearby_pose() -> ScanGeometry:
        return centre_geometry(rig.apply_pose(nearby_poses.pop(0))) if rig else reference

    photo = directory / FRONT_FILE
    save_png(render_colour(reference, protocol.create_camera(0), device=device), photo)
    extra_photos = render_extra_photos(reference, sample_nearby_pose, directory, protocol)
    avatar = protocol.build_variant(photo, "input", true_pose, **extra_photos)

    geometry = align_geometry(get_scan_geometry(avatar.photo_asset), reference, device=device)
    views = _score_views(geometry, reference, protocol, metrics, update_fid=True)
    surfaces = (extract_outer_surface(each, device=device) for each in (geometry, reference))
    scores: dict[str, Any] = {
        "reconstruction": average_scores(views) | {"front_psnr": views[0]["psnr"]} | compare_surfaces(*surfaces),
        "views": [{"azimuth": azimuth} | view for azimuth, view in zip(protocol.azimuths, views, strict=True)],
        "build": avatar.report,
    }
    if metrics.feature_distance is not None:
        scores["reconstruction"] |= score_feature_distances(geometry, reference, protocol, metrics.feature_distance)
    save_png(_render_sheet(geometry, reference, protocol), directory / "sheet.png")
    if protocol.unseen and isinstance(reference, Character):
        scores["unseen"] = score_occluded_surface(avatar, reference, protocol, metrics, in_bind_pose=False)
    if rig and protocol.target_poses:
        if protocol.variant != "draft":  # the networks run in the target pose
            avatar = protocol.build_variant(photo, "a", true_pose, **extra_photos)
        if protocol.unseen and isinstance(reference, Character):
            scores["unseen_reposed"] = score_occluded_surface(avatar, reference, protocol, metrics, in_bind_pose=True)
        activities = islice(cycle(TARGET_ACTIVITIES), protocol.target_poses)
        poses = [_sample_framed_pose(rig, activity, sampler) for activity in activities]
        scores["poses"], sheet = _score_reposing(avatar.asset, rig, poses, protocol, metrics)
        scores["reposing"] = average_scores(scores["poses"])
        save_png(sheet, directory / "reposing.png")
    return scores


def score_feature_distances(
    geometry: ScanGeometry, reference: ScanGeometry, protocol: Protocol, feature_distance: Callable[..., float]
) -> dict[str, float]:
    """Return the front, unseen and head scores of a `FeatureDistance`. `geometry` must be aligned to `reference`."""

    def score_view(camera: Camera) -> float:
        images = (render_colour(each, camera, device=protocol.device) for each in (geometry, reference))
        return feature_distance(*images, np.isfinite(render_depth(reference, camera, device=protocol.device)))

    cameras = {name: list(map(protocol.create_camera, each)) for name, each in FEATURE_DISTANCE_AZIMUTHS.items()}
    cameras["head_feature_distance"] = [create_head_camera(reference, 0, HEAD_VIEW_SIZE_PX)]
    return {name: fmean(map(score_view, each)) for name, each in cameras.items()}


def _score_reposing(
    asset: Asset, character: Character, poses: list[np.ndarray], protocol: Protocol, metrics: PerceptualMetrics
) -> tuple[list[dict[str, float]], np.ndarray]:
    if asset.skeleton is None:
        raise ToolkitError("the avatar has no skeleton, so it cannot be reposed")
    scores = []
    rows: dict[str, tuple[list[LabelledImage], list[LabelledImage]]] = {"front": ([], []), "left": ([], [])}
    for number, pose in enumerate(poses, 1):
        reference = centre_geometry(character.apply_pose(pose))
        posed_asset = pose_asset(asset, pose_joints(asset.skeleton.joint_to_world, pose))
        geometry = align_geometry(get_scan_geometry(posed_asset), reference, device=protocol.device)
        scores.append(average_scores(_score_views(geometry, reference, protocol, metrics, update_fid=False)))
        for side, side_rows in rows.items():
            cameras = {f"pose {number} {side}": _create_sheet_camera(reference, protocol, SHEET_AZIMUTHS[side])}
            for row, cells in zip(side_rows, _render_rows(geometry, reference, cameras, protocol), strict=True):
                row += cells
    return scores, contact_sheet([*rows["front"], *rows["left"]])


def _score_views(
    geometry: ScanGeometry, reference: ScanGeometry, protocol: Protocol, metrics: PerceptualMetrics, *, update_fid: bool
) -> list[dict[str, float]]:
    views = []
    for camera in map(protocol.create_camera, protocol.azimuths):
        pair = [render_colour(each, camera, device=protocol.device) for each in (geometry, reference)]
        views.append({"psnr": compute_psnr(*pair), "ssim": compute_ssim(*pair)})
        if (lpips := metrics.compute_lpips(*pair)) is not None:
            views[-1]["lpips"] = lpips
        if update_fid:
            metrics.update_fid(*pair)
    return views


def _sample_framed_pose(character: Character, activity: str, sampler: RandomSampler) -> np.ndarray:
    proportions = BodyProportions(pose_joints(character.move_to_ground().frames, get_t_pose())[:, :3, 3])
    for _ in range(MAX_POSE_ATTEMPTS):
        pose = sample_pose(proportions, activity, sampler)
        if np.ptp(compute_bounds(character.apply_pose(pose)), axis=0).max() <= MAX_POSED_EXTENT_METRES:
            return pose
    raise ToolkitError("no sampled pose keeps the character in frame; expected a rig that is upright and faces +Z")


def _create_joint_estimate(joint_to_world: np.ndarray, camera: Camera) -> JointEstimate:
    """Return the ground-truth pose in the form of the pose lifter's output."""
    frames = camera.world_to_camera @ joint_to_world[:BODY_JOINT_COUNT]
    positions = (frames[:, :3, 3] - frames[1:3, :3, 3].mean(axis=0)) * STATURE / HEIGHT_METRES
    stds = np.full_like(positions, TRUE_POSE_STD_METRES)
    return JointEstimate(positions, stds, frames[:, :3, :3], camera.world_to_camera[:3, 1])


def _jitter_pose(pose: np.ndarray, sampler: RandomSampler) -> np.ndarray:
    rotation_vectors = np.zeros((len(pose), 3))
    rotation_vectors[:BODY_JOINT_COUNT] = sampler.normal(0, POSE_JITTER_DEGREES, (BODY_JOINT_COUNT, 3))
    return pose @ Rotation.from_rotvec(rotation_vectors, degrees=True).as_matrix()


def _render_sheet(geometry: ScanGeometry, reference: ScanGeometry, protocol: Protocol) -> np.ndarray:
    cameras = {label: _create_sheet_camera(reference, protocol, azimuth) for label, azimuth in SHEET_AZIMUTHS.items()}
    for label, azimuth, width in (("head", 0, SHEET_HEIGHT_PX * 3 // 4), ("profile", 90, SHEET_HEIGHT_PX)):
        cameras[label] = create_head_camera(reference, azimuth, SHEET_HEIGHT_PX, width)
    return contact_sheet(_render_rows(geometry, reference, cameras, protocol))


def _create_sheet_camera(reference: ScanGeometry, protocol: Protocol, azimuth: float) -> Camera:
    """Return the protocol's camera, cropped to the subject's width."""
    size = SHEET_HEIGHT_PX
    camera = protocol.create_camera(azimuth).scale_image(size / protocol.size)
    extent = np.quantile(abs(camera.project(reference.positions)[0][:, 0] - size / 2), 0.999)
    half_width = int(np.clip(extent + size / 16, size / 6, size / 2))
    return camera.crop_image(size / 2 - half_width, 0, 2 * half_width, size)


def _render_rows(
    geometry: ScanGeometry, reference: ScanGeometry, cameras: dict[str, Camera], protocol: Protocol
) -> list[list[LabelledImage]]:
    return [
        [(f"{name}: {label}", render_colour(each, camera, device=protocol.device)) for label, camera in cameras.items()]
        for name, each in (("reference", reference), ("avatar", geometry))
    ]
