"""Textured OBJ scans as characters."""

from pathlib import Path

import numpy as np
import trimesh

from exporters.asset import Mesh
from toolkit.datasets.character import Character
from toolkit.errors import ToolkitError


def load_obj(path: Path) -> Character:
    try:
        meshes = trimesh.load_scene(path, process=False).dump()
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ToolkitError(f"cannot read {path}: {error}") from error
    parts = [_convert_mesh(mesh, path) for mesh in meshes if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)]
    if not parts:
        raise ToolkitError(f"{path} holds no triangles")
    return Character(tuple(parts))


def _convert_mesh(mesh: trimesh.Trimesh, path: Path) -> Mesh:
    uvs, material = getattr(mesh.visual, "uv", None), getattr(mesh.visual, "material", None)
    image = getattr(material, "image", None)
    # In place of a texture that it cannot find, trimesh makes a 2 x 2 grey one.
    if uvs is None or image is None or max(image.size) <= 2:
        raise ToolkitError(f"{path} has a part without a texture: keep its .mtl file and images beside it")
    geometry = mesh.vertices, mesh.vertex_normals, uvs * (1, -1) + (0, 1)
    positions, normals, uvs = (np.asarray(values, np.float32) for values in geometry)
    return Mesh(positions, normals, uvs, np.asarray(mesh.faces, np.int32), np.asarray(image.convert("RGB")))
