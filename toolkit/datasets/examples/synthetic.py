"""Synthetic people as subjects."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from toolkit.datasets.character import Character
from toolkit.datasets.examples.subject import MeshSubject
from toolkit.datasets.people import environment
from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.photo import render_passes
from toolkit.datasets.people.population import Population
from toolkit.datasets.people.scene import PosedScene
from toolkit.datasets.rendering import Lighting, VisibleSurface, shade_surface
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess.observation import Material

_SOURCE_WEIGHTS = {"rocketbox": 7.5, "anny": 1.7, "valid": 0.8}  # only Rocketbox has photographed cloth and hair
_PHOTO_SCALE = 2  # of the synthetic camera's 384 x 512 pixels
_STANDING_FRACTION = 0.75  # in addition to the pose sampler's own, since most users' subjects stand
_EVEN_LIGHT_FRACTION = 0.5
_MIN_FRONTAL_COSINE = 0.8  # between the hips' forward axis and the direction to the camera
_MAX_CAMERA_ATTEMPTS = 50
_EVEN_LIGHT = Lighting((), (1.0, 1.0, 1.0), occlusion=0.5, gloss=0, halos=False)


def create_synthetic_subject(data: Path, index: int, *, held_out: bool, seed: int) -> MeshSubject:
    """Return a subject that depends only on the arguments. `data` is `Population`'s data directory."""
    population = _load_population(data, held_out)
    rng = RandomSampler(seed, 3, held_out, index)
    person = population.sample_person(rng, _SOURCE_WEIGHTS)
    activity = "stand" if rng.sample_bernoulli(_STANDING_FRACTION) else None
    scene = PosedScene.sample_from_person(person, population.recorded_poses, rng, activity)
    camera = sample_frontal_camera(scene.character, rng).scale_image(_PHOTO_SCALE)
    appearance = Appearance(person, population.textures, rng)
    lighting = _EVEN_LIGHT if rng.sample_bernoulli(_EVEN_LIGHT_FRACTION) else environment.sample_lighting(camera, rng)
    jpeg = render_passes(scene, appearance, camera, lighting, population.textures, rng).encode_jpeg(rng)

    def shade_evenly(visible: VisibleSurface) -> np.ndarray:
        """A build removes the photo's light, so the ground truth has none of it."""
        return shade_surface(visible, *scene.evaluate_materials(visible, appearance), _EVEN_LIGHT)

    hair_parts = tuple(index for index, piece in enumerate(scene.pieces) if piece.material is Material.HAIR)
    character = replace(scene.character, parts=scene.character.parts[: scene.worn_count])
    return MeshSubject(jpeg, character, camera, shade_evenly, hair_parts)


def sample_frontal_camera(character: Character, rng: RandomSampler) -> Camera:
    forward = np.array([0, 0, 1]) if character.joint_to_world is None else character.frames[0, :3, 2]
    for _ in range(_MAX_CAMERA_ATTEMPTS):
        camera = environment.sample_camera(character.positions[::7], rng, active=False)
        if -camera.world_to_camera[2, :3] @ forward > _MIN_FRONTAL_COSINE:
            break
    return camera


@cache
def _load_population(data: Path, held_out: bool) -> Population:
    return Population(data, held_out=held_out)
