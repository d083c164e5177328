"""The coarse avatar: the output of the geometry and texture stages, and the input and output of diffusion."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from exporters.asset import Splats
from exporters.threads import run_concurrently
from toolkit.geometry.image import sample_nearest
from toolkit.options import BuildOptions
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry import AvatarGeometry
from toolkit.pipeline.geometry.clothing import MaterialWeights
from toolkit.pipeline.geometry.garment import Garment
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Observation
from toolkit.pipeline.texture.baking import BakedTexture, bake_texture
from toolkit.pipeline.texture.maps import MaterialMaps
from toolkit.pipeline.texture.splat_sampling import SplatLayout, SurfacePoints
from toolkit.pipeline.texture.splat_stretch import get_reference_poses

_SHARP_FACE_PX_PER_METRE = 1000  # of the working image, as with a close-up


@dataclass(frozen=True)
class CoarseAvatar:
    """A textured surface and its splats in two shapes, both in the A-pose on the fit's skeleton."""

    surface: Surface  # relaxed, for every pose but the photo's
    splats: Splats
    matched_surface: Surface  # matches the photo's silhouette once posed
    matched_splats: Splats  # the same splats, on `matched_surface`
    splat_points: SurfacePoints
    texture: np.ndarray  # uint8 [H, W, 3], sRGB
    visibility_map: np.ndarray  # uint8 [H, W, 2]: each texel's visibility in the front photo, then in any photo
    candidate_map: np.ndarray  # uint8 [h, w, 3], by `Candidate`
    splat_visibility: np.ndarray  # [N], in 0..1, in the front photo
    material_weights: MaterialWeights
    garments: tuple[Garment, ...]
    maps: MaterialMaps

    @classmethod
    def from_texture(cls, geometry: AvatarGeometry, baked: BakedTexture, layout: SplatLayout) -> Self:
        """Colour the splats of `layout`, which has the shapes of both surfaces."""
        layout = layout.apply_texture(baked.colour, baked.maps.alpha_map)
        splats, matched_splats = layout.splat_sets
        visibility = sample_nearest(baked.visibility_map, layout.points.uvs * len(baked.visibility_map))[:, 0]
        return cls(
            **vars(geometry),
            splats=splats,
            matched_splats=matched_splats,
            splat_points=layout.points,
            splat_visibility=visibility / np.float32(255),
            texture=baked.colour,
            visibility_map=baked.visibility_map,
            candidate_map=baked.candidate_map,
            maps=baked.maps,
        )

    def replace_splats(self, layout: SplatLayout) -> Self:
        """Return a copy with the splats of `layout`. Call it after replacing the surfaces or the texture."""
        geometry = AvatarGeometry(**{field.name: getattr(self, field.name) for field in fields(AvatarGeometry)})
        baked = BakedTexture(self.texture, self.visibility_map, self.candidate_map, self.maps)
        return self.from_texture(geometry, baked, layout)


def texture_avatar(
    geometry: AvatarGeometry,
    observation: Observation,
    fit: BodyFit,
    *,
    splat_count: int,
    seed: int,
    texture_size: int = BuildOptions.texture_size,
    other_photos: Sequence[tuple[Observation, BodyFit]] = (),
) -> CoarseAvatar:
    """Bake the photos onto `geometry`, inpaint the occluded texels, and sample splats from the result.

    Args:
        splat_count: Upper bound on the number of splats.
        seed: Seeds texture synthesis.
        texture_size: The atlas's width and height, in pixels.
        other_photos: Photos from the sides or from behind, each with its fit. They contribute colour only.
    """
    baked, layout = run_concurrently(
        partial(bake_texture, geometry, observation, fit, size=texture_size, seed=seed, other_photos=other_photos),
        partial(create_splat_layout, geometry.surface, geometry.matched_surface, fit, splat_count),
    )
    return CoarseAvatar.from_texture(geometry, baked, layout)


def create_splat_layout(surface: Surface, matched_surface: Surface, fit: BodyFit, splat_count: int) -> SplatLayout:
    shapes = [(surface, get_reference_poses(fit.bind_to_world)), (matched_surface, [fit.bind_to_posed])]
    return SplatLayout.from_shapes(shapes, splat_count, is_face_sharp=fit.px_per_metre > _SHARP_FACE_PX_PER_METRE)
