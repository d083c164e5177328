"""The matte's contour, and the silhouette vertices of a posed surface that should lie on it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Skin
from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_NAMES
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import compute_distance_transform, sample_linear, sample_nearest
from toolkit.geometry.raster import rasterise_projected
from toolkit.pipeline.preprocess.observation import Limb, Material, Observation

# The distances that cost as much, in matching, as a unit difference in the normal or in the limb weights.
_NORMAL_COST_M = 0.05
_LIMB_COST_M = 0.06
_MAX_GAP_M = 0.1
_PROBE_DISTANCE_M = 0.006  # from a silhouette vertex, along its normal
_PROBE_DISTANCE_PX = 1.5  # the same, in the coverage map
_MIN_SAME_LIMB_OVERLAP = 0.3  # of two vertices' limb weights
_CONTOUR_INSET_PX = 2.0  # where a contour point's normal and labels are sampled
_GRADIENT_STEP_PX = 1.5
_DISTANCE_BLUR_PX = 0.8


def _get_joint_limb(joint_name: str) -> Limb:
    side = "LEFT" if joint_name.startswith("Left") else "RIGHT"
    for word, limb in (("Hand", "HAND"), ("Arm", "ARM"), ("Leg", "LEG"), ("Foot", "LEG"), ("Toe", "LEG")):
        if word in joint_name:
            return Limb[f"{side}_{limb}"]
    return Limb.HEAD if joint_name == "Head" else Limb.TORSO


_JOINT_TO_LIMB = np.eye(len(Limb), dtype=np.float32)[[_get_joint_limb(name) for name in JOINT_NAMES]]  # one-hot


def compute_limb_weights(skin: Skin) -> np.ndarray:
    """Return each point's skin weights summed by limb [N, len(Limb)]."""
    return np.einsum("nk,nkl->nl", skin.weights, _JOINT_TO_LIMB.take(skin.joints, axis=0))


