"""Renders the estimator's training samples: the passes of a synthetic photo, and their ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.body.skeleton import BODY_JOINT_COUNT
from toolkit.datasets.character import Character
from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.environment import sample_camera, sample_lighting
from toolkit.datasets.people.person import Fabric, LabelledMesh, Person
from toolkit.datasets.people.photo import RenderPasses, render_passes
from toolkit.datasets.people.population import Population
from toolkit.datasets.people.scene import PosedScene
from toolkit.datasets.rendering import GAMMA, rasterise_character
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess.estimator import FRAME_FILL, FRAME_SIZE
from toolkit.pipeline.preprocess.observation import Layer

_MAX_SKIN_RED_FRACTION = 0.6
_LOG_SHADING_RANGE = (-1.3, 0.8)
_LABEL_DILATION = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Sample[Array]:
    """Normals have x right, y down and z away from the camera.

    Images are [C, H, W] and maps are [C, H / 2, W / 2]. In a batch of tensors every field has a leading axis.
    """

    foreground: Array  # uint8 [4]: premultiplied sRGB and coverage, of the person and their props
    background: Array  # uint8 [3]
    shadow: Array  # uint8 [1]
    matte: Array  # uint8 [1]: the person, also behind their seat, and what they carry
    surface: Array  # float16 [6]: normal, and log shading in RGB
    labels: Array  # int16 [2]: a bit for each possible layer, and the limb, which is 0 off the person
    joint_pixels: Array  # float32 [22, 2]
    is_photographic: Array  # whether the textures have shading baked in


def render_sample(population: Population, person: Person, rng: RandomSampler) -> Sample[np.ndarray]:
    """Render `person` in a new pose, colouring, light and background."""
    scene = PosedScene.sample_from_person(person, population.recorded_poses, rng)
    worn = Character(scene.character.parts[: scene.worn_count])
    is_active = scene.activity not in ("stand", "recorded")
    camera = sample_camera(worn.positions[::5], rng, active=is_active, size=FRAME_SIZE, fill=FRAME_FILL)
    appearance = Appearance(person, population.textures, rng)
    passes = render_passes(scene, appearance, camera, sample_lighting(camera, rng), population.textures, rng)

    surface, labels = _compute_maps(scene, passes)
    images = passes.foreground, passes.background, passes.shadow, _compute_matte(scene, passes, worn, camera)
    joint_pixels = camera.project(scene.character.frames[:BODY_JOINT_COUNT, :3, 3])[0].astype(np.float32)
    is_photographic = np.array(person.pieces[0].fabric is Fabric.PHOTOGRAPHIC)
    planes = [
        *(np.atleast_3d(cv2.convertScaleAbs(image, alpha=255)) for image in images),
        surface.astype(np.float16),
        labels,
    ]
    return Sample(*[np.moveaxis(plane, 2, 0) for plane in planes] + [joint_pixels, is_photographic])


def _compute_matte(scene: PosedScene, passes: RenderPasses, worn: Character, camera: Camera) -> np.ndarray:
    coverage = passes.foreground[..., 3]
    if not scene.seat_count:
        return coverage
    is_seat = np.arange(len(passes.albedo)) >= passes.visible.spans[-scene.seat_count].start
    size = coverage.shape[::-1]
    seat = cv2.resize(passes.visible.scatter_to_image(is_seat.astype(np.float32)), size, interpolation=cv2.INTER_AREA)
    unseated = rasterise_character(worn, camera)
    return (coverage - seat * (1 - unseated.scatter_to_image(np.ones(len(unseated.pixel), np.float32)))).clip(0)


def _compute_maps(scene: PosedScene, passes: RenderPasses) -> tuple[np.ndarray, np.ndarray]:
    """Return `Sample.surface` [h, w, 6] and `Sample.labels` [h, w, 2]."""
    visible = passes.visible
    # The maps' pixel centres are every third pixel of the supersampled image.
    numbers = visible.scatter_to_image(np.arange(1, len(visible.pixel) + 1, dtype=np.float32))[1::3, 1::3]
    covered = numbers > 0
    # Labels extend a little beyond the outline, so that a matte that is slightly too wide has no rim of OBJECT.
    numbers = np.where(covered, numbers, cv2.dilate(numbers, _LABEL_DILATION)).astype(int)
    index = numbers[numbers > 0] - 1
    piece_index = np.searchsorted([span.stop for span in visible.spans], index, side="right")
    layer_bits = np.array([_encode_layers(piece) for piece in scene.pieces], np.int16)
    bits = layer_bits[piece_index]
    albedo = passes.albedo[index]
    # The colour of a photographic texture can rule skin out, except on the head and the hands.
    may_be_cloth = np.array([p.fabric is Fabric.PHOTOGRAPHIC and p.layer is not Layer.SKIN for p in scene.pieces])
    bits[may_be_cloth[piece_index] & ~_is_skin_coloured(albedo)] &= ~(1 << Layer.SKIN)

    labels = np.zeros((*covered.shape, 2), np.int16)
    labels[..., 0] = 1 << Layer.OBJECT
    labels[numbers > 0, 0] = bits
    labels[numbers > 0, 1] = scene.compute_limbs(visible)[index]
    on_person = labels[numbers > 0, 1] > 0
    # Shading is a gain on sRGB values. Where the photo is clipped, only the gain that shows in it counts.
    max_gain = 1 / albedo.max(axis=1, keepdims=True).clip(0.01)
    log_shading = np.log(np.minimum(passes.irradiance[index].clip(1e-3) ** (1 / GAMMA), max_gain))
    log_shading = (log_shading - log_shading[on_person].mean(axis=0)).clip(*_LOG_SHADING_RANGE)
    surface = np.zeros((*covered.shape, 6), np.float32)
    normals = passes.normals[index] @ visible.camera.world_to_camera[:3, :3].T
    surface[numbers > 0] = np.c_[normals, log_shading]
    return surface * (labels[..., 1:] > 0), labels


def _encode_layers(piece: LabelledMesh) -> int:
    return sum(1 << layer for layer in {piece.layer, *piece.alternatives})


def _is_skin_coloured(albedo: np.ndarray) -> np.ndarray:
    """Return whether each sRGB colour [N, 3] is within the range of human skin, from the darkest to the palest."""
    red, green, blue = (albedo / albedo.sum(axis=1, keepdims=True).clip(1e-3)).T
    return (red > green + 0.02) & (green > blue - 0.02) & (red < _MAX_SKIN_RED_FRACTION)
