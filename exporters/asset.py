"""An avatar in memory: metres, +Y up, facing +Z, left hand on +X, soles on y = 0."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MAX_SPLATS = 16_000_000
MAX_TRIANGLES = 4_000_000
MAX_JOINTS = 1024
MAX_NODES = 16_384
MAX_TEXTURE_SIDE = 8192
MAX_BLENDSHAPES = 1024
MAX_CLIPS = 256
MAX_KEYS = 4_000_000  # frames times joints, over all clips

type Json = dict[str, Any]

# Warnings name content that a reader or writer omits; errors name invalid data that a reader repairs.
log = logging.getLogger("exporters")


class AssetError(Exception):
    """An asset or its file cannot be read, written or used. The message is one line for the user."""


@dataclass(frozen=True)
class Skin:
    """Four influences per point, by descending weight. Weights sum to 1; unused slots have joint 0 and weight 0."""

    joints: np.ndarray  # uint16 [N, 4]
    weights: np.ndarray  # float32 [N, 4]

    def to_dense(self, joint_count: int) -> np.ndarray:
        """Return the weights as a matrix [N, joint_count]."""
        rows = np.zeros((len(self.joints), joint_count), np.float32)
        for joints, weights in zip(self.joints.T, self.weights.T, strict=True):
            rows[np.arange(len(rows)), joints] += weights
        return rows

    def select_points(self, indices: np.ndarray) -> "Skin":
        """Return the skin of the points at `indices`, which may be a boolean mask."""
        return Skin(self.joints[indices], self.weights[indices])


@dataclass(frozen=True)
class Blendshape:
    """Offsets of some vertices or splats in the bind pose, at weight 1. Mesh and splats use the same names."""

    name: str
    indices: np.ndarray  # int32 [M], ascending; M may be 0
    position_offsets: np.ndarray  # float32 [M, 3], metres
    normal_offsets: np.ndarray | None = None  # float32 [M, 3]; meshes only
    scale_offsets: np.ndarray | None = None  # float32 [M, 3], metres; splats only


@dataclass(frozen=True)
class Splats:
    """3D Gaussians."""

    positions: np.ndarray  # float32 [N, 3]
    rotations_wxyz: np.ndarray  # float32 [N, 4], unit
    scales: np.ndarray  # float32 [N, 3], linear sigma
    opacities: np.ndarray  # float32 [N], 0..1
    colours: np.ndarray  # float32 [N, 3], sRGB, nominally 0..1
    skin: Skin | None = None
    harmonics: np.ndarray | None = None  # float32 [N, 3 | 8 | 15, 3], the SH bands above 0 of other tools' files
    antialiased: bool = False  # trained with the mip-splatting filter
    has_normals: bool = False  # each splat's third axis is its outward normal
    is_quantised: bool = False  # a glb stores 8-bit rotations and weights, and 16-bit scales
    blendshapes: tuple[Blendshape, ...] = ()

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class TextureFile:
    """The JPEG or PNG that a texture was decoded from."""

    pixels: np.ndarray  # uint8 [H, W, 3] or [H, W], read-only
    data: bytes
    kind: str  # "jpeg" or "png"


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh with one material. Vertices are duplicated along UV seams."""

    positions: np.ndarray  # float32 [V, 3]
    normals: np.ndarray  # float32 [V, 3]
    uvs: np.ndarray  # float32 [V, 2], origin at the texture's top left, as in glTF
    triangles: np.ndarray  # int32 [F, 3], counter-clockwise from outside
    texture: np.ndarray  # uint8 [H, W, 3], sRGB base colour
    skin: Skin | None = None
    texture_file: TextureFile | None = None  # written back unchanged while `texture` is its `pixels`
    material: Json | None = None  # a glTF material with objects in place of indices; None selects the default
    alpha_map: np.ndarray | None = None  # uint8 [H, W], the size of `texture`; transparent below 128 by default
    normal_map: np.ndarray | None = None  # uint8 [h, w, 3], tangent space as in glTF: +X right and +Y up in the image
    roughness_map: np.ndarray | None = None  # uint8 [h, w], linear
    id_map: np.ndarray | None = None  # uint8 [h, w], garment layer labels; stored losslessly
    map_files: tuple[TextureFile, ...] = ()  # as `texture_file`, for the four maps
    blendshapes: tuple[Blendshape, ...] = ()


