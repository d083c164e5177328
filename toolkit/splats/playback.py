"""An asset's splats or mesh at any time in its clips."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from exporters.asset import Asset, Clip, Mesh, Skin, Splats
from exporters.blendshapes import sample_blendshape_weights
from exporters.clips import find_clip, joint_to_world_at
from exporters.gaussians import compute_bounds
from exporters.skinning import Ellipsoids, compute_skinning_matrices, transform_points
from exporters.splat_files.repair import select_splats
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.meshes import collect_meshes
from toolkit.splats.rendering import Rendering
from toolkit.splats.scene import Part, check_expression, pose_part, render_parts
from toolkit.splats.sheets import find_inliers, sample_framing_points, select_geometry

_MIN_CYCLE_COSINE = np.cos(np.radians(3) / 2)  # between the quaternions of a cycle's first and last frames
_FOLLOW_WINDOW_SECONDS = 1.2  # the camera tracks the hips' mean position over this window, about one stride
_FOLLOW_SAMPLE_COUNT = 9
_FRAMING_POINT_COUNT = 1500
_FRAMING_SAMPLES_PER_SECOND = 15
_MAX_FRAMING_SAMPLES = 240
_FRAMING_PADDING = 0.015  # of the avatar's size, for the splats' radii and the points between those sampled
_GRID_RESOLUTION = 40  # cells per axis; its cube fits 16 bits, which NumPy sorts by radix


class Playback:
    """Plays clips one after another, or holds the bind pose if there are none. Thread-safe.

    Outside its time range a single cyclic clip repeats, accumulating root motion. Other clips hold their end poses.
    """

    def __init__(
        self,
        asset: Asset,
        clip_names: Sequence[str] = (),
        content: str = "auto",
        lighting: str = "unlit",
        expression: Mapping[str, float] | None = None,
    ) -> None:
        """The last three arguments are as in `Shot`."""
        geometry = select_geometry(asset, content)
        self.parts: Sequence[Splats | Mesh] = [geometry] if isinstance(geometry, Splats) else collect_meshes(asset)
        self.skeleton = asset.skeleton
        self.lighting = lighting
        self.expression = expression or {}
        check_expression(self.parts, self.expression)
        self.clips = [find_clip(asset, name) for name in clip_names]
        if self.clips and geometry.skin is None:
            raise ToolkitError(f"cannot play clip {clip_names[0]!r}: the rendered geometry has no skin weights")
        self.start_times = np.cumsum([0, *(clip.duration for clip in self.clips)])
        self.duration = float(self.start_times[-1])
        self.is_cycle = len(self.clips) == 1 and _is_cycle(self.clips[0])
        self._bind_parts: Sequence[Part] = self.parts
        if self.clips and isinstance(geometry, Splats):
            self._bind_parts = [Ellipsoids.from_splats(_sort_spatially(geometry))]

    def draw(self, seconds: float, camera: Camera, device: str = "auto") -> Rendering:
        """Render the pose at `seconds` from the start of the first clip."""
        bind_to_posed = None
        weights = {}
        if self.clips:
            bind_to_posed = self._get_bind_to_posed(seconds)
            clip_index = self._get_clip_index(seconds)
            clip_seconds = seconds % self.duration if self.is_cycle else seconds - self.start_times[clip_index]
            weights = sample_blendshape_weights(self.clips[clip_index], clip_seconds)
        parts = [pose_part(part, bind_to_posed, {**weights, **self.expression}) for part in self._bind_parts]
        return render_parts(parts, camera, self.lighting, device)

    def follow_root(self, camera: Camera, seconds: float) -> Camera:
        """Return `camera` translated by the avatar's horizontal root motion at `seconds`."""
        world_to_camera = camera.world_to_camera.copy()
        world_to_camera[:3, 3] -= world_to_camera[:3, :3] @ self._get_root_offset(seconds)
        return replace(camera, world_to_camera=world_to_camera)

    def sample_framing_points(self) -> np.ndarray:
        """Return points [N, 3] that a following camera should contain, over the whole duration."""
        if not self.clips:
            return np.concatenate([sample_framing_points(part) for part in self.parts])
        return np.concatenate([self._sample_extremes(part.positions, part.skin) for part in self.parts if part.skin])

    def _sample_extremes(self, positions: np.ndarray, skin: Skin) -> np.ndarray:
        indices = np.arange(0, len(positions), 1 + len(positions) // _FRAMING_POINT_COUNT)
        indices = indices[find_inliers(positions[indices])]
        skin = skin.select_points(indices)
        points = positions[indices]
        directions = np.stack(np.meshgrid(*[(-1, 0, 1)] * 3), axis=-1).reshape(-1, 3)
        padding = _FRAMING_PADDING * np.ptp(points, axis=0).max() * directions
        sample_count = min(_MAX_FRAMING_SAMPLES, 1 + round(_FRAMING_SAMPLES_PER_SECOND * self.duration))
        extreme_points = []
        for seconds in np.linspace(0, self.duration, sample_count):
            posed = transform_points(compute_skinning_matrices(skin, self._get_bind_to_posed(seconds)), points)
            extreme_points.append(posed[(posed @ directions.T).argmax(axis=0)] - self._get_root_offset(seconds))
        return np.concatenate(extreme_points + padding)

    def _get_clip_index(self, seconds: float) -> int:
        return int(np.searchsorted(self.start_times[1:-1], seconds, side="right"))

    def _get_bind_to_posed(self, seconds: float) -> np.ndarray:
        assert self.skeleton is not None  # there are clips
        return self._sample_joints(seconds, np.zeros(1))[0] @ np.linalg.inv(self.skeleton.joint_to_world)

    def _sample_joints(self, seconds: float, time_offsets: np.ndarray) -> np.ndarray:
        """Return joint-to-world transforms [T, J, 4, 4] at `seconds` + `time_offsets` [T], in the clip at `seconds`."""
        assert self.skeleton is not None
        clip_index = self._get_clip_index(seconds)
        clip = self.clips[clip_index]
        times = seconds - self.start_times[clip_index] + time_offsets
        if not self.is_cycle:
            return joint_to_world_at(self.skeleton, clip, times)
        cycle_counts, times = np.divmod(times, clip.duration)
        transforms = joint_to_world_at(self.skeleton, clip, np.r_[0, clip.duration, times])
        transforms[2:, :, :3, 3] += cycle_counts[:, None, None] * (transforms[1, 0, :3, 3] - transforms[0, 0, :3, 3])
        return transforms[2:]

    def _get_root_offset(self, seconds: float) -> np.ndarray:
        if not self.clips:
            return np.zeros(3)
        half_window = _FOLLOW_WINDOW_SECONDS / 2
        if not self.is_cycle:  # a window that extended past an end would lag behind the root
            start, end = self.start_times[self._get_clip_index(seconds) :][:2]
            half_window = max(0, min(half_window, seconds - start, end - seconds))
        transforms = self._sample_joints(seconds, np.linspace(-half_window, half_window, _FOLLOW_SAMPLE_COUNT))
        # The second joint is the pelvis or its child, whether or not there is a root bone.
        return transforms[:, :2, :3, 3][:, -1].mean(axis=0) * (1, 0, 1)


def _sort_spatially(splats: Splats) -> Splats:
    """Order by grid cell, so that the splats of one tile share cache lines."""
    lower, upper = compute_bounds(splats.positions)
    cells = (splats.positions - lower) * ((_GRID_RESOLUTION - 1) / max((upper - lower).max(), 1e-9))
    x, y, z = cells.astype(np.uint16).T
    return select_splats(splats, np.argsort((y * _GRID_RESOLUTION + x) * _GRID_RESOLUTION + z, kind="stable"))


def _is_cycle(clip: Clip) -> bool:
    first, last = clip.rotations_wxyz[[0, -1]]
    return len(clip) > 2 and bool(np.abs((first * last).sum(axis=1)).min() > _MIN_CYCLE_COSINE)