@dataclass(frozen=True)
class MatteContour:
    """Points on the matte's edge, except on carried objects and on the image's border."""

    pixels: np.ndarray  # [N, 2]
    normals: np.ndarray  # [N, 2], outwards
    limb: np.ndarray  # [N]
    material: np.ndarray  # [N]
    distance: np.ndarray  # float32 [H, W]: pixels to the edge, positive outside

    @classmethod
    def from_observation(cls, observation: Observation, spacing_px: float) -> Self:
        is_inside = observation.matte >= 0.5
        distance = compute_signed_distance(observation.matte)
        contours, _ = cv2.findContours(is_inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        pixels = np.concatenate([contour[:: max(round(spacing_px), 1), 0] for contour in contours]) + 0.5
        pixels = pixels[((pixels > 1) & (pixels < np.subtract(is_inside.shape[::-1], 1))).all(axis=1)]
        normals = sample_gradient_direction(distance, pixels, _CONTOUR_INSET_PX)
        inset = pixels - _CONTOUR_INSET_PX * normals
        inset = np.where(sample_nearest(is_inside, inset)[:, None], inset, pixels)
        material = sample_nearest(observation.material, inset)
        pixels -= normals * sample_linear(distance, pixels)[:, None]
        contour = cls(pixels, normals, sample_nearest(observation.limb, inset), material, distance)
        return contour.select_points(material != Material.CARRIED)

    def select_points(self, indices: np.ndarray) -> Self:
        return type(self)(
            self.pixels[indices], self.normals[indices], self.limb[indices], self.material[indices], self.distance
        )

    def sample_signed_distance(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the signed distances [N] at `pixels` [N, 2], and the outward directions [N, 2] there."""
        return sample_linear(self.distance, pixels), sample_gradient_direction(self.distance, pixels, _GRADIENT_STEP_PX)


@dataclass(frozen=True)
class SilhouetteVertices:
    """The vertices between front and back faces of a posed surface, except those in front of their own limb."""

    vertices: np.ndarray  # [S], indices
    pixels: np.ndarray  # [S, 2]
    normals: np.ndarray  # [S, 2], outwards
    limb_weights: np.ndarray  # [S, len(Limb)]
    px_per_metre: float
    coverage: np.ndarray  # bool [h, w], of the whole surface
    coverage_scale: float  # coverage pixels per image pixel

    @classmethod
    def from_surface(
        cls,
        positions: np.ndarray,
        triangles: np.ndarray,
        limb_weights: np.ndarray,
        camera: Camera,
        boundary_directions: np.ndarray | None = None,
    ) -> Self:
        """`boundary_directions` [V, 3] points off the surface at its open edges, and is zero elsewhere."""
        pixels, depths = camera.project(positions)
        px_per_metre = camera.focal_px / float(np.median(depths))
        x, y = (values.take(triangles.T) for values in pixels.T.copy())
        is_front = (x[1] - x[0]) * (y[2] - y[0]) < (x[2] - x[0]) * (y[1] - y[0])  # the image's y axis points down
        is_corner = np.zeros((2, len(positions)), bool)
        is_corner[0, triangles.compress(is_front, axis=0)] = is_corner[1, triangles.compress(~is_front, axis=0)] = True
        is_silhouette = is_corner[0] & is_corner[1]
        first, second, third = is_silhouette.take(triangles.T)
        directions = compute_vertex_normals(positions, triangles.compress(first | second | third, axis=0))
        if boundary_directions is not None:
            is_boundary = boundary_directions.any(axis=1) & ~is_silhouette
            directions[is_boundary] = boundary_directions[is_boundary]
            is_silhouette |= is_boundary
        vertices = np.flatnonzero(is_silhouette)
        displaced, _ = camera.project(positions[vertices] + 1e-3 * directions[vertices])
        normals = normalise_vectors(displaced - pixels[vertices])

        scale = _PROBE_DISTANCE_PX / (_PROBE_DISTANCE_M * px_per_metre)
        coarse = camera.scale_image(scale)
        if boundary_directions is None:  # a closed surface's back faces are all hidden
            triangles = triangles.compress(is_front, axis=0)
        triangle_map = rasterise_projected(pixels * scale, depths, triangles, coarse.width, coarse.height).triangle
        adjacent = sample_nearest(triangle_map, (pixels[vertices] + normals * _PROBE_DISTANCE_M * px_per_metre) * scale)
        overlap = np.minimum(limb_weights[vertices], limb_weights[triangles[adjacent, 0]]).sum(axis=1)
        is_outer = (adjacent < 0) | (overlap <= _MIN_SAME_LIMB_OVERLAP)
        outer = vertices[is_outer]
        return cls(outer, pixels[outer], normals[is_outer], limb_weights[outer], px_per_metre, triangle_map >= 0, scale)

    def find_gaps(self, contour: MatteContour) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the points that face the surface across a gap inside the matte, and its metres."""
        steps = np.arange(_PROBE_DISTANCE_M, _MAX_GAP_M, _PROBE_DISTANCE_M / _PROBE_DISTANCE_PX)
        rays = (self.pixels[:, None] + self.normals[:, None] * steps[:, None] * self.px_per_metre).reshape(-1, 2)
        is_covered = sample_nearest(self.coverage, rays * self.coverage_scale).reshape(-1, len(steps))
        is_outside = (sample_nearest(contour.distance, rays) > 0).reshape(-1, len(steps))
        first_hits = (is_covered | is_outside).argmax(axis=1)
        indices = np.flatnonzero((first_hits > 0) & ~is_outside[np.arange(len(first_hits)), first_hits])
        return indices, steps[first_hits[indices]]

    def match_contour(self, contour: MatteContour) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each contour point, the nearest point by position, normal and limb, and the cost in metres."""

        def stack_features(pixels: np.ndarray, normals: np.ndarray, limb_weights: np.ndarray) -> np.ndarray:
            return np.hstack([pixels / self.px_per_metre, _NORMAL_COST_M * normals, _LIMB_COST_M * limb_weights])

        tree = KDTree(stack_features(self.pixels, self.normals, self.limb_weights))
        costs, indices = tree.query(stack_features(contour.pixels, contour.normals, np.eye(len(Limb))[contour.limb]))
        return indices, costs


def compute_signed_distance(matte: np.ndarray) -> np.ndarray:
    """Return the distance [H, W] in pixels to the 0.5 level of `matte`, positive outside."""
    is_inside = matte >= 0.5
    distance = compute_distance_transform(is_inside) - compute_distance_transform(~is_inside)
    distance -= 0.5 * np.sign(distance)
    return cv2.GaussianBlur(np.where(abs(distance) < 1, 0.5 - matte, distance), (0, 0), _DISTANCE_BLUR_PX)


def sample_gradient_direction(image: np.ndarray, pixels: np.ndarray, step_px: float) -> np.ndarray:
    """Return the normalised central differences [N, 2] of `image` [H, W] at `pixels` [N, 2]."""
    steps = step_px * np.eye(2)
    differences = [sample_linear(image, pixels + step) - sample_linear(image, pixels - step) for step in steps]
    return normalise_vectors(np.stack(differences, axis=1))
