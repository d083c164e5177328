"""Composites the photos over the predicted skin, clothes and hair."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.head import HeadTexels
from toolkit.pipeline.texture.inpainting import InpaintedTexels
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.photo_sampling import PhotoSamples
from toolkit.pipeline.texture.seams import compute_inlier_weights

_COLOUR_AGREEMENT_EDGES = (0.26, 0.1)  # sRGB distances at which an uncertain sample is rejected, and accepted


@dataclass(frozen=True)
class Composite:
    colour: np.ndarray  # float32 [N, 3], sRGB in 0..1
    photo_weights: np.ndarray  # [N], the share of all photos and their mirror image
    front_visibility: np.ndarray  # [N]; later stages pull these texels towards the front photo

    @classmethod
    def from_layers(cls, inpainted: InpaintedTexels, head: HeadTexels, photos: PhotoSamples) -> Self:
        """Put the hair over the `inpainted` skin and clothes, and the photos over both."""
        colours = inpainted.colour.copy()
        blend_colours(colours, head.colour, head.hair_weights, head.indices)
        # Skin among the hair is a high forehead if the photo faces it, and otherwise a misaligned hand or ear.
        is_skin = photos.combined.layer[head.indices] == Layer.SKIN
        confidence = photos.get_direct_fractions(head.indices) * (1 - photos.grazing[head.indices])
        weights = inpainted.photo_weights.copy()
        # The same goes for any other colour than the hair's, such as a hood or rim light.
        inliers = compute_inlier_weights(inpainted.photo_colour.take(head.indices, axis=0), head.colour)
        weights[head.indices] *= 1 - head.hair_weights * np.maximum(is_skin, 1 - inliers) * (1 - confidence)
        weights[head.indices] *= 1 - head.hair_weights * ~is_skin * (1 - head.own_weights)
        blend_colours(colours, inpainted.photo_colour, weights)

        # An uncertain sample is accepted if it agrees with the colour predicted there.
        direct = photos.direct
        uncertain = np.flatnonzero((direct.loose_visibility > direct.visibility) & (inpainted.correction_weights == 0))
        samples = direct.colour.take(uncertain, axis=0)
        residuals = samples - colours.take(uncertain, axis=0)
        agreement = smoothstep(np.sqrt(np.einsum("nc,nc->n", residuals, residuals)), *_COLOUR_AGREEMENT_EDGES)
        accepted = (direct.loose_visibility - direct.visibility)[uncertain] * agreement
        blend_colours(colours, samples, accepted / (1 - direct.visibility[uncertain]).clip(1e-3), uncertain)
        visibility = np.minimum(photos.front.visibility, weights)
        visibility[uncertain] = np.minimum(visibility[uncertain] + accepted, photos.front.loose_visibility[uncertain])
        return cls(colours, weights, visibility * (1 - inpainted.correction_weights))

    def replace_texels(self, indices: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> None:
        """Blend the texels `indices` [M] to invented `colours` [M, 3] by `weights` [M], in place."""
        blend_colours(self.colour, colours, weights, indices)
        self.photo_weights[indices] *= 1 - weights
        self.front_visibility[indices] *= 1 - weights