@dataclass(frozen=True)
class Skeleton:
    """The joint tree in the bind pose. Parents precede their children."""

    names: tuple[str, ...]
    parents: np.ndarray  # int [J], -1 for the root
    joint_to_world: np.ndarray  # float64 [J, 4, 4], rigid, acting on column vectors


@dataclass(frozen=True)
class Clip:
    """Every joint's local transform, at a constant frame rate from time 0. It replaces the bind transform."""

    name: str
    frames_per_second: float
    rotations_wxyz: np.ndarray  # float32 [F, J, 4], unit
    translations: np.ndarray  # float32 [F, J, 3]
    blendshape_weights: dict[str, np.ndarray] = field(default_factory=dict)  # float32 [F] by name; others are 0

    def __len__(self) -> int:
        return len(self.rotations_wxyz)

    @property
    def times(self) -> np.ndarray:
        """Each frame's time [F], in seconds."""
        return np.arange(len(self)) / self.frames_per_second

    @property
    def duration(self) -> float:
        """The last frame's time, in seconds."""
        return (len(self) - 1) / self.frames_per_second


@dataclass(frozen=True)
class Node:
    """A scene node that is not a joint: a socket, camera, light, prop or accessory."""

    name: str
    parent: str | int | None  # a joint's name, the index of an earlier node, or None for the scene
    node_to_parent: np.ndarray  # float64 [4, 4]
    meshes: tuple[Mesh, ...] = ()  # in the node's coordinates; if skinned, in the bind pose's world coordinates
    properties: Json = field(default_factory=dict)  # as in `Asset.properties`


@dataclass(frozen=True)
class Collider:
    """A capsule that spring chains cannot enter. It is a sphere if its ends coincide."""

    joint: str
    radius: float  # metres
    start: tuple[float, float, float]  # metres, in the joint's frame
    end: tuple[float, float, float]


@dataclass(frozen=True)
class SpringChain:
    """Joints that an engine may simulate, with the parameters of VRMC_springBone. Clips have their motion baked."""

    name: str
    joints: tuple[str, ...]  # two or more, each the parent of the next; the last only marks the tip
    stiffness: float  # metres per second towards the rest direction
    drag: float  # the fraction of the velocity lost per step, 0..1
    gravity: float  # metres per second downwards
    radius: float  # metres, of each joint's collision sphere
    colliders: tuple[int, ...] = ()  # indices into `Asset.colliders`


@dataclass(frozen=True)
class Lod:
    """A lower level of detail, on the asset's skeleton. It has no blendshapes."""

    splats: Splats | None
    mesh: Mesh | None
    screen_height: float  # it is drawn while the avatar spans less than this fraction of the screen's height


@dataclass(frozen=True)
class Asset:
    """Splats, a mesh or both, on one skeleton.

    `properties` holds what users added to a file, as glTF JSON (`name`, `extras`, `camera`, `extensions`), by owner:
    document, asset, scene, skin, splats, mesh, joint/NAME or clip/NAME.
    """

    splats: Splats | None = None
    mesh: Mesh | None = None
    skeleton: Skeleton | None = None
    metadata: Json = field(default_factory=dict)  # stored in glTF and USD files
    clips: tuple[Clip, ...] = ()
    copyright: str | None = None
    nodes: tuple[Node, ...] = ()
    properties: dict[str, Json] = field(default_factory=dict)
    spring_chains: tuple[SpringChain, ...] = ()
    colliders: tuple[Collider, ...] = ()
    lods: tuple[Lod, ...] = ()  # levels 1 and up; `splats` and `mesh` are level 0
    is_compressed: bool = False  # a glb is quantised and meshopt-compressed


def check_limit(count: int, limit: int, description: str) -> None:
    """Raise AssetError if `count` exceeds `limit`. Readers call it on declared sizes, before they allocate."""
    if count > limit:
        raise AssetError(f"{count:,} {description} is past the limit of {limit:,}")
