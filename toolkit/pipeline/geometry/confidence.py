"""Per-pixel confidence that a photo's pixel belongs to the surface that projects onto it.

Neither the fit nor the labels are exact, so confidence is high only where they agree, away from occluders.
The arms and the rest of the body are separate layers, because one often occludes the other.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from toolkit.geometry.camera import Camera
from toolkit.geometry.image import compute_distance_transform, warp_image
from toolkit.geometry.raster import rasterise_projected
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Material, Observation

_HANDS = [Limb.LEFT_HAND, Limb.RIGHT_HAND]
_ARMS = [Limb.LEFT_ARM, Limb.RIGHT_ARM]
_LEGS = [Limb.LEFT_LEG, Limb.RIGHT_LEG]
_PX_PER_METRE = 330
_BLUR_SIGMA_PX = 0.7
_BACKGROUND_DEPTH_M = 1e3
_DEPTH_EDGE_M = 0.05  # between neighbouring pixels
_LAYER_DEPTH_BIAS_M = 0.02  # in favour of the arms
_CAPE_ARM_WEIGHT = 0.4  # a cape may be labelled as sleeve or as torso
_HAND_CONFIDENCE_REDUCTION = 0.5  # fingers never align exactly with the photo's
_MAX_HAND_ERROR_M = 0.03
_MAX_FRAME_BRIGHTNESS = 0.65  # of glasses, relative to the skin
_SHOULDER_RADIUS_M = 0.02
# The distance from each kind of pixel at which confidence reaches 1. It is 0 within a fraction of that distance.
_MARGIN_ZERO_FRACTION = 0.4
_OCCLUDER_MARGIN_M = 0.03
_CONTACT_SHADOW_MARGIN_M = 0.02  # around an arm, whose outline would otherwise stay on the clothes
_BODY_MISMATCH_MARGIN_M = 0.016
_ARM_MISMATCH_MARGIN_M = 0.008
_DEPTH_EDGE_MARGIN_M = 0.012
_BODY_BACKGROUND_MARGIN_M = 0.007
_LOOSE_BACKGROUND_MARGIN_M = 0.0045
_ARM_BACKGROUND_MARGIN_M = 0.005
_HEAD_OCCLUDER_MARGIN_M = 0.007
_FACE_MARGIN_M = 0.005
_HAIR_MARGIN_M = 0.009  # the background shows through the ends of hair


@dataclass(frozen=True)
class ConfidenceMaps:
    """Each image holds two layers side by side: the body without its arms, then the arms."""

    scale: float  # map pixels per photo pixel
    depth: np.ndarray  # [h, 2 w], metres
    confidence: np.ndarray  # [h, 2 w, 2], in 0..1: strict, then loose

    @classmethod
    def from_projection(
        cls, surface: Surface, pixels: np.ndarray, depths: np.ndarray, camera: Camera, observation: Observation
    ) -> Self:
        """`pixels` [V, 2] and `depths` [V] are the posed vertices of `surface`, projected by `camera`."""
        scale = _PX_PER_METRE * float(np.median(depths)) / camera.focal_px
        map_camera = camera.scale_image(scale)
        size = map_camera.width, map_camera.height
        photo_to_map = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2]])
        limb, material, layer = (
            warp_image(labels, photo_to_map, size, cv2.INTER_NEAREST)
            for labels in (observation.limb, observation.material, observation.layer)
        )
        part_weights = _compute_part_weights(surface)

        def render_layer(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            fragments = rasterise_projected(pixels * scale, depths, triangles, *size)
            parts = np.moveaxis(fragments.interpolate_values(triangles, part_weights), 2, 0)
            return np.minimum(fragments.depth, _BACKGROUND_DEPTH_M), parts

        triangles = surface.base_triangles
        on_arm = surface.arm_weights[triangles] > 0.5
        body_depth, body_parts = render_layer(triangles[~on_arm.all(axis=1)])
        arm_depth, arm_parts = render_layer(triangles[on_arm.any(axis=1)])
        behind_arm = arm_depth < body_depth + _LAYER_DEPTH_BIAS_M
        behind_body = body_depth < arm_depth - _LAYER_DEPTH_BIAS_M
        body = _compute_body_confidence(body_parts, body_depth, behind_arm, limb, material)
        occluders = _find_head_occluders(body_parts, layer) & (body_depth < _BACKGROUND_DEPTH_M)
        if SubmeshId.GLASSES in surface.submesh_ids:
            occluders |= _find_glasses(body_parts, layer, warp_image(observation.colour, photo_to_map, size))
        body *= _fade_near(occluders, _HEAD_OCCLUDER_MARGIN_M)[..., None]
        arms = _compute_arm_confidence(arm_parts, arm_depth, behind_body, limb, material)
        confidence = cv2.GaussianBlur(np.hstack([body, arms]).astype(np.float32), (0, 0), _BLUR_SIGMA_PX)
        return cls(scale, np.hstack([body_depth, arm_depth]), confidence)

    def to_map_pixels(self, photo_pixels: np.ndarray, arm_weights: np.ndarray) -> np.ndarray:
        """Convert `photo_pixels` [N, 2] to map coordinates, in the layer that `arm_weights` [N] selects."""
        width = self.depth.shape[1] // 2
        map_pixels = photo_pixels * self.scale
        map_pixels[:, 0] = map_pixels[:, 0].clip(0.5, width - 0.5) + width * (arm_weights > 0.5)
        return map_pixels


def _compute_part_weights(surface: Surface) -> np.ndarray:
    """Return weights [V, 10] of arm, hand, leg, shin, head, skirt, long hair, face, eye surround and eye."""
    regions = get_region_masks()
    return np.column_stack(
        [
            surface.arm_weights + _CAPE_ARM_WEIGHT * (surface.submesh_ids == SubmeshId.CAPE),
            surface.pad_body_values(regions.hands),
            surface.limb_weights[:, _LEGS].sum(axis=1) * surface.is_body,
            surface.pad_body_values(regions.shins),
            surface.limb_weights[:, Limb.HEAD] * surface.is_body,
            surface.submesh_ids == SubmeshId.SKIRT,
            surface.submesh_ids == SubmeshId.LONG_HAIR,
            surface.pad_body_values(regions.face),
            surface.pad_body_values(regions.around_eyes),
            surface.pad_body_values(regions.eyes),
        ]
    )


def _compute_body_confidence(
    parts: np.ndarray, depth: np.ndarray, behind_arm: np.ndarray, limb: np.ndarray, material: np.ndarray
) -> np.ndarray:
    arm, _, leg, shin, head, skirt, long_hair = parts[:7]
    labelled_hand, labelled_arm, labelled_leg = (np.isin(limb, limbs) for limbs in (_HANDS, _ARMS, _LEGS))
    background = material == Material.BACKGROUND
    off_shoulder = arm < 0.04
    occluder = labelled_hand | (material == Material.CARRIED)
    occluded = occluder | (labelled_arm & behind_arm & off_shoulder)
    mismatched = (
        (off_shoulder & (labelled_arm | behind_arm))
        | ((leg > 0.5) & (material == Material.SKIRT))
        | ((shin < 0.5) & (material == Material.SHOES))
        | ((skirt > 0.5) & labelled_leg & np.isin(material, (Material.SKIN, Material.SHOES)))
        | ((long_hair > 0.5) & (material != Material.HAIR))
    )
    depth_edges = _find_depth_edges(depth)
    strict = (
        _fade_near(occluder, _OCCLUDER_MARGIN_M)
        * _fade_near(mismatched & (depth < _BACKGROUND_DEPTH_M), _BODY_MISMATCH_MARGIN_M)
        * _fade_near(depth_edges, _DEPTH_EDGE_MARGIN_M)
        * _fade_near(background, _BODY_BACKGROUND_MARGIN_M)
    )
    # The head uses narrower margins, so that a nearby hand does not remove the face.
    head_margins = np.where(material == Material.HAIR, _HAIR_MARGIN_M, _FACE_MARGIN_M)
    on_head = (head > 0.3) & (limb == Limb.HEAD)
    strict = np.where(on_head, _fade_near(occluded | background, head_margins) * ~depth_edges, strict)
    loose = np.where(on_head, ~occluded, _fade_near(occluded, _CONTACT_SHADOW_MARGIN_M))
    return np.dstack([strict, loose * _fade_near(background, _LOOSE_BACKGROUND_MARGIN_M)])


def _find_head_occluders(parts: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Return a mask of the hair, beard and hat that lie in front of another part of the surface."""
    head, _, long_hair, face = parts[4:8]
    off_head = (head < 0.1) & (long_hair < 0.5)
    return (np.isin(layer, (Layer.HAIR, Layer.BEARD, Layer.HAT)) & off_head) | ((layer == Layer.HAT) & (face > 0.9))


