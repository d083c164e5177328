"""Decodes USD splat fields and meshes at the earliest time, in the prims' own coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pxr import Usd, UsdGeom, UsdSkel

from exporters.asset import MAX_SPLATS, MAX_TRIANGLES, AssetError, Mesh, Skin, Splats, TextureFile, check_limit, log
from exporters.blendshapes import select_blendshape_points
from exporters.harmonics import colours_from_dc
from exporters.meshes import compute_vertex_normals, find_unique_rows
from exporters.scene import limit_influences
from exporters.splat_files.repair import truncate_harmonics
from exporters.texture import attach_images
from exporters.usd.blendshapes import read_blendshapes
from exporters.usd.material import read_material

TIME = Usd.TimeCode.EarliestTime()
MAX_SH_DEGREE = 7  # that is read; bands above 3 are then omitted


def read_splats(prim: Usd.Prim, skeleton: UsdSkel.Skeleton | None) -> Splats:
    def read_array(name: str, default: Any = None) -> np.ndarray:
        for attribute in (prim.GetAttribute(name), prim.GetAttribute(f"{name}h")):  # float takes precedence over half
            if values := attribute.Get(TIME):
                if attribute.ValueMightBeTimeVarying():
                    log.warning("only the first time sample of %s is kept", attribute.GetPath())
                return np.array(values, np.float32)
        if default is None:
            raise AssetError(f"{prim.GetPath()} has no {name}")
        return np.array([default], np.float32).repeat(len(positions), axis=0)

    positions = read_array("positions")
    check_limit(len(positions), MAX_SPLATS, "splats")
    degree = prim.GetAttribute("radiance:sphericalHarmonicsDegree").Get()
    check_limit(degree, MAX_SH_DEGREE, "as the SH degree")
    per_splat = (degree + 1) ** 2
    coefficients = read_array("radiance:sphericalHarmonicsCoefficients", np.zeros((per_splat, 3)))
    if coefficients.size != positions.size * per_splat:
        raise AssetError(f"{prim.GetPath()} does not have the {per_splat} SH coefficients per splat of its degree")
    coefficients = coefficients.reshape(-1, per_splat, 3)
    return Splats(
        positions,
        np.roll(read_array("orientations", (0, 0, 0, 1)), 1, axis=1),
        read_array("scales", (1, 1, 1)),
        read_array("opacities", 1),
        colours_from_dc(coefficients[:, 0]),
        _read_skin(prim, skeleton, len(positions)),
        truncate_harmonics(coefficients[:, 1:]),
        blendshapes=read_blendshapes(prim, len(positions)),
    )


def read_mesh(prim: Usd.Prim, skeleton: UsdSkel.Skeleton | None, decode: Callable[..., TextureFile]) -> Mesh:
    """Polygons become triangle fans, and each distinct (point, UV, normal) of their corners becomes a vertex."""
    mesh = UsdGeom.Mesh(prim)
    points = np.array(mesh.GetPointsAttr().Get(TIME), np.float32)
    face_sizes = np.array(mesh.GetFaceVertexCountsAttr().Get(TIME))
    corner_points = np.array(mesh.GetFaceVertexIndicesAttr().Get(TIME))
    check_limit(len(corner_points) - 2 * len(face_sizes), MAX_TRIANGLES, "triangles")
    if face_sizes.sum() != len(corner_points) or not 0 <= corner_points.min() <= corner_points.max() < len(points):
        raise AssetError(f"the faces of {prim.GetPath()} use corners or points that do not exist")
    corners = np.arange(len(corner_points))
    corner_faces = np.arange(len(face_sizes)).repeat(face_sizes)
    first_corners = (face_sizes.cumsum() - face_sizes)[corner_faces]
    fans = np.stack([first_corners, corners - 1, corners], axis=1)[corners - first_corners >= 2]
    if mesh.GetOrientationAttr().Get() == UsdGeom.Tokens.leftHanded:
        fans = fans[:, ::-1]
    for first, second in ((0, 1), (0, 2), (1, 2)):  # a repeated point stays a repeated vertex, for `validate`
        is_repeated = corner_points[fans[:, first]] == corner_points[fans[:, second]]
        fans[is_repeated, second] = fans[is_repeated, first]

    def expand_to_corners(values: Any, interpolation: str) -> np.ndarray:
        rows = {"constant": 0 * corners, "uniform": corner_faces, "faceVarying": corners}
        return np.array(values, np.float32)[rows.get(interpolation, corner_points)]

    primvars = {p.GetPrimvarName(): p for p in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithAuthoredValues()}
    uv_names = [name for name, primvar in primvars.items() if primvar.GetTypeName().role == "TextureCoordinate"]
    uvs = np.zeros((len(corners), 2), np.float32)
    if primvar := primvars.pop("st" if "st" in primvars else next(iter(uv_names), ""), None):
        uvs = expand_to_corners(primvar.ComputeFlattened(TIME), primvar.GetInterpolation()) * (1, -1) + (0, 1)
    if primvar := primvars.pop("normals", None):
        normals = expand_to_corners(primvar.ComputeFlattened(TIME), primvar.GetInterpolation())
    elif values := mesh.GetNormalsAttr().Get(TIME):
        normals = expand_to_corners(values, mesh.GetNormalsInterpolation())
    else:
        normals = compute_vertex_normals(points, corner_points[fans]).astype(np.float32)[corner_points]
    if omitted := [name for name in primvars if not name.startswith("skel:")]:
        log.warning("these primvars of %s are omitted: %s", prim.GetPath(), ", ".join(omitted))

    vertex_corners, corner_vertices = find_unique_rows(np.column_stack([corner_points, uvs, normals]))
    vertex_points = corner_points[vertex_corners]
    skin = _read_skin(prim, skeleton, len(points))
    material, images = read_material(prim)
    untextured = Mesh(
        points[vertex_points],
        normals[vertex_corners],
        uvs[vertex_corners].astype(np.float32),
        corner_vertices[fans].astype(np.int32),
        np.zeros((1, 1, 3), np.uint8),
        skin and skin.select_points(vertex_points),
        material=material,
        blendshapes=select_blendshape_points(read_blendshapes(prim, len(points)), vertex_points),
    )
    return attach_images(untextured, images, decode)


def has_skin(prim: Usd.Prim) -> bool:
    binding = UsdSkel.BindingAPI(prim)
    primvars = binding.GetJointIndicesPrimvar(), binding.GetJointWeightsPrimvar()
    return all(primvar and primvar.HasAuthoredValue() for primvar in primvars)


def _read_skin(prim: Usd.Prim, skeleton: UsdSkel.Skeleton | None, point_count: int) -> Skin | None:
    if skeleton is None or not has_skin(prim):
        return None
    binding = UsdSkel.BindingAPI(prim)
    primvars = binding.GetJointIndicesPrimvar(), binding.GetJointWeightsPrimvar()
    joints, weights = (np.array(p.ComputeFlattened(TIME)).reshape(-1, p.GetElementSize()) for p in primvars)
    if primvars[0].GetInterpolation() == UsdGeom.Tokens.constant:
        joints, weights = joints.repeat(point_count, axis=0), weights.repeat(point_count, axis=0)
    if bound_paths := binding.GetJointsAttr().Get():
        paths = list(skeleton.GetJointsAttr().Get())
        joints = np.array([paths.index(path) for path in bound_paths])[joints]
    return limit_influences(joints, weights)
