"""Bakes the atlas from, in order of priority: the photos, the body's mirror image, and inpainting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from exporters.threads import run_concurrently
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry import AvatarGeometry
from toolkit.pipeline.geometry.projection import PhotoProjection
from toolkit.pipeline.geometry.shoes import detect_heels
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation
from toolkit.pipeline.texture.accessories import TexelChannels, paint_accessories
from toolkit.pipeline.texture.candidates import Candidate, encode_candidates
from toolkit.pipeline.texture.compositing import Composite
from toolkit.pipeline.texture.detail import apply_shading, compute_log_brightness, synthesise_detail
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.generic_face import draw_generic_features, has_aligned_face
from toolkit.pipeline.texture.hair_library import DETAIL_RANGE, load_styles
from toolkit.pipeline.texture.head import HeadTexels, inpaint_head
from toolkit.pipeline.texture.inpainting import Inpainter
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.maps import MaterialMaps
from toolkit.pipeline.texture.photo_sampling import PhotoSamples
from toolkit.pipeline.texture.shoes import estimate_sole_colour
from toolkit.pipeline.texture.skin import estimate_skin_colour, load_skins, sample_skin_detail
from toolkit.pipeline.texture.texels import Texels
from toolkit.pipeline.texture.upsampling import add_fine_detail

_MAX_WORKING_SIZE_PX = 1024  # a larger atlas is upsampled from this size, with finer detail from the front photo


@dataclass(frozen=True)
class BakedTexture:
    colour: np.ndarray  # uint8 [H, W, 3], sRGB
    visibility_map: np.ndarray  # uint8 [H, W, 2]: each texel's visibility in the front photo, then in any photo
    candidate_map: np.ndarray  # uint8 [h, w, 3], by `Candidate`
    maps: MaterialMaps


def bake_texture(
    geometry: AvatarGeometry,
    observation: Observation,
    fit: BodyFit,
    *,
    size: int,
    seed: int,
    other_photos: Sequence[tuple[Observation, BodyFit]] = (),
) -> BakedTexture:
    """Colour every texel of an atlas that is `size` pixels square.

    `observation` and `fit` are the front photo's. `other_photos` fill what it does not show, at its exposure.
    `seed` seeds texture synthesis.
    """
    surface = geometry.matched_surface
    joints = fit.bind_to_world[:, :3, 3]
    (texels, partition), projection = run_concurrently(
        partial(_rasterise_atlas, geometry, min(size, _MAX_WORKING_SIZE_PX)),
        partial(PhotoProjection.from_surface, surface, fit, observation),
    )
    layers = np.zeros(len(texels.triangle), np.uint8)
    for region in partition:
        layers[region.indices] = region.layer
    photos = PhotoSamples.from_photos(surface, texels, layers, projection, fit.px_per_metre, other_photos)
    has_face = observation.landmarks.face is not None
    skin_colour = estimate_skin_colour(surface, texels, photos.combined, has_face=has_face)
    has_heels = detect_heels(observation, fit.px_per_metre)
    sole_colour = None if has_heels else estimate_sole_colour(observation, fit.px_per_metre)
    # A photo from the front does not tell tied hair from a short cut, so the clothes decide.
    is_tied = has_heels or any(garment.layer == Layer.SKIRT for garment in geometry.garments)
    materials = geometry.material_weights
    inpainted, head = run_concurrently(
        partial(Inpainter(geometry.surface, joints, photos, skin_colour, sole_colour, seed).inpaint_texture, partition),
        partial(inpaint_head, surface, materials, joints, texels, photos.combined, skin_colour, is_tied=is_tied),
    )
    composite = Composite.from_layers(inpainted, head, photos)
    colours = composite.colour
    is_generic = not has_face and not has_aligned_face(surface, texels.as_byte_image(colours), joints)
    if is_generic:
        _erase_face(composite, surface, texels, head, layers, photos, skin_colour)

    # The library's detail starts where the photo is stretched.
    direct_weights = np.minimum(photos.direct.visibility, composite.photo_weights)
    resolved = composite.photo_weights - photos.grazing * direct_weights
    is_plain = ~inpainted.is_patterned & (layers != Layer.SKIN)
    detail = synthesise_detail(geometry.surface, joints, texels, partition, colours, resolved, is_plain)
    apply_shading(colours, detail.shading)
    layers[head.indices[head.hair_weights > 0.5]] = Layer.HAIR
    alpha = np.ones(len(layers), np.float32)
    alpha[head.indices] = head.alpha
    channels = TexelChannels(colours, alpha, layers, composite.photo_weights)
    paint_accessories(geometry, observation, texels, channels, skin_colour)
    # Hair cards have copied the colour beneath them, and now get the same strands as the scalp.
    strand_weights = head.detail_weights * (1 - resolved[head.indices])
    apply_shading(colours, strand_weights * head.shading, head.indices)
    detail.candidates[Candidate.EXEMPLAR, head.indices] += strand_weights * head.shading
    detail.height[head.indices] += head.detail_weights * head.height

    front_visibility = texels.as_byte_image(composite.front_visibility)
    visibility_map = cv2.merge([front_visibility, np.maximum(front_visibility, texels.as_byte_image(direct_weights))])

    def build_colour_map() -> np.ndarray:
        image = texels.as_byte_image(colours)
        if is_generic:
            draw_generic_features(surface, image, skin_colour, materials.hair_colour)
        if size > len(image):
            image = cv2.resize(image, (size, size))
            add_fine_detail(image, observation.colour, texels.as_image(photos.front_pixels), front_visibility)
            _add_fine_strands(image, texels, head, strand_weights)
        return image

    colour_map, candidate_map, maps = run_concurrently(
        build_colour_map,
        partial(encode_candidates, texels, detail.candidates),
        partial(
            MaterialMaps.from_texels, geometry.surface, texels, size, layers=layers, alpha=alpha, height=detail.height
        ),
    )
    return BakedTexture(colour_map, cv2.resize(visibility_map, (size, size)), candidate_map, maps)


def load_libraries() -> None:
    """Fill the caches of the hair and skin libraries, which otherwise load on first use."""
    load_styles()
    load_skins()


def _rasterise_atlas(geometry: AvatarGeometry, size: int) -> tuple[Texels, list[GarmentTexels]]:
    texels = Texels.from_surface(geometry.matched_surface, size)
    return texels, GarmentTexels.from_garments(geometry.matched_surface, geometry.garments, texels)


def _erase_face(
    composite: Composite,
    surface: Surface,
    texels: Texels,
    head: HeadTexels,
    layers: np.ndarray,
    photos: PhotoSamples,
    skin_colour: np.ndarray,
) -> None:
    """Replace what the photo shows on the head with plain skin and hair, except for its own hair and headwear."""
    weights = texels.interpolate_scalar(surface.head_weights, head.indices) * (layers[head.indices] == Layer.SKIN)
    weights *= 1 - head.hair_weights * (photos.combined.layer[head.indices] == Layer.HAIR)
    colours = skin_colour * sample_skin_detail(surface, texels.select_texels(head.indices), skin_colour)
    blend_colours(colours, head.colour, head.hair_weights)
    composite.replace_texels(head.indices, colours, weights)


def _add_fine_strands(atlas: np.ndarray, texels: Texels, head: HeadTexels, weights: np.ndarray) -> None:
    pixels = np.zeros((len(texels.triangle), 2), np.float32)
    pixels[head.indices] = head.style_pixels
    gains = np.zeros(len(pixels), np.float32)
    brightness = np.exp(compute_log_brightness(head.colour))
    gains[head.indices] = 2 * DETAIL_RANGE * head.contrast * brightness * weights
    strands = cv2.cvtColor(head.style.chart[..., 0], cv2.COLOR_GRAY2RGB)
    add_fine_detail(atlas, strands, texels.as_image(pixels), texels.as_byte_image(gains))
