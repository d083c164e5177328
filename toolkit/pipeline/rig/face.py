"""Opens the eyes and the mouth, adds their interiors and joints, and transfers the blendshapes."""

from dataclasses import replace

import numpy as np

from exporters.asset import Asset, Mesh
from exporters.meshes import compute_vertex_normals
from toolkit.pipeline.rig.face_binding import FaceBinding, HeadSurface
from toolkit.pipeline.rig.face_fitting import fit_face_template
from toolkit.pipeline.rig.face_retouching import retouch_face
from toolkit.pipeline.rig.face_splats import rig_face_splats
from toolkit.pipeline.rig.face_template import FaceTemplate
from toolkit.pipeline.rig.face_texture import paint_interior
from toolkit.pipeline.rig.skin_edits import append_joints

_OFFSET_TOLERANCE = 5e-5  # metres


def add_face(asset: Asset, body_indices: np.ndarray, is_rigid: np.ndarray, added_splat_count: int) -> Asset:
    """Return `asset` with eyes, a mouth interior, the joints Jaw, LeftEye and RightEye, and blendshapes.

    `body_indices` [V] is the body model's vertex for each mesh vertex, or -1. Blendshapes do not move the
    vertices in the mask `is_rigid` [V], or the splats on them.
    """
    mesh = asset.mesh
    assert mesh is not None and asset.splats is not None and asset.skeleton is not None
    # The first mesh vertex with each index is the original; later ones lie on UV seams and garment boundaries.
    indices, first_vertices = np.unique(body_indices, return_index=True)
    body_vertices = np.zeros((indices.max() + 2, 3))  # the last row is for the index -1
    body_vertices[indices] = mesh.positions[first_vertices]
    face = fit_face_template(body_vertices)
    head = HeadSurface(mesh, body_indices, is_rigid, face)
    mesh, uvs = paint_interior(retouch_face(mesh, face, head), face, head.is_cap)
    jaw_index = len(asset.skeleton.names)
    splats = rig_face_splats(asset.splats, face, head, uvs, mesh.texture, jaw_index, added_splat_count)
    asset = replace(asset, mesh=_rig_face_mesh(mesh, face, head, uvs, jaw_index), splats=splats)
    joints = zip(("Jaw", "LeftEye", "RightEye"), (face.jaw_position, *face.eye_centres), strict=True)
    return append_joints(asset, [(name, "Head", position) for name, position in joints])


def _rig_face_mesh(mesh: Mesh, face: FaceTemplate, head: HeadSurface, uvs: np.ndarray, jaw_index: int) -> Mesh:
    assert mesh.skin is not None
    start = len(face.body_indices)
    interior = np.arange(start, len(face.positions))
    added = FaceBinding(interior - start, interior[:, None].repeat(3, axis=1), np.full((len(interior), 3), 1 / 3))
    binding = head.bind_points(mesh.positions).append_points(added, len(mesh.positions))
    triangles = np.vstack([head.triangles, face.triangles])
    normals = compute_vertex_normals(face.positions, triangles)
    shapes = []
    for name, offsets in zip(face.shape_names, face.shape_offsets, strict=True):
        shape, moved = binding.create_shape(name, offsets, _OFFSET_TOLERANCE)
        normal_offsets = moved.interpolate_values(compute_vertex_normals(face.positions + offsets, triangles) - normals)
        shapes.append(replace(shape, normal_offsets=normal_offsets.astype(np.float32)))
    return replace(
        mesh,
        positions=np.vstack([mesh.positions, face.positions[start:]], dtype=np.float32),
        normals=np.vstack([mesh.normals, normals[start:]], dtype=np.float32),
        uvs=np.vstack([mesh.uvs, uvs[start:]], dtype=np.float32),
        triangles=np.vstack(
            [mesh.triangles[~head.is_cap], face.triangles + len(mesh.positions) - start], dtype=np.int32
        ),
        skin=binding.extend_skin(mesh.skin, face, jaw_index),
        blendshapes=tuple(shapes),
    )
