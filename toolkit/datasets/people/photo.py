"""Renders a synthetic person as a photo."""

from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.environment import cast_shadows, sample_background, simulate_sensor
from toolkit.datasets.people.person import Fabric
from toolkit.datasets.people.scene import PosedScene
from toolkit.datasets.people.textures import TextureLibrary
from toolkit.datasets.rendering import (
    Lighting,
    VisibleSurface,
    apply_illumination,
    compute_illumination,
    rasterise_character,
)
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera

SUPERSAMPLING = 1.5


@dataclass(frozen=True)
class RenderPasses:
    """A photo before compositing. The images are float32 at the camera's size; the points are supersampled."""

    foreground: np.ndarray  # [H, W, 4], sRGB premultiplied by coverage, and coverage
    background: np.ndarray  # [H, W, 3]
    shadow: np.ndarray  # [H, W], the fraction of the background's light that remains
    visible: VisibleSurface
    albedo: np.ndarray  # [N, 3], sRGB
    normals: np.ndarray  # [N, 3], in the world
    irradiance: np.ndarray  # [N, 3], linear

    def encode_jpeg(self, rng: RandomSampler) -> bytes:
        transmitted = (1 - self.foreground[..., 3]) * self.shadow
        return simulate_sensor(self.foreground[..., :3] + self.background * transmitted[..., None], rng)


def render_passes(
    scene: PosedScene,
    appearance: Appearance,
    camera: Camera,
    lighting: Lighting,
    textures: TextureLibrary,
    rng: RandomSampler,
) -> RenderPasses:
    size = camera.width, camera.height
    visible = rasterise_character(scene.character, camera.scale_image(SUPERSAMPLING))
    albedo, normals = scene.evaluate_materials(visible, appearance)
    normals = visible.orient_normals(normals)
    irradiance, specular = compute_illumination(visible, normals, lighting)
    colours = apply_illumination(albedo, irradiance, specular)
    rgba = visible.scatter_to_image(np.c_[colours, np.ones(len(colours), np.float32)])
    floor_row = int(camera.project(scene.character.frames[0, :3, 3] * (1, 0, 1))[0][1])
    return RenderPasses(
        cv2.resize(rgba, size, interpolation=cv2.INTER_AREA),
        sample_background(size, floor_row, appearance.colours[Fabric.SHIRT], textures, rng),
        cast_shadows(scene.character.positions[::5], camera, lighting, rng),
        visible,
        albedo,
        normals,
        irradiance,
    )
