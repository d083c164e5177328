"""Evaluates a mesh's material, and lights meshes and splats. The viewer's lighting.js has the same lights."""

from dataclasses import replace

import cv2
import numpy as np

from exporters.asset import Mesh
from exporters.harmonics import linear_from_srgb, srgb_from_linear
from exporters.skinning import Ellipsoids
from exporters.texture import DEFAULT_ROUGHNESS
from exporters.vectors import normalise_vectors
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes

LIGHTING_MODES = ("unlit", "studio")
# Directions towards the key and rim lights in camera axes (x right, y down, z forward), and their irradiance / pi.
LIGHT_DIRECTIONS = normalise_vectors(np.array([(-0.55, -0.5, -0.67), (0.8, -0.3, 0.52)], np.float32))
LIGHT_INTENSITIES = np.array([0.75, 0.45], np.float32)
AMBIENT_FROM_ABOVE = 0.55
AMBIENT_FROM_BELOW = 0.3
DIELECTRIC_REFLECTANCE = 0.04
SPLAT_SPECULAR_REFLECTANCE = 0.016  # a rough material's specular lobe, treated as diffuse
MIN_ROUGHNESS = 0.0525  # as in three.js
DEFAULT_ALPHA_CUTOFF = 0.5


def get_alpha_mode(mesh: Mesh) -> str:
    """Return glTF's OPAQUE, MASK or BLEND."""
    return (mesh.material or {}).get("alphaMode", "OPAQUE" if mesh.alpha_map is None else "MASK")


def sample_map(image: np.ndarray, uvs: np.ndarray, blur_uv: float = 0) -> np.ndarray:
    """Return a repeating uint8 map at `uvs` [N, 2] as float32 in 0..1, blurred with a sigma of `blur_uv` widths."""
    if blur_uv:
        image = cv2.GaussianBlur(image, (0, 0), min(blur_uv, 0.05) * image.shape[1])
    pixels = (uvs - np.floor(uvs)) * np.array(image.shape[1::-1], np.float32)
    return sample_linear(image, pixels, wrap=True) * np.float32(1 / 255)


def sample_albedo(mesh: Mesh, uvs: np.ndarray, blur_uv: float = 0) -> np.ndarray:
    """Return the sRGB base colour [N, 3]. The arguments are those of `sample_map`."""
    albedo = sample_map(mesh.texture, uvs, blur_uv)
    surface = (mesh.material or {}).get("pbrMetallicRoughness", {})
    if "baseColorTexture" in surface and "baseColorFactor" in surface:  # without a texture, the factor is the texture
        return srgb_from_linear(linear_from_srgb(albedo) * np.array(surface["baseColorFactor"][:3], np.float32))
    return albedo


def sample_alpha(mesh: Mesh, uvs: np.ndarray) -> np.ndarray:
    """Return the coverage [N] at `uvs` [N, 2], after the material's alpha mode."""
    mode = get_alpha_mode(mesh)
    material = mesh.material or {}
    alpha = np.ones(len(uvs), np.float32)
    if mode != "OPAQUE":
        alpha *= material.get("pbrMetallicRoughness", {}).get("baseColorFactor", [1])[-1]
        if mesh.alpha_map is not None:
            alpha *= sample_map(mesh.alpha_map, uvs)
    return (alpha >= material.get("alphaCutoff", DEFAULT_ALPHA_CUTOFF)).astype(np.float32) if mode == "MASK" else alpha


def compute_uv_tangents(mesh: Mesh) -> np.ndarray:
    """Return each triangle's derivatives of position [F, 2, 3] by u and by v; zero where its UVs are degenerate."""
    edges, uv_edges = (v[mesh.triangles[:, 1:]] - v[mesh.triangles[:, :1]] for v in (mesh.positions, mesh.uvs))
    (a, b), (c, d) = uv_edges.astype(float).transpose(1, 2, 0)
    determinants = a * d - b * c
    inverses = np.array([[d, -b], [-c, a]]) / np.where(np.abs(determinants) > 1e-14, determinants, np.inf)
    return inverses.transpose(2, 0, 1) @ edges


