"""MakeHuman's garments, hair and skins, bound to its base mesh so that they fit any Anny body."""

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import sparse

from exporters.asset import Mesh
from exporters.skinning import select_top_influences
from toolkit.datasets.clipping import cut_by_alpha, recompute_normals
from toolkit.datasets.people.bodies import BASE_VERTEX_COUNT, BaseBody, BodyBank
from toolkit.datasets.people.primitives import PLAIN_TEXTURE
from toolkit.datasets.people.textures import read_rgb
from toolkit.datasets.split import is_held_out
from toolkit.errors import ToolkitError

_METRES_PER_UNIT = 0.1  # MakeHuman's offsets are in decimetres
_MIN_OPAQUE_ALPHA = 100
_CUT_OUT_CATEGORIES = ("hair", "glasses")  # other garments are drawn opaque, lace included

Binding = tuple[np.ndarray, np.ndarray, np.ndarray]  # base vertex indices [V, K], weights [V, K], offsets [V, 3]


@dataclass(frozen=True)
class BoundMesh:
    """A mesh whose vertices follow the base mesh's."""

    mesh: Mesh  # its positions are offsets
    base_weights: sparse.csr_array  # [V, 19158]

    def fit_to_body(self, body: BaseBody) -> Mesh:
        positions = (self.base_weights @ body.vertices + self.mesh.positions).astype(np.float32)
        return recompute_normals(replace(self.mesh, positions=positions))


class GarmentLibrary:
    """One side of the split of a data directory's bodies.npz, wardrobe/ and wardrobe_extra/."""

    def __init__(self, data_directory: Path, *, held_out: bool) -> None:
        self.directory = data_directory / "wardrobe"
        if not (self.directory / "base.obj").is_file():
            raise ToolkitError(f"{self.directory} is not a wardrobe directory: it has no base.obj")
        self.held_out = held_out
        self.bodies = BodyBank(data_directory / "bodies.npz", held_out=held_out)
        textures = sorted(data_directory.glob("wardrobe*/*/*/diffuse.webp"))
        self.item_directories = {path.parent.name: path.parent for path in textures}
        self.load_item = cache(self._read_item)
        self.load_base_group = cache(self._read_base_group)

    def list_category(self, category: str) -> tuple[str, ...]:
        """Return the names of the items in wardrobe_extra/`category`, on both sides of the split."""
        directory = self.directory.with_name("wardrobe_extra") / category
        return tuple(name for name, path in self.item_directories.items() if path.parent == directory)

    def filter_split(self, names: tuple[str, ...]) -> list[str]:
        """Return the `names` on this side of the split, or all of them if none is."""
        return [name for name in names if is_held_out(Path(name)) == self.held_out] or list(names)

    def list_skins(self, feminine: bool) -> list[Path]:
        paths = sorted(self.directory.parent.glob(f"wardrobe*/skins/*_{'female' if feminine else 'male'}_*"))
        return [path for path in paths if is_held_out(path) == self.held_out]

    @cached_property
    def eyes(self) -> BoundMesh:
        directory = self.directory / "eyes"
        binding = _read_mhclo(directory / "low-poly.mhclo")
        return self._bind_obj(directory / "low-poly.obj", binding, read_rgb(directory / "brown_eye.webp"))

    def _read_item(self, name: str) -> BoundMesh:
        directory = self.item_directories[name]
        rgba = np.asarray(Image.open(directory / "diffuse.webp").convert("RGBA"))
        texture = rgba[..., :3].copy()
        if (directory / "fit.npz").exists():
            with np.load(directory / "fit.npz") as stored:
                item = self._bind_mesh(_unpack_binding(dict(stored)), stored["uvs"], stored["triangles"], texture)
        elif (directory / "fit.mhclo").exists():
            item = self._bind_obj(directory / "model.obj", _read_mhclo(directory / "fit.mhclo"), texture)
        else:
            binding = _unpack_binding(json.loads((directory / "fit.json").read_bytes()))
            item = self._bind_obj(directory / "model.obj", binding, texture)
        if directory.parent.name not in _CUT_OUT_CATEGORIES:
            return item
        remeshing = cut_by_alpha(item.fit_to_body(self.bodies.get_body(0)), rgba[..., 3] > _MIN_OPAQUE_ALPHA)
        return BoundMesh(remeshing.remesh_part(item.mesh), remeshing.mix @ item.base_weights)

    def _read_base_group(self, group: str) -> BoundMesh:
        indices = np.arange(BASE_VERTEX_COUNT)[:, None]
        binding = indices, np.ones(indices.shape), np.zeros((len(indices), 3))
        return self._bind_obj(self.directory / "base.obj", binding, PLAIN_TEXTURE, group)

    def _bind_obj(self, path: Path, binding: Binding, texture: np.ndarray, group: str | None = None) -> BoundMesh:
        source, uvs, triangles = _read_obj(path, group)
        indices, weights, offsets = (values[source] for values in binding)
        return self._bind_mesh((indices, weights, offsets), uvs, triangles, texture)

    def _bind_mesh(self, binding: Binding, uvs: np.ndarray, triangles: np.ndarray, texture: np.ndarray) -> BoundMesh:
        indices, weights, offsets = binding
        rows = np.arange(len(indices)).repeat(indices.shape[1])
        entries = (weights / weights.sum(axis=1, keepdims=True)).ravel(), (rows, indices.ravel())
        base_weights = sparse.csr_array(entries, shape=(len(indices), BASE_VERTEX_COUNT))
        skin = select_top_influences(base_weights.maximum(0) @ self.bodies.skin_weights)
        offsets = (offsets * _METRES_PER_UNIT).astype(np.float32)
        mesh = Mesh(offsets, np.zeros_like(offsets), uvs.astype(np.float32), triangles.astype(np.int32), texture, skin)
        return BoundMesh(mesh, base_weights)


def _unpack_binding(stored: dict[str, np.ndarray]) -> Binding:
    return np.array(stored["ref_vIdxs"], int), np.array(stored["weights"], float), np.array(stored["offsets"], float)


def _read_obj(path: Path, group: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each textured vertex's index in the file [V], which bindings refer to; uvs [V, 2]; triangles [F, 3]."""
    uvs = []
    corners = []
    current_group = None
    for kind, *words in filter(None, map(str.split, path.read_text(encoding="utf-8").splitlines())):
        if kind == "vt":
            uvs.append((float(words[0]), 1 - float(words[1])))
        elif kind == "g":
            current_group = words[0]
        elif kind == "f" and group in (None, current_group):
            face = [[int(number) - 1 for number in word.split("/")[:2]] for word in words]
            corners += [face[corner] for last in range(2, len(face)) for corner in (0, last - 1, last)]
    pairs, triangles = np.unique(corners, axis=0, return_inverse=True)
    return pairs[:, 0], np.array(uvs, np.float32)[pairs[:, 1]], triangles.reshape(-1, 3)


def _read_mhclo(path: Path) -> Binding:
    """A row of one number binds a vertex to that base vertex alone."""
    lines = path.read_text(encoding="utf-8").partition("\nverts 0")[2].partition("delete_verts")[0].splitlines()
    rows = [words for words in map(str.split, lines) if words and words[0].isdigit()]
    table = np.array([row if len(row) == 9 else [*row * 3, 1, 0, 0, 0, 0, 0] for row in rows], float)
    return table[:, :3].astype(int), table[:, 3:6], table[:, 6:]