def _find_glasses(parts: np.ndarray, layer: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return a mask of the glasses, except over the eyes. A thin frame is only partly labelled, so darkness counts."""
    face, around_eyes, eyes = parts[7:]
    brightness = colour.max(axis=2)
    is_skin = (layer == Layer.SKIN) & (face > 0.5)
    is_dark = brightness < _MAX_FRAME_BRIGHTNESS * np.median(brightness[is_skin] if is_skin.any() else 0)
    return ((layer == Layer.GLASSES) & (eyes < 0.05)) | (is_dark & (layer == Layer.SKIN) & (around_eyes > 0.9))


def _compute_arm_confidence(
    parts: np.ndarray, depth: np.ndarray, behind_body: np.ndarray, limb: np.ndarray, material: np.ndarray
) -> np.ndarray:
    arm, hand = parts[:2]
    labelled_hand, labelled_arm = (np.isin(limb, limbs) for limbs in (_HANDS, _ARMS))
    background = material == Material.BACKGROUND
    labelled_other = ~(labelled_hand | labelled_arm | background)
    shoulder = (arm > 0) & (arm < 0.95) & ~behind_body & (limb != Limb.BACKGROUND)
    other_hand = labelled_hand & (compute_distance_transform(hand > 0.05) > _MAX_HAND_ERROR_M * _PX_PER_METRE)
    mismatched = labelled_other & ~shoulder & (depth < _BACKGROUND_DEPTH_M)
    adjacent = labelled_other & (compute_distance_transform(shoulder) > _SHOULDER_RADIUS_M * _PX_PER_METRE)
    cuff = (hand > 0.6) & labelled_arm & (material != Material.SKIN)
    strict = _fade_near(mismatched | adjacent | other_hand | cuff, _ARM_MISMATCH_MARGIN_M)
    strict = strict * _fade_near(_find_depth_edges(depth), _DEPTH_EDGE_MARGIN_M)
    loose = ~(behind_body & mismatched) & ~other_hand
    weights = _fade_near(background, _ARM_BACKGROUND_MARGIN_M) * (1 - _HAND_CONFIDENCE_REDUCTION * hand)
    return np.dstack([strict * weights, loose * weights])


def _find_depth_edges(depth: np.ndarray) -> np.ndarray:
    """Return a mask of the far side of each depth discontinuity."""
    return (depth - cv2.erode(depth, np.ones((3, 3), np.uint8)) > _DEPTH_EDGE_M) & (depth < _BACKGROUND_DEPTH_M)


def _fade_near(mask: np.ndarray, margin_m: float | np.ndarray) -> np.ndarray:
    return smoothstep(compute_distance_transform(mask) / _PX_PER_METRE, _MARGIN_ZERO_FRACTION * margin_m, margin_m)
