"""Samples the photos at the texels, and at the texels' mirror images where those are more visible."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import cv2
import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.threads import run_concurrently
from toolkit.body.model import load_body
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.projection import PhotoProjection, SurfaceSamples
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.silhouette import extract_contour, warp_to_silhouette
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import MATERIAL_OF_LAYER, Layer, Limb, Material, Observation
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.texels import Texels

OCCLUDING_LAYERS = (Layer.OBJECT, Layer.HAIR, Layer.BEARD, Layer.HAT)
_COSINE_CHANGE_EDGES = (0.25, 0.55)
_MAX_OCCLUDER_COLOUR_DISTANCE = 0.55  # sRGB; a white collar under a beard is further
_FACE_COSINE_EDGES = (0.15, 0.4)
_LABEL_ERROR_M = 0.025
_COARSE_WARP_TOLERANCE_M = 0.06
_COSINE_ADVANTAGE_EDGES = (0.0, 0.3)  # over which a later photo replaces an earlier one
_GRAZING_COSINE_EDGES = (0.6, 0.3)
# Mirroring
_CHEEK_MIN_X_M = 0.04
_HEAD_YAW_EDGES = (0.22, 0.3)  # left-right difference in view cosine, about 0.6 sin(yaw)
_MIDLINE_EDGES_M = (-0.004, 0.006)
_VISIBILITY_GAIN_EDGES = (0.15, 0.6)
_CHEST_WIDTH_EDGES_M = (0.15, 0.11)
_CHEST_MIN_Z_M = 0.04
_CHEST_COSINE_EDGES = (0.35, 0.5)
# Exposure matching
_EXPOSURE_MATERIALS = (Material.SKIN, Material.TOP, Material.TROUSERS, Material.SKIRT)
_EXPOSURE_STRIDE = 8
_MIN_EXPOSURE_SAMPLES = 200
_BLACK_OFFSET = 0.02
_HUE_DIFFERENCE_SCALE = 0.1  # standard deviation of the channels' log gains that halves a material's weight
_GAIN_RANGE = (0.5, 2)


@dataclass(frozen=True)
class PhotoSamples:
    """Each array has one row per texel."""

    front: SurfaceSamples
    direct: SurfaceSamples  # of all photos
    combined: SurfaceSamples  # `direct`, over the front photo's mirror image
    grazing: np.ndarray  # in 0..1; 1 where every photo sees the texel at a grazing angle, which stretches it
    rotation: np.ndarray  # in 0..1; 1 where the front photo sees it from another side than the A-pose's front
    front_pixels: np.ndarray  # [N, 2], in the front photo
    near_occluder: np.ndarray  # bool: hair, a beard, headwear or an object is within a label's error in the front photo
    head_rotation: float  # in 0..1; 1 if the head is turned so far that its far side is mirrored

    @classmethod
    def from_photos(
        cls,
        surface: Surface,
        texels: Texels,
        layers: np.ndarray,
        projection: PhotoProjection,
        px_per_metre: float,
        other_photos: Sequence[tuple[Observation, BodyFit]],
    ) -> Self:
        """`projection` is the front photo's, whose exposure `other_photos` take. `layers` [N] are the texels'."""
        far_side = _find_far_side_of_head(surface, projection)
        front, mirrored, (pixels, near_occluder) = run_concurrently(
            lambda: _scale_visibility(_sample_texels(projection, texels), texels.interpolate_scalar(1 - far_side)),
            lambda: _reject_other_materials(_sample_mirror_image(surface, texels, projection, far_side), layers),
            partial(_locate_texels, projection, texels, px_per_metre),
        )
        direct = front
        cosines = texels.interpolate_scalar(projection.view_cosines)
        for photo in other_photos:
            other_projection = _project_other_photo(surface, *photo)
            other = _match_exposure(_sample_texels(other_projection, texels), front)
            other_cosines = texels.interpolate_scalar(other_projection.view_cosines)
            kept = 1 - other.visibility * smoothstep(other_cosines - cosines, *_COSINE_ADVANTAGE_EDGES)
            # Only the front photo's landmarks align the face, so another would double its features.
            face = texels.interpolate_scalar(surface.pad_body_values(get_region_masks().face))
            kept = np.maximum(kept, face * smoothstep(cosines, *_FACE_COSINE_EDGES))
            front = _scale_visibility(front, kept)
            direct = _composite_samples(_scale_visibility(direct, kept), other)
            cosines = np.maximum(cosines, other_cosines * other.visibility)
        combined = _composite_samples(direct, mirrored)
        forward = compute_vertex_normals(surface.vertices, surface.triangles)[:, 2]
        changes = abs(projection.view_cosines - forward)
        rotation = texels.interpolate_scalar(smoothstep(changes, *_COSINE_CHANGE_EDGES))
        rotation *= 2 * front.visibility >= direct.visibility
        grazing = smoothstep(cosines, *_GRAZING_COSINE_EDGES)
        near_occluder &= front.loose_visibility > 0
        return cls(front, direct, combined, grazing, rotation, pixels, near_occluder, float(far_side.max()))

    @property
    def is_rotated(self) -> np.ndarray:
        return (self.rotation > 0.5) & (self.front.visibility > 0)

    def get_direct_fractions(self, indices: np.ndarray) -> np.ndarray:
        """Return the fraction of each sample in `indices` that is not mirrored."""
        return self.direct.visibility[indices] / self.combined.visibility[indices].clip(1e-6)


def _locate_texels(projection: PhotoProjection, texels: Texels, px_per_metre: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each texel's pixel [N, 2], and whether that is on or near an occluder [N]."""
    pixels = texels.interpolate_values(projection.attributes[:, :2])
    return pixels, sample_nearest(_find_occluders(projection.observation, px_per_metre), pixels)


