"""Renders characters, unlit or under lights that cast shadows."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.datasets.character import Character
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes, rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep

GAMMA = 2.2
_SKY_GRADIENT = 0.15  # how much more ambient light falls on upward normals
_LIGHT_WRAP = 0.15  # how far diffuse light reaches past the terminator, as a cosine
_SPECULAR_EXPONENT = 14
_OCCLUSION_RADIUS_METRES = 0.07
_LIGHT_DISTANCE = 20.0  # in units of the character's extent
_SHADOW_MAP_SIZE = 256
_SHADOW_BIAS_METRES = 0.012
_SHADOW_FADE_METRES = 0.04
_SHADOW_TAPS = np.array([(0.3, 0.1), (-0.2, 0.6), (-0.7, -0.2), (0.2, -0.8), (0.9, 0.4)], np.float32)


@dataclass(frozen=True)
class DirectionalLight:
    direction: tuple[float, float, float]  # towards the light, in the world
    colour: tuple[float, float, float]  # linear
    shadow_softness_metres: float | None = None  # None casts no shadow


@dataclass(frozen=True)
class Lighting:
    lights: tuple[DirectionalLight, ...]
    ambient: tuple[float, float, float]  # linear
    occlusion: float = 0.6  # how much creases darken, 0..1
    gloss: float = 0.02
    halos: bool = True  # whether a limb well in front of the body darkens it too, which depends on the view


@dataclass(frozen=True)
class VisibleSurface:
    """The surface points that a camera sees, one per covered pixel, ordered by part."""

    character: Character
    camera: Camera
    pixel: np.ndarray  # [N], into the flattened image
    triangle: np.ndarray  # [N], into the character's triangles
    barycentric: np.ndarray  # [N, 3]
    depth: np.ndarray  # [N]
    spans: tuple[slice, ...]  # each part's points

    def interpolate_vertices(self, vertex_values: np.ndarray) -> np.ndarray:
        """Values [V, C] over the character's vertices, at the points: [N, C]."""
        return interpolate_attributes(self.character.triangles, vertex_values, self.triangle, self.barycentric)

    def scatter_to_image(self, values: np.ndarray) -> np.ndarray:
        """The points' values [N, ...] in an image [H, W, ...] of zeros."""
        flat = np.zeros((self.camera.height * self.camera.width, *values.shape[1:]), values.dtype)
        flat[self.pixel] = values
        return flat.reshape(self.camera.height, self.camera.width, *values.shape[1:])

    @cached_property
    def uvs(self) -> np.ndarray:
        return self.interpolate_vertices(np.concatenate([part.uvs for part in self.character.parts]))

    def get_normals(self) -> np.ndarray:
        return normalise_vectors(
            self.interpolate_vertices(np.concatenate([part.normals for part in self.character.parts]))
        )

    def orient_normals(self, normals: np.ndarray) -> np.ndarray:
        """Flip the `normals` [N, 3] where the camera sees the inside of cloth."""
        away = normals @ self.camera.world_to_camera[2, :3].astype(np.float32)
        return normals * np.where(away > 0.3, np.float32(-1), np.float32(1))[:, None]

    def sample_albedo(self) -> np.ndarray:
        """sRGB [N, 3], 0..1."""
        colours = [
            sample_texture(part.texture, self.uvs[span])
            for part, span in zip(self.character.parts, self.spans, strict=True)
        ]
        return np.concatenate(colours) * np.float32(1 / 255)


