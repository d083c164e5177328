"""The draft and its unclothed body in one pose, in orbit space, and the maps that are rendered from them."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from exporters.asset import Skin, Splats
from exporters.meshes import compute_vertex_normals
from exporters.skinning import compute_skinning_matrices, transform_points, transform_splats
from toolkit.body.model import load_body
from toolkit.body.skeleton import BODY_JOINT_COUNT, JOINT_INDEX, JOINT_NAMES
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes, rasterise_mesh
from toolkit.pipeline.diffusion.orbit import Orbit
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Observation
from toolkit.pipeline.texture import CoarseAvatar
from toolkit.pipeline.texture.candidates import ZERO_LEVEL

# Channels of a condition map. Weights and example files depend on them.
COLOUR = slice(0, 3)  # over white
ALPHA = 3
VISIBILITY = 4  # in any photo
NORMAL = slice(5, 8)  # in camera axes
GARMENT_OFFSET = 8  # distance from the body
PROJECTED_PHOTO = slice(9, 12)  # the photo's pixel on the same ray
CANDIDATES = slice(12, 15)  # the draft's candidate map
REST_POSITION = slice(15, 18)  # in the A-pose
MATERIAL = slice(18, 23)  # cloth, top, hair, shoes, hanging submesh
CONDITION_MAP_CHANNELS = 23
SUPERSAMPLING = 2
_BACKGROUND_LEVELS = np.zeros((CONDITION_MAP_CHANNELS, 1), np.uint8)
_BACKGROUND_LEVELS[COLOUR] = 255
_BACKGROUND_LEVELS[NORMAL] = _BACKGROUND_LEVELS[CANDIDATES] = ZERO_LEVEL
_REST_BOX_CORNER = (0, 0, -0.3)  # metres
_REST_BOX_SIZE = (0.7, 1.8, 0.7)
_HALF_GARMENT_OFFSET = 0.03  # metres; this offset is encoded as 0.5
_SOURCE_IMAGE_SIZE = 512  # pixels; the texture and the photo are downsampled to this
# Finger joints belong to the hand's bone.
_BONE_INDICES = [
    index if index < BODY_JOINT_COUNT else JOINT_INDEX[name.partition("Hand")[0] + "Hand"]
    for name, index in JOINT_INDEX.items()
]


@dataclass(frozen=True)
class Scene:
    draft: CoarseAvatar
    fit: BodyFit
    observation: Observation
    target_frames: np.ndarray | None = None  # [52, 4, 4] to repose to; None for the photo's pose

    @property
    def is_reposed(self) -> bool:
        return self.target_frames is not None

    @property
    def surface(self) -> Surface:
        return self.draft.surface if self.is_reposed else self.draft.matched_surface

    @cached_property
    def bind_to_posed(self) -> np.ndarray:
        frames = self.fit.joint_to_world if self.target_frames is None else self.target_frames
        return frames @ np.linalg.inv(self.fit.bind_to_world)

    @cached_property
    def orbit(self) -> Orbit:
        points = skin_points(self.surface.vertices, self.surface.skin, self.bind_to_posed)
        eye = None if self.is_reposed else self.fit.camera.position
        return Orbit.from_points(points, self.bind_to_posed @ self.fit.bind_to_world, eye)

    @property
    def bind_to_orbit(self) -> np.ndarray:
        return self.orbit.world_to_orbit @ self.bind_to_posed

    @cached_property
    def vertices(self) -> np.ndarray:
        return skin_points(self.surface.vertices, self.surface.skin, self.bind_to_orbit)

    @cached_property
    def normals(self) -> np.ndarray:
        return compute_vertex_normals(self.vertices, self.surface.triangles)

    @cached_property
    def splats(self) -> Splats:
        splats = self.draft.splats if self.is_reposed else self.draft.matched_splats
        assert splats.skin is not None
        return transform_splats(compute_skinning_matrices(splats.skin, self.bind_to_orbit), splats)

    @cached_property
    def splat_normals(self) -> np.ndarray:
        """[N, 3], interpolated and therefore slightly shorter than unit length."""
        points = self.draft.splat_points
        return interpolate_attributes(self.surface.triangles, self.normals, points.triangle, points.barycentric)

    def render_pose_map(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Return the body's bone labels, uint8 [H, W] with 0 for the background, and its depths [H, W]."""
        fragments = rasterise_mesh(self._body_vertices, load_body().triangles, camera)
        return _get_triangle_labels()[fragments.triangle], fragments.depth

    def render_condition_map(self, camera: Camera, body_depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return uint8 [H, W, CONDITION_MAP_CHANNELS], and depths [H, W] relative to the origin, 0 off the draft."""
        surface = self.surface
        fragments = rasterise_mesh(self.vertices, surface.triangles, camera.scale_image(SUPERSAMPLING))
        pixels, samples = _find_covered_pixels(fragments.covered)
        points = fragments.triangle.take(samples), fragments.barycentric.reshape(-1, 3).take(samples, axis=0)
        photo, photo_pixels = self._photo
        texels = interpolate_attributes(surface.uv_triangles, surface.uvs, *points) * _SOURCE_IMAGE_SIZE
        is_covered = (points[0] >= 0).astype(np.float32).reshape(SUPERSAMPLING**2, -1)

        def average_samples(values: np.ndarray) -> np.ndarray:
            """Return [C, P], premultiplied by alpha, from `values` [S, C]."""
            return np.einsum("sp,spc->cp", is_covered / SUPERSAMPLING**2, values.reshape(*is_covered.shape, -1))

        def interpolate_values(values: np.ndarray) -> np.ndarray:
            return interpolate_attributes(surface.triangles, values, *points)

        alpha = is_covered.mean(axis=0)
        camera_depths = self.vertices @ camera.world_to_camera[2:3, :3].T
        depth = average_samples(interpolate_values(camera_depths))[0] / alpha
        garment_offset = (body_depth.take(pixels) - camera.world_to_camera[2, 3] - depth).clip(0, 1) / self.orbit.scale
        texture = average_samples(sample_linear(self._texture, texels))
        channels = np.empty((CONDITION_MAP_CHANNELS, len(pixels)), np.float32)
        channels[COLOUR] = texture[:3] - alpha
        channels[ALPHA] = alpha
        channels[VISIBILITY] = texture[3]
        channels[NORMAL] = camera.world_to_camera[:3, :3] @ average_samples(interpolate_values(self.normals)) / 2
        channels[GARMENT_OFFSET] = alpha * garment_offset / (garment_offset + _HALF_GARMENT_OFFSET)
        channels[PROJECTED_PHOTO] = average_samples(sample_linear(photo, interpolate_values(photo_pixels)))
        channels[CANDIDATES] = average_samples(sample_linear(self._candidates, texels))
        channels[REST_POSITION.start :] = average_samples(interpolate_values(self._vertex_features))
        image = np.repeat(_BACKGROUND_LEVELS, body_depth.size, axis=1)
        image[:, pixels] = (255 * channels + (_BACKGROUND_LEVELS + np.float32(0.5))).clip(0, 255).astype(np.uint8)
        depths = np.zeros(body_depth.shape, np.float32)
        depths.put(pixels, depth)
        return np.moveaxis(image.reshape(-1, *depths.shape), 0, 2), depths

    @cached_property
    def colour_texture(self) -> np.ndarray:
        """The draft's texture, downsampled."""
        return cv2.resize(self.draft.texture, (_SOURCE_IMAGE_SIZE,) * 2, interpolation=cv2.INTER_AREA)

    @cached_property
    def inverted_cutout(self) -> np.ndarray:
        """uint8 [H, W, 3]: the negative of the person over white, so that padding with zeros pads with white."""
        return cv2.multiply(255 - self.observation.colour, cv2.merge([self.observation.matte] * 3), dtype=cv2.CV_8U)

    @cached_property
    def _body_vertices(self) -> np.ndarray:
        return skin_points(load_body().compute_vertices(self.fit.shape), load_body().skin, self.bind_to_orbit)

    @cached_property
    def _vertex_features(self) -> np.ndarray:
        """[V, 8] in [0, 1]: the rest position, mirrored to +X and on the mean body shape, and the material weights."""
        surface = self.draft.surface
        weights = self.draft.material_weights
        is_body = surface.submesh_ids == SubmeshId.BODY
        is_hair = surface.submesh_ids == SubmeshId.LONG_HAIR
        positions = surface.vertices.copy()
        positions[is_body] = load_body().vertices
        positions[:, 0] = abs(positions[:, 0])
        cloth, top, hair, shoes = map(
            surface.pad_body_values, (weights.cloth, weights.top, weights.hair, weights.shoes)
        )
        materials = cloth + (~is_body & ~is_hair), top, hair + is_hair, shoes, ~is_body
        return np.column_stack([(positions - _REST_BOX_CORNER) / _REST_BOX_SIZE, *materials]).astype(np.float32)

    @cached_property
    def _texture(self) -> np.ndarray:
        """[H, W, 4] in [0, 1]: colour and visibility."""
        visibility = cv2.resize(self.draft.visibility_map, (_SOURCE_IMAGE_SIZE,) * 2)[..., 1]
        return cv2.merge([self.colour_texture, visibility]) * np.float32(1 / 255)

    @cached_property
    def _candidates(self) -> np.ndarray:
        """[H, W, 3], zero-centred."""
        levels = cv2.resize(self.draft.candidate_map, (_SOURCE_IMAGE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        return np.subtract(levels, ZERO_LEVEL, dtype=np.float32) / 255

    @cached_property
    def _photo(self) -> tuple[np.ndarray, np.ndarray]:
        """The downsampled photo in [0, 1], and each vertex's pixel [V, 2] in it."""
        scale = _SOURCE_IMAGE_SIZE / max(self.observation.matte.shape)
        photo = cv2.resize(self.observation.colour, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pixels = self.fit.camera.project(self.draft.matched_surface.pose_vertices(self.fit))[0]
        return photo * np.float32(1 / 255), pixels * scale


def skin_points(points: np.ndarray, skin: Skin, joint_transforms: np.ndarray) -> np.ndarray:
    return transform_points(compute_skinning_matrices(skin, joint_transforms), points)


def compute_bone_weights(skin: Skin) -> np.ndarray:
    """Return dense skin weights [V, BODY_JOINT_COUNT], with the fingers' added to their hand's."""
    return skin.to_dense(len(JOINT_NAMES)) @ np.eye(BODY_JOINT_COUNT, dtype=np.float32)[_BONE_INDICES]


def _find_covered_pixels(covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices [P] of the pixels with a `covered` sample, and those [S] of all their samples."""
    blocks = np.arange(covered.size).reshape(len(covered) // SUPERSAMPLING, SUPERSAMPLING, -1, SUPERSAMPLING)
    samples = blocks.transpose(1, 3, 0, 2).reshape(SUPERSAMPLING**2, -1)
    pixels = np.flatnonzero(covered.take(samples).any(axis=0))
    return pixels, samples.take(pixels, axis=1).ravel()


@cache
def _get_triangle_labels() -> np.ndarray:
    """Return 1-based bone labels [F + 1]. The last entry is 0, for the background's triangle index of -1."""
    body = load_body()
    return np.append(compute_bone_weights(body.skin)[body.triangles].sum(axis=1).argmax(axis=1) + 1, 0).astype(np.uint8)