def _find_occluders(observation: Observation, px_per_metre: float) -> np.ndarray:
    """Return a mask [H, W] of what may hang in front of the clothes, and of similar colours beside it."""
    is_occluder = np.isin(np.arange(len(Layer)), OCCLUDING_LAYERS).take(observation.layer) & (observation.matte > 0.5)
    radius = round(_LABEL_ERROR_M * px_per_metre)
    left, top, width, height = cv2.boundingRect(is_occluder.view(np.uint8))
    box = np.s_[max(top - radius, 0) : top + height + radius + 1, max(left - radius, 0) : left + width + radius + 1]
    colour = observation.colour[box] / np.float32(255)
    weights = cv2.merge([is_occluder[box].astype(np.float32)] * 3)
    sums, totals = (cv2.blur(image, (2 * radius + 1,) * 2) for image in (colour * weights, weights))
    squared_distances = np.square(colour - sums / totals.clip(1e-4)) @ np.ones(3, np.float32)
    is_occluder[box] |= (totals[..., 0] > 1e-4) & (squared_distances < _MAX_OCCLUDER_COLOUR_DISTANCE**2)
    return is_occluder


def _reject_other_materials(samples: SurfaceSamples, layers: np.ndarray) -> SurfaceSamples:
    """Keep the samples that are labelled like their texel's layer. The scalp's layer is the skin."""
    groups = np.arange(len(Material))
    groups[[Material.TROUSERS, Material.SKIRT]] = Material.TOP
    groups[Material.HAIR] = Material.SKIN
    return _scale_visibility(samples, groups.take(samples.material) == groups[MATERIAL_OF_LAYER].take(layers))


def _project_other_photo(surface: Surface, observation: Observation, fit: BodyFit) -> PhotoProjection:
    """Warp a temporary copy of the surface onto this photo's silhouette, so that its colours align."""
    contour = extract_contour(observation, fit)
    warped = warp_to_silhouette(surface, fit, contour, tolerance=_COARSE_WARP_TOLERANCE_M)
    return PhotoProjection.from_surface(warp_to_silhouette(warped, fit, contour), fit, observation)


def _sample_texels(projection: PhotoProjection, texels: Texels) -> SurfaceSamples:
    front_facing = texels.find_indices(projection.view_cosines > 0)
    return projection.sample_points(texels.triangle, texels.barycentric, front_facing)


