"""Predicts a colour for every texel from the visible ones, for one fabric at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from exporters.threads import run_concurrently
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.projection import SurfaceSamples
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import MATERIAL_OF_LAYER, Layer, Material
from toolkit.pipeline.texture import outliers
from toolkit.pipeline.texture.belt import Belt
from toolkit.pipeline.texture.chart import estimate_dominant_colour
from toolkit.pipeline.texture.cloth import inpaint_cloth
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.photo_sampling import PhotoSamples
from toolkit.pipeline.texture.seams import compute_inlier_weights
from toolkit.pipeline.texture.shoes import inpaint_shoes
from toolkit.pipeline.texture.skin import inpaint_skin

_CLOTH_MATERIALS = (Material.TOP, Material.TROUSERS, Material.SKIRT)
_OTHER_CLOTH_WEIGHT = 0.7  # of a sample that is labelled as another garment
_TROUSERS_WEIGHT = 0.3  # a further factor, since trousers show through the opening of a coat
_MIN_SAMPLE_COUNT = 256  # of a fabric
_COLOUR_STRIDE = 16
_INSET_EDGES_M = (0.002, 0.008)  # from a garment's boundary, within which samples may belong to its neighbour
_CORRECTION_EDGES = (0.05, 0.15)  # summed sRGB change of a sample, over which it comes to count as corrected


@dataclass(frozen=True)
class InpaintedTexels:
    colour: np.ndarray  # float32 [N, 3], sRGB in 0..1
    photo_colour: np.ndarray  # float32 [N, 3]: the samples' colour, with one skin tone on every limb
    correction_weights: np.ndarray  # [N], in 0..1: 1 where `photo_colour` clearly differs from the sample
    photo_weights: np.ndarray  # [N]: the samples' visibility, reduced where a sample is an outlier
    is_patterned: np.ndarray  # bool [N]


@dataclass(frozen=True)
class Inpainter:
    surface: Surface
    joints: np.ndarray  # [52, 3], in the A-pose
    photos: PhotoSamples
    skin_colour: np.ndarray  # sRGB [3] of the face
    sole_colour: np.ndarray | None  # None for shoes without a distinct sole
    seed: int

    def inpaint_texture(self, partition: Sequence[GarmentTexels]) -> InpaintedTexels:
        """Predict every texel's colour, visible or not."""
        samples = self.photos.combined
        result = InpaintedTexels(
            np.zeros_like(samples.colour),
            samples.colour.copy(),
            np.zeros_like(samples.visibility),
            samples.visibility.copy(),
            np.zeros(len(samples.colour), bool),
        )
        fabrics = {_get_fabric(region.layer) for region in partition}
        groups = ([region for region in partition if _get_fabric(region.layer) == fabric] for fabric in fabrics)
        *_, belt = run_concurrently(
            *(partial(self._inpaint_fabric, regions, result) for regions in groups),
            partial(Belt.from_samples, self.surface, self.joints, partition, self.photos.direct),
        )
        if belt is not None and not result.is_patterned[belt.indices].any():
            blend_colours(result.colour, belt.colour, belt.weights, belt.indices)
        return result

    def _inpaint_fabric(self, regions: list[GarmentTexels], result: InpaintedTexels) -> None:
        """Fill the texels of `regions`, which are of one fabric, in `result`."""
        samples = self.photos.combined
        occlusions = [
            outliers.find_occlusions(self.surface, self.photos, region, self.skin_colour) for region in regions
        ]
        sample_weights = [
            _compute_sample_weights(region, samples) * ~is_suspect
            for region, (_, is_suspect) in zip(regions, occlusions, strict=True)
        ]
        fabric_colour = _estimate_fabric_colour(regions, sample_weights, samples)
        rng = np.random.default_rng([self.seed, regions[0].layer])
        has_pattern = False
        for region, weights, (is_occluded, is_suspect) in zip(regions, sample_weights, occlusions, strict=True):
            indices = region.indices
            colours = samples.colour.take(indices, axis=0)
            # A sample is trusted if it is direct; on skin and shoes, which are narrow, it must also face the camera.
            confidence = self.photos.get_direct_fractions(indices)
            if region.garment is None:
                predicted, corrected = inpaint_skin(self.surface, region.texels, colours, weights, self.skin_colour)
                corrected = outliers.compress_face_highlights(
                    self.surface, self.photos, region, corrected, self.skin_colour
                )
                is_skin = samples.material[indices] == Material.SKIN
                blend_colours(result.photo_colour, corrected, is_skin, indices)
                changes = abs(corrected - colours) @ np.ones(3, np.float32)
                result.correction_weights[indices] = is_skin * smoothstep(changes, *_CORRECTION_EDGES)
                colours = corrected
                confidence = outliers.compute_skin_confidence(
                    self.surface, self.photos, region, confidence, colours, predicted
                )
            elif region.layer == Layer.SHOES:
                predicted = inpaint_shoes(
                    self.surface, region.texels, colours, weights, fabric_colour, self.sole_colour
                )
                confidence *= 1 - self.photos.grazing[indices]
            else:
                is_suspect |= outliers.find_deep_shadows(self.photos, region, colours, weights, fabric_colour)
                weights *= ~is_suspect
                predicted, is_patterned = inpaint_cloth(
                    self.surface, self.joints, region, colours, weights, fabric_colour, rng, has_pattern
                )
                result.is_patterned[indices] = is_patterned
                has_pattern |= bool(is_patterned.any())
                result.photo_weights[indices] *= outliers.fade_pose_shading(self.photos, indices, colours, predicted)
            confidence *= ~is_suspect
            inliers = compute_inlier_weights(colours, predicted)
            result.photo_weights[indices] *= ~is_occluded * (confidence + (1 - confidence) * inliers)
            blend_colours(result.colour, predicted, np.ones(len(indices)), indices)


def _get_fabric(layer: Layer) -> Layer:
    """Return the layer that identifies the fabric, which a coat's top and tail share."""
    return Layer.OUTER_TOP if layer == Layer.COAT_TAIL else layer


def _compute_sample_weights(region: GarmentTexels, samples: SurfaceSamples) -> np.ndarray:
    """Return [N]: the confidence that each texel's sample shows the region's own material."""
    material_weights = np.zeros(len(Material), np.float32)
    material = MATERIAL_OF_LAYER[region.layer]
    material_weights[list(_CLOTH_MATERIALS)] = _OTHER_CLOTH_WEIGHT * (material in _CLOTH_MATERIALS)
    material_weights[Material.TROUSERS] *= _TROUSERS_WEIGHT
    material_weights[material] = 1
    inset = smoothstep(np.minimum(region.distances, region.outer_distances), *_INSET_EDGES_M)
    return samples.visibility[region.indices] * material_weights[samples.material[region.indices]] * inset


def _estimate_fabric_colour(
    regions: Sequence[GarmentTexels], sample_weights: list[np.ndarray], samples: SurfaceSamples
) -> np.ndarray:
    """Return the dominant sRGB [3] of a fabric's `regions`. Without samples on them, the labels decide."""
    indices = np.concatenate([region.indices for region in regions])
    weights = np.concatenate(sample_weights)
    if np.count_nonzero(weights) < _MIN_SAMPLE_COUNT:
        indices = np.arange(len(samples.material))
        weights = samples.visibility * (1e-3 + (samples.material == MATERIAL_OF_LAYER[regions[0].layer]))
    subset = np.flatnonzero(weights)[::_COLOUR_STRIDE]
    return estimate_dominant_colour(samples.colour[indices[subset]], weights[subset])
