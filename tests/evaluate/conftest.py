import numpy as np
import pytest

from exporters.asset import Mesh, Splats
from toolkit.datasets.character import Character


@pytest.fixture(scope="session")
def make_ellipsoid():
    """A factory of ellipsoid meshes with a smooth, asymmetric texture."""
    trimesh = pytest.importorskip("trimesh")
    sphere = trimesh.creation.icosphere(4)
    gradient = np.linspace(20, 220, 64)
    texture = np.dstack([*np.meshgrid(gradient, gradient), np.full((64, 64), 90)]).astype(np.uint8)

    def create_mesh(radii, centre=(0, 0, 0)):
        normals = np.float32(sphere.vertices)
        positions = normals * np.float32(radii) + np.float32(centre)
        return Mesh(positions, normals, 0.5 + 0.45 * normals[:, :2], np.int32(sphere.faces), texture)

    return create_mesh


@pytest.fixture(scope="session")
def character(make_ellipsoid):
    """1.75 m tall, with a nose on +Z and one arm, on +X."""
    parts = (
        make_ellipsoid((0.2, 0.7, 0.12), (0, 0.7, 0)),
        make_ellipsoid(0.2, (0, 1.55, 0)),
        make_ellipsoid(0.06, (0, 1.55, 0.22)),
    )
    return Character((*parts, make_ellipsoid((0.25, 0.05, 0.05), (0.35, 1.1, 0))))


@pytest.fixture(scope="session")
def make_splat_sphere():
    """A factory of spheres of flat splats."""

    def create_splats(radius, count=40_000):
        z, angle = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - np.sqrt(5))
        normals = np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]
        rotations = np.c_[1 + z, -normals[:, 1], normals[:, 0], 0 * z] / np.sqrt(2 + 2 * z)[:, None]
        sigma = 0.75 * radius * np.sqrt(4 * np.pi / count)
        scales, opacities = np.tile([sigma, sigma, 1e-4], (count, 1)), np.full(count, 0.98)
        return Splats(*map(np.float32, (radius * normals, rotations, scales, opacities, 0.5 + 0.4 * normals)))

    return create_splats