def render_character(
    character: Character, camera: Camera, *, lighting: Lighting | None = None, supersample: int = 2
) -> np.ndarray:
    """Float32 [H, W, 4]: sRGB premultiplied by coverage, and coverage. Unlit unless given lighting."""
    visible = rasterise_character(character, camera.scale_image(supersample))
    colours = visible.sample_albedo()
    if lighting is not None:
        colours = shade_surface(visible, colours, visible.orient_normals(visible.get_normals()), lighting)
    rgba = visible.scatter_to_image(np.c_[colours, np.ones(len(colours), np.float32)])
    return cv2.resize(rgba, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def rasterise_character(character: Character, camera: Camera) -> VisibleSurface:
    fragments = rasterise_mesh(character.positions, character.triangles, camera)
    pixel = np.flatnonzero(fragments.covered)
    part_indices = np.arange(len(character.parts), dtype=np.uint16).repeat([len(p.triangles) for p in character.parts])
    parts = part_indices[fragments.triangle.take(pixel)]
    pixel = pixel[np.argsort(parts, kind="stable")]
    ends = np.cumsum(np.bincount(parts, minlength=len(character.parts)))
    spans = tuple(map(slice, [0, *ends[:-1]], ends))
    barycentric = fragments.barycentric.reshape(-1, 3).take(pixel, axis=0)
    return VisibleSurface(
        character, camera, pixel, fragments.triangle.take(pixel), barycentric, fragments.depth.take(pixel), spans
    )


def sample_texture(texture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """Filter a repeating `texture` [H, W, ...] bilinearly at `uvs` [N, 2]."""
    return sample_linear(texture, uvs * np.array(texture.shape[1::-1], np.float32), wrap=True)


def shade_surface(visible: VisibleSurface, albedo: np.ndarray, normals: np.ndarray, lighting: Lighting) -> np.ndarray:
    """Return the lit sRGB colour [N, 3] of the points, from their sRGB `albedo` [N, 3] and unit `normals` [N, 3]."""
    return apply_illumination(albedo, *compute_illumination(visible, normals, lighting)) if len(albedo) else albedo


def apply_illumination(albedo: np.ndarray, irradiance: np.ndarray, specular: np.ndarray) -> np.ndarray:
    """Return the sRGB colour [N, 3] of sRGB `albedo` [N, 3] under `compute_illumination`'s result."""
    return cv2.pow((cv2.pow(albedo.clip(1e-3), GAMMA) * irradiance + specular[:, None]).clip(1e-6, 1), 1 / GAMMA)


def compute_illumination(
    visible: VisibleSurface, normals: np.ndarray, lighting: Lighting
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points' linear irradiance [N, 3] and specular radiance [N], from their unit `normals` [N, 3]."""
    to_eye = -visible.camera.world_to_camera[2, :3].astype(np.float32)
    accessibility = 1 - np.float32(lighting.occlusion) * _estimate_occlusion(visible, lighting.halos)
    intensities = [accessibility * (1 - _SKY_GRADIENT + _SKY_GRADIENT * normals[:, 1])]
    specular = np.zeros_like(accessibility)
    for light in lighting.lights:
        direction = normalise_vectors(np.array(light.direction, np.float32))
        intensity = ((normals @ direction + _LIGHT_WRAP) / (1 + _LIGHT_WRAP)).clip(0) * (0.5 + 0.5 * accessibility)
        if light.shadow_softness_metres is not None:
            intensity *= _compute_light_visibility(visible, normals, direction, light.shadow_softness_metres)
        intensities.append(intensity)
        half_vector = normalise_vectors(direction + to_eye)
        specular += intensity * np.exp(_SPECULAR_EXPONENT * (normals @ half_vector - 1)) * max(light.colour)
    colours = np.array([lighting.ambient, *(light.colour for light in lighting.lights)], np.float32)
    return np.stack(intensities, axis=1) @ colours, np.float32(lighting.gloss) * specular


def _estimate_occlusion(visible: VisibleSurface, halos: bool) -> np.ndarray:
    """Return screen-space ambient occlusion [N] in 0..1: how far each point lies behind its neighbours."""
    mean_depth = float(visible.depth.mean())
    depth = visible.depth - np.float32(mean_depth)
    depth_image = visible.scatter_to_image(depth)
    mask = visible.scatter_to_image(np.ones_like(depth))
    size = int(_OCCLUSION_RADIUS_METRES * visible.camera.focal_px / mean_depth) | 1
    total, count = (cv2.blur(cv2.blur(x, (size, size)), (size, size)).take(visible.pixel) for x in (depth_image, mask))
    occlusion = np.tanh((depth - total / count).clip(0) * 18)
    if halos:
        return occlusion
    nearest = cv2.erode(depth_image + 9 * (1 - mask), np.ones((2 * size - 1, 2 * size - 1), np.uint8))
    return occlusion * smoothstep(depth - nearest.take(visible.pixel), 0.12, 0.07)


def _compute_light_visibility(
    visible: VisibleSurface, normals: np.ndarray, direction: np.ndarray, softness_metres: float
) -> np.ndarray:
    """Return the fraction [N] of a distant light that reaches each point, by percentage-closer filtering."""
    positions = visible.character.positions
    low, high = positions.min(axis=0), positions.max(axis=0)
    centre = (low + high) / 2
    extent = float(np.linalg.norm(high - low))
    distance = _LIGHT_DISTANCE * extent
    size = _SHADOW_MAP_SIZE
    camera = Camera.from_look_at(
        centre + direction * distance, centre, focal_px=size * _LIGHT_DISTANCE, width=size, height=size
    )
    shadow_map = rasterise_mesh(positions, visible.character.triangles, camera).depth - np.float32(distance)
    shadow_map = cv2.GaussianBlur(shadow_map.clip(max=extent / 2), (0, 0), 0.5)
    pixels, depths = camera.project(visible.interpolate_vertices(positions) + _SHADOW_BIAS_METRES * normals)
    uvs = (pixels / size).astype(np.float32)
    depths = (depths - distance - softness_metres).astype(np.float32)
    clearances = (sample_texture(shadow_map, uvs + tap * softness_metres / extent) - depths for tap in _SHADOW_TAPS)
    return np.mean([(1 + clearance / _SHADOW_FADE_METRES).clip(0, 1) for clearance in clearances], axis=0)