def _find_far_side_of_head(surface: Surface, projection: PhotoProjection) -> np.ndarray:
    """Return a mask [V] of the far half of a strongly rotated head, which is too foreshortened to align."""
    face = surface.pad_body_values(get_region_masks().face)
    x = surface.pad_body_values(load_body().vertices[:, 0])
    yaw = np.average(projection.view_cosines * np.sign(x), weights=face * (abs(x) > _CHEEK_MIN_X_M))
    head = surface.limb_weights[:, Limb.HEAD] * surface.is_body
    return smoothstep(abs(yaw), *_HEAD_YAW_EDGES) * smoothstep(-np.sign(yaw) * x, *_MIDLINE_EDGES_M) * head


def _sample_mirror_image(
    surface: Surface, texels: Texels, projection: PhotoProjection, far_side: np.ndarray
) -> SurfaceSamples:
    """Sample each texel's mirror image where that is clearly more visible, and on the `far_side` [V] of the head."""
    visibility = projection.sample_vertices().visibility
    gains = visibility[surface.mirror_indices] - visibility
    average = build_averaging_matrix(surface.triangles, len(visibility))
    weights = smoothstep(average @ (average @ gains), *_VISIBILITY_GAIN_EDGES)  # smoothed, to select whole regions
    # A chest that faces the camera is not mirrored, because that would reverse lettering.
    x, _, z = surface.vertices.T
    torso = surface.limb_weights[:, Limb.TORSO] * surface.is_body
    chest = torso * smoothstep(abs(x), *_CHEST_WIDTH_EDGES_M) * (z > _CHEST_MIN_Z_M)
    weights *= 1 - chest * smoothstep(np.average(projection.view_cosines, weights=chest), *_CHEST_COSINE_EDGES)
    weights = np.maximum(weights, smoothstep(far_side, 0, 0.05))
    indices = texels.find_indices(weights > 0)
    mirrored = projection.sample_points(texels.triangle, texels.barycentric, indices, surface.mirror_indices)
    visibility = mirrored.visibility * texels.interpolate_scalar(weights)
    return replace(mirrored, visibility=visibility, loose_visibility=visibility)


def _scale_visibility(samples: SurfaceSamples, factors: np.ndarray) -> SurfaceSamples:
    return replace(
        samples, visibility=samples.visibility * factors, loose_visibility=samples.loose_visibility * factors
    )


def _composite_samples(upper: SurfaceSamples, lower: SurfaceSamples) -> SurfaceSamples:
    """Composite `upper` over `lower`, with visibility as alpha."""
    added = (1 - upper.visibility) * lower.visibility
    visibility = upper.visibility + added
    weights = np.where(visibility > 0, added / visibility.clip(1e-6), lower.loose_visibility > upper.loose_visibility)
    colour = upper.colour.copy()
    blend_colours(colour, lower.colour, weights)
    return SurfaceSamples(
        colour=colour,
        visibility=visibility,
        loose_visibility=np.maximum(np.maximum(upper.loose_visibility, lower.loose_visibility), visibility),
        material=np.where(weights > 0.5, lower.material, upper.material),
        layer=np.where(weights > 0.5, lower.layer, upper.layer),
    )


def _match_exposure(samples: SurfaceSamples, reference: SurfaceSamples) -> SurfaceSamples:
    """Apply one gain per channel, from the materials visible in both. In sRGB an exposure change is nearly a gain."""
    gains = [np.ones(3)]
    weights = [1e-6]
    for material in _EXPOSURE_MATERIALS:
        target, source = (_select_visible_colours(photo, material) for photo in (reference, samples))
        if (sample_count := min(len(target), len(source))) > _MIN_EXPOSURE_SAMPLES:
            target_median = np.median(target, axis=0) + _BLACK_OFFSET
            gains.append(target_median / (np.median(source, axis=0) + _BLACK_OFFSET))
            # Dark cloth is uninformative, and so is a garment whose front and back differ in hue.
            hue_difference = np.log(gains[-1]).std() / _HUE_DIFFERENCE_SCALE
            weights.append(sample_count * target_median.mean() / (1 + hue_difference**2))
    gain = np.exp(np.average(np.log(gains), axis=0, weights=weights)).clip(*_GAIN_RANGE).astype(np.float32)
    return replace(samples, colour=samples.colour * gain)


def _select_visible_colours(samples: SurfaceSamples, material: Material) -> np.ndarray:
    subset = slice(None, None, _EXPOSURE_STRIDE)
    return samples.colour[subset][(samples.material[subset] == material) & (samples.visibility[subset] > 0.5)]
