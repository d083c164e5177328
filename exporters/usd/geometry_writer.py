"""Defines the USD prims of a skeleton, splats and a mesh."""

import numpy as np
from pxr import Gf, Sdf, Tf, Usd, UsdGeom, UsdSkel, UsdVol, Vt

from exporters.asset import Mesh, Skeleton, Skin, Splats
from exporters.blendshapes import select_blendshape_points
from exporters.gaussians import compute_bounds
from exporters.harmonics import dc_from_colours, get_sh_degree
from exporters.meshes import find_unique_rows, get_unit_normals, weld_vertices
from exporters.skinning import INFLUENCE_COUNT, get_local_bind_transforms, normalise_skin_weights
from exporters.usd.animation import to_quatf_array, to_vec3f_array
from exporters.usd.blendshapes import add_blendshapes

ROOT = Sdf.Path("/Avatar")
SKELETON, SPLATS, BODY = (ROOT.AppendChild(name) for name in ("Skeleton", "Splats", "Body"))
EXTENT_SIGMAS = 3  # how far a splat extends from its centre


def add_skeleton(stage: Usd.Stage, skeleton: Skeleton) -> UsdSkel.Skeleton:
    """Joint paths are made of identifiers, and `jointNames` holds the original names."""
    paths: list[str] = []
    for name, parent in zip(skeleton.names, skeleton.parents, strict=True):
        path = (f"{paths[parent]}/" if parent >= 0 else "") + Tf.MakeValidIdentifier(name)
        while path in paths:
            path += "_"
        paths.append(path)
    prim = UsdSkel.Skeleton.Define(stage, SKELETON)
    UsdSkel.BindingAPI.Apply(prim.GetPrim())
    prim.CreateJointsAttr(paths)
    prim.CreateJointNamesAttr(list(skeleton.names))
    prim.CreateBindTransformsAttr(_to_matrix_array(skeleton.joint_to_world))
    prim.CreateRestTransformsAttr(_to_matrix_array(get_local_bind_transforms(skeleton)))
    return prim


def get_splat_geometry(splats: Splats) -> dict[str, object]:
    """Return the values of the attributes that depend on the pose, by name."""
    radius = EXTENT_SIGMAS * splats.scales.max()
    return {
        "positions": to_vec3f_array(splats.positions),
        "orientations": to_quatf_array(splats.rotations_wxyz),
        "scales": to_vec3f_array(splats.scales),
        "extent": to_vec3f_array(compute_bounds(splats.positions) + np.array([[-radius], [radius]])),
    }


def add_splats(stage: Usd.Stage, splats: Splats) -> None:
    prim = UsdVol.ParticleField3DGaussianSplat.Define(stage, SPLATS)
    for name, value in get_splat_geometry(splats).items():
        prim.GetPrim().GetAttribute(name).Set(value)
    prim.CreateOpacitiesAttr(Vt.FloatArray.FromNumpy(np.ascontiguousarray(splats.opacities, np.float32)))
    coefficients = dc_from_colours(splats.colours)[:, None]
    if splats.harmonics is not None:
        coefficients = np.concatenate([coefficients, splats.harmonics], axis=1)
    prim.CreateRadianceSphericalHarmonicsDegreeAttr(get_sh_degree(coefficients.shape[1] - 1))
    radiance = prim.CreateRadianceSphericalHarmonicsCoefficientsAttr(to_vec3f_array(coefficients.reshape(-1, 3)))
    radiance.SetMetadata("interpolation", UsdGeom.Tokens.vertex)  # not a primvar, but NVIDIA's readers require these
    radiance.SetMetadata("elementSize", coefficients.shape[1])
    if splats.skin is not None:
        _bind_skin(prim.GetPrim(), splats.skin)
    add_blendshapes(prim.GetPrim(), splats.blendshapes)


def add_mesh(stage: Usd.Stage, mesh: Mesh, path: Sdf.Path) -> UsdGeom.Mesh:
    """Points are welded across UV seams, so that a DCC tool gets one surface. UVs and normals are per corner."""
    vertices, point_indices = weld_vertices(mesh)
    faces = point_indices[mesh.triangles]
    corners = mesh.triangles.ravel()
    prim = UsdGeom.Mesh.Define(stage, path)
    prim.CreatePointsAttr(to_vec3f_array(mesh.positions[vertices]))
    prim.CreateFaceVertexCountsAttr(_to_int_array(np.full(len(faces), 3)))
    prim.CreateFaceVertexIndicesAttr(_to_int_array(faces))
    prim.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    prim.CreateExtentAttr(to_vec3f_array(compute_bounds(mesh.positions)))
    st = (mesh.uvs * (1, -1) + (0, 1)).astype(np.float32)
    for name, type_name, array_type, values in (
        ("st", Sdf.ValueTypeNames.TexCoord2fArray, Vt.Vec2fArray, st),
        ("normals", Sdf.ValueTypeNames.Normal3fArray, Vt.Vec3fArray, get_unit_normals(mesh)),
    ):
        unique, indices = find_unique_rows(values + 0)  # adding zero turns -0 into 0
        array = array_type.FromNumpy(values[unique])
        UsdGeom.PrimvarsAPI(prim).CreateIndexedPrimvar(
            name, type_name, array, _to_int_array(indices[corners]), UsdGeom.Tokens.faceVarying
        )
    if mesh.skin is not None:
        _bind_skin(prim.GetPrim(), mesh.skin.select_points(vertices))
    add_blendshapes(prim.GetPrim(), select_blendshape_points(mesh.blendshapes, vertices))
    return prim


def _bind_skin(prim: Usd.Prim, skin: Skin) -> None:
    skin = normalise_skin_weights(skin)
    binding = UsdSkel.BindingAPI.Apply(prim)
    binding.CreateSkeletonRel().SetTargets([SKELETON])
    binding.CreateGeomBindTransformAttr(Gf.Matrix4d(1))
    binding.CreateJointIndicesPrimvar(False, INFLUENCE_COUNT).Set(_to_int_array(skin.joints))
    binding.CreateJointWeightsPrimvar(False, INFLUENCE_COUNT).Set(Vt.FloatArray.FromNumpy(skin.weights.ravel()))


def _to_matrix_array(transforms: np.ndarray) -> Vt.Matrix4dArray:
    return Vt.Matrix4dArray.FromNumpy(np.ascontiguousarray(transforms.mT, float))  # USD's act on row vectors


def _to_int_array(values: np.ndarray) -> Vt.IntArray:
    return Vt.IntArray.FromNumpy(np.ascontiguousarray(values, np.int32).ravel())
