"""Writes the training set of the parser and the depth corrector: photos, their labels and MediaPipe's outputs."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from safeio import write_atomically
from toolkit.body.skeleton import PARENTS
from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.environment import sample_camera, sample_lighting
from toolkit.datasets.people.person import Fabric, Person
from toolkit.datasets.people.photo import render_passes
from toolkit.datasets.people.population import Population
from toolkit.datasets.people.scene import PosedScene
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.pose import detect_pose

_PHOTOS_PER_PERSON = 6


def write_samples(
    data_directory: Path, output_directory: Path, count: int, *, held_out: bool = False, seed: int = 0
) -> None:
    """Write NNNNNN.jpg and NNNNNN.npz up to `count`, keeping those that exist. Each depends only on its number."""
    population = Population(data_directory, held_out=held_out)
    for first in range(0, count, _PHOTOS_PER_PERSON):
        paths = {
            number: output_directory / f"{number:06}.npz"
            for number in range(first, min(first + _PHOTOS_PER_PERSON, count))
        }
        if all(path.exists() for path in paths.values()):
            continue
        rng = RandomSampler(seed, held_out, first)
        person = population.sample_person(rng)
        while person.pieces[0].fabric is Fabric.PHOTOGRAPHIC:  # it has no material labels
            person = population.sample_person(rng)
        for number, path in paths.items():
            rng = RandomSampler(seed, held_out, number, 1)
            while not path.exists():
                _try_writing_sample(population, person, rng, path)


def _try_writing_sample(population: Population, person: Person, rng: RandomSampler, path: Path) -> None:
    """Write nothing if the pose detector finds nobody in the photo."""
    scene = PosedScene.sample_from_person(person, population.recorded_poses, rng)
    camera = sample_camera(
        scene.character.positions[::7], rng, active=scene.activity != "stand", fill=rng.uniform(0.75, 0.95)
    )
    appearance = Appearance(person, population.textures, rng)
    passes = render_passes(scene, appearance, camera, sample_lighting(camera, rng), population.textures, rng)
    jpeg = passes.encode_jpeg(rng)
    if not (detection := detect_pose(np.asarray(Image.open(io.BytesIO(jpeg))))):
        return
    landmarks, coarse_matte = detection
    matte = passes.foreground[..., 3]
    materials = np.repeat(
        [piece.material for piece in scene.pieces], [span.stop - span.start for span in passes.visible.spans]
    )
    labels = passes.visible.scatter_to_image(np.c_[materials, scene.compute_limbs(passes.visible)].astype(np.uint8))
    labels = np.where(labels[..., :1] > 0, labels, cv2.dilate(labels, np.ones((3, 3))))
    labels = cv2.resize(labels, matte.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) * (matte >= 0.5)[..., None]
    rotations = scene.character.frames[:, :3, :3]
    with write_atomically(path) as staged:
        staged.with_suffix(".jpg").write_bytes(jpeg)
        np.savez_compressed(
            staged,
            matte=cv2.convertScaleAbs(matte, alpha=255),
            material=labels[..., 0],
            limb=labels[..., 1],
            joints_camera=(camera.world_to_camera @ scene.character.frames)[:, :3, 3],
            pose=np.r_[rotations[:1], rotations[PARENTS[1:]].mT @ rotations[1:]],
            world_to_camera=camera.world_to_camera,
            focal_px=camera.focal_px,
            stature=person.stature,
            activity=scene.activity,
            anny=person.shape is not None,
            body=landmarks.body,
            visibility=landmarks.visibility,
            body_metres=landmarks.body_metres,
            coarse_matte=cv2.convertScaleAbs(coarse_matte, alpha=255),
        )