def shade_fragments(
    mesh: Mesh, triangle: np.ndarray, barycentric: np.ndarray, camera: Camera, lighting: str
) -> np.ndarray:
    """Return the sRGB colour [N, 3] of the mesh at `triangle` [N] and `barycentric` [N, 3]."""

    def interpolate_values(values: np.ndarray) -> np.ndarray:
        return interpolate_attributes(mesh.triangles, values, triangle, barycentric)

    uvs = interpolate_values(mesh.uvs)
    albedo = sample_albedo(mesh, uvs)
    if lighting == "unlit":
        return albedo
    material = mesh.material or {}
    normals = normalise_vectors(interpolate_values(mesh.normals))
    if mesh.normal_map is not None:
        x, y, z = (2 * sample_map(mesh.normal_map, uvs) - 1).T[..., None]
        tangents = compute_uv_tangents(mesh).astype(np.float32)[triangle]
        tangents = normalise_vectors(tangents - (tangents @ normals[..., None]) * normals[:, None])
        strength = material.get("normalTexture", {}).get("scale", 1)
        normals = normalise_vectors(strength * (x * tangents[:, 0] - y * tangents[:, 1]) + z * normals)  # v points down
    corners = mesh.positions[mesh.triangles]
    face_normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals[(np.vecdot(face_normals, camera.position - corners[:, 0]) < 0)[triangle]] *= -1

    default_roughness = DEFAULT_ROUGHNESS if mesh.material is None and mesh.roughness_map is None else 1
    roughness = material.get("pbrMetallicRoughness", {}).get("roughnessFactor", default_roughness)
    if mesh.roughness_map is not None:
        roughness = roughness * sample_map(mesh.roughness_map, uvs)[:, None]
    view_directions = normalise_vectors(camera.position.astype(np.float32) - interpolate_values(mesh.positions))
    specular = _compute_specular(normals, view_directions, np.maximum(roughness, MIN_ROUGHNESS), camera)
    return srgb_from_linear(linear_from_srgb(albedo) * _compute_diffuse(normals, camera) + specular).clip(0, 1)


def light_splats(splats: Ellipsoids, camera: Camera) -> Ellipsoids:
    """Return the splats with diffuse studio lighting. Without stored normals, the shortest axis faces the camera."""
    source = splats.source
    axis_indices = np.full(len(source), 2) if source.has_normals else source.scales.argmin(axis=1)
    rows = np.arange(len(source))
    normals = np.cross(splats.shapes[rows, :, (axis_indices + 1) % 3], splats.shapes[rows, :, (axis_indices + 2) % 3])
    if not source.has_normals:
        normals *= np.sign(np.vecdot(normals, camera.position - splats.shapes[:, :, 3]))[:, None]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    reflectance = linear_from_srgb(source.colours) + SPLAT_SPECULAR_REFLECTANCE
    colours = srgb_from_linear(reflectance * _compute_diffuse(normals, camera)).clip(0, 1)
    return replace(splats, source=replace(source, colours=colours.astype(np.float32)))


def _get_light_directions(camera: Camera) -> np.ndarray:
    return LIGHT_DIRECTIONS @ camera.world_to_camera[:3, :3].astype(np.float32)


def _compute_diffuse(normals: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the radiance [N, 1] of a white Lambertian surface."""
    return _compute_ambient(normals) + (normals @ _get_light_directions(camera).T).clip(0) @ LIGHT_INTENSITIES[:, None]


def _compute_ambient(normals: np.ndarray) -> np.ndarray:
    return AMBIENT_FROM_BELOW + (AMBIENT_FROM_ABOVE - AMBIENT_FROM_BELOW) * (normals[:, 1:2] + 1) / 2


def _compute_specular(normals: np.ndarray, views: np.ndarray, roughness: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the radiance [N, 1] of glTF's dielectric lobe: GGX, height-correlated Smith, and Schlick's Fresnel."""
    lights = _get_light_directions(camera)
    n_dot_l = normals @ lights.T
    n_dot_v = np.vecdot(normals, views)[:, None]
    half_lengths = np.sqrt((2 + 2 * views @ lights.T).clip(1e-6))
    n_dot_h = ((n_dot_l + n_dot_v) / half_lengths).clip(0, 1)
    n_dot_l, n_dot_v = n_dot_l.clip(0), n_dot_v.clip(1e-4)
    alpha_squared = roughness**4
    distribution = alpha_squared / (n_dot_h**2 * (alpha_squared - 1) + 1) ** 2
    masking = n_dot_l * np.sqrt(alpha_squared + (1 - alpha_squared) * n_dot_v**2)
    shadowing = n_dot_v * np.sqrt(alpha_squared + (1 - alpha_squared) * n_dot_l**2)
    fresnel = DIELECTRIC_REFLECTANCE + (1 - DIELECTRIC_REFLECTANCE) * (1 - half_lengths / 2) ** 5
    direct = (distribution * fresnel * n_dot_l / (2 * (masking + shadowing))) @ LIGHT_INTENSITIES[:, None]
    # Karis's fit of the lobe's integral over a uniform environment, as a scale and a bias of the reflectance.
    smoothness = 1 - roughness
    grazing = 1.04 * (np.minimum(smoothness**2, np.exp2(-9.28 * n_dot_v)) * smoothness + 0.0425 - 0.0275 * roughness)
    integral = DIELECTRIC_REFLECTANCE * (1.04 - 0.572 * roughness - grazing) + grazing + 0.022 * roughness - 0.04
    return direct + _compute_ambient(normals) * integral
