"""Garment thickness, on the mean body with a level hem and a second garment that crosses it."""

import numpy as np
import pytest

from exporters.meshes import find_repeated_corners, weld_vertices
from toolkit.body.model import load_body
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.postprocess.garment_edges import GarmentRelief
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.splat_sampling import SplatLayout

HEM_HEIGHT = 0.3  # on the calves
THICKNESS = 0.005
HEM_STEP = 1.6 * THICKNESS


@pytest.fixture(scope="module")
def surface():
    return Surface.from_fit(BodyFit(np.zeros(load_body().shape_count), None, None, None, {}))


def create_relief(surface, *distance_fields):
    garments = [Garment(Layer.TROUSERS, SubmeshId.BODY, {Edge.HEM: d}, THICKNESS) for d in distance_fields]
    return GarmentRelief.from_garments(surface, garments)


def test_mesh_has_a_rim_of_the_garments_thickness_that_faces_away_from_it(surface):
    mesh = create_relief(surface, surface.vertices[:, 1] - HEM_HEIGHT).build_mesh(np.zeros((4, 4, 3), np.uint8))
    on_rim = (abs(mesh.positions[:, 1] - HEM_HEIGHT) < 0.01) & (mesh.normals[:, 1] < -0.7)
    corners = mesh.positions[mesh.triangles[on_rim[mesh.triangles].all(axis=1)]]
    assert (np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 1] < 0).all()
    edge_lengths = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    assert np.isclose(edge_lengths, HEM_STEP, rtol=0.05).any(axis=1).all() and len(corners) > 50


def test_crossing_boundaries_leave_the_mesh_closed(surface):
    x, y, _ = surface.vertices.T
    relief = create_relief(surface, y - HEM_HEIGHT, y - HEM_HEIGHT + abs(x) - 0.13)
    mesh = relief.build_mesh(np.zeros((4, 4, 3), np.uint8))
    triangles = weld_vertices(mesh)[1][mesh.triangles]
    assert not find_repeated_corners(triangles).any()
    edges = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    assert (np.unique(edges, axis=0, return_counts=True)[1] == 1).sum() < 30  # T-junctions where two rims meet


def test_splats_step_like_the_mesh_and_face_outwards(surface):
    layout = SplatLayout.from_shapes([(surface, [])], 60_000)
    splats = layout.splat_sets[0]
    points = layout.points
    displaced = create_relief(surface, surface.vertices[:, 1] - HEM_HEIGHT).displace_splats(splats, points)
    offsets = np.linalg.norm(displaced.positions - splats.positions, axis=1)
    heights = splats.positions[:, 1] - HEM_HEIGHT
    assert offsets[(heights > 0.01) & (heights < 0.015)].mean() == pytest.approx(0.6 * HEM_STEP, rel=0.1)
    assert offsets[abs(heights) > 0.09].max() == 0 and displaced.has_normals
    assert displaced.scales[(heights > 0.0005) & (heights < 0.002), 2].min() > HEM_STEP / 4
