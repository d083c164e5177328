"""Hair, headwear, beards and glasses, on the example's observation with edited labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from exporters.meshes import compute_area_normals
from tests.pipeline.geometry.helpers import add_green_polygon
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.texture.baking import bake_texture


@pytest.fixture
def add_rectangle(fit):
    def add_rectangle(observation, layer, half_width, bottom, top, z=0.03):
        """Label a green rectangle, given in metres from the head joint in the head's frame."""
        corners = [(-half_width, bottom, z), (half_width, bottom, z), (half_width, top, z), (-half_width, top, z)]
        transform = fit.bind_to_posed[JOINT_INDEX["Head"]]
        points = (fit.bind_to_world[JOINT_INDEX["Head"], :3, 3] + corners) @ transform[:3, :3].T + transform[:3, 3]
        return add_green_polygon(observation, fit, points, layer, Limb.HEAD)

    return add_rectangle


def get_head_offsets(geometry, fit, submesh_id):
    surface = geometry.surface
    return surface.vertices[surface.submesh_ids == submesh_id] - fit.bind_to_world[JOINT_INDEX["Head"], :3, 3]


def sample_vertex_colours(geometry, baked, vertex_mask):
    surface = geometry.surface
    uvs = surface.uvs[surface.uv_triangles[vertex_mask[surface.triangles].all(axis=1)]].mean(axis=1)
    columns, rows = (uvs * len(baked.colour)).astype(int).T
    return baked.colour[rows, columns].astype(int)


def is_green(colours):
    return colours[:, 1] > colours[:, 0] + 60


def test_hat_has_a_brim_all_round_and_glasses_leave_the_cheeks_clean(observation, fit, add_rectangle):
    observation = add_rectangle(observation, Layer.HAT, 0.085, 0.14, 0.23)
    observation = add_rectangle(observation, Layer.HAT, 0.17, 0.13, 0.15)
    observation = add_rectangle(observation, Layer.GLASSES, 0.065, 0.065, 0.095, z=0.11)
    geometry = build_geometry(observation, fit)
    brim = get_head_offsets(geometry, fit, SubmeshId.HAT_BRIM)
    assert brim[:, 0].max() == pytest.approx(0.17, abs=0.02) and np.ptp(brim[:, 2]) > 0.3
    frame = get_head_offsets(geometry, fit, SubmeshId.GLASSES)
    assert np.ptp(frame[:, 0]) == pytest.approx(0.15, abs=0.02) and np.ptp(frame[:, 2]) > 0.09

    baked = bake_texture(geometry, observation, fit, size=512, seed=0)
    surface = geometry.surface
    for submesh_id in (SubmeshId.HAT_BRIM, SubmeshId.GLASSES):
        assert is_green(sample_vertex_colours(geometry, baked, surface.submesh_ids == submesh_id)).mean() > 0.9
    cheeks = surface.pad_body_values(get_region_masks().around_eyes) * (abs(surface.vertices[:, 0]) > 0.055) > 0.5
    assert is_green(sample_vertex_colours(geometry, baked, cheeks)).mean() < 0.05


def test_beard_hangs_from_the_chin_and_leaves_the_chest_clean(observation, fit, add_rectangle):
    observation = add_rectangle(observation, Layer.BEARD, 0.045, -0.11, 0, z=0.11)
    geometry = build_geometry(observation, fit)
    surface = geometry.surface
    beard = get_head_offsets(geometry, fit, SubmeshId.BODY)[geometry.material_weights.beard > 0.9]
    assert beard[:, 1].min() == pytest.approx(-0.11, abs=0.025)
    baked = bake_texture(geometry, observation, fit, size=512, seed=0)
    assert is_green(sample_vertex_colours(geometry, baked, surface.is_body & (surface.head_weights < 0.05))).sum() < 5


def test_head_covering_hides_the_ears_but_not_the_face(observation, fit, add_rectangle):
    covered = add_rectangle(observation, Layer.HEAD_COVERING, 0.09, -0.09, 0.21)
    covered = add_rectangle(covered, Layer.SKIN, 0.055, -0.02, 0.13, z=0.1)
    geometry = build_geometry(replace(covered, colour=observation.colour), fit)
    surface = geometry.surface
    regions = get_region_masks()
    distances = geometry.garments[-1].get_distances(surface)[surface.is_body]
    assert distances[regions.ears + regions.scalp > 0.99].min() > 0 > distances[regions.eyes > 0.5].max()
    assert not np.isin(surface.submesh_ids, (SubmeshId.HAIR_CARDS, SubmeshId.LONG_HAIR)).any()
    on_ear = (surface.pad_body_values(regions.ears) * surface.vertices[:, 0] > 0)[surface.triangles].all(axis=1)
    normals = compute_area_normals(surface.vertices, surface.triangles[on_ear])
    assert normals[:, 0].sum() > 0.8 * np.linalg.norm(normals, axis=1).sum()  # an ear's faces point every way


def test_only_rough_hair_has_cards_and_they_follow_the_scalp(observation, fit, add_rectangle):
    assert SubmeshId.HAIR_CARDS not in build_geometry(observation, fit).surface.submesh_ids
    hair = observation
    for half_width, top in zip(
        np.linspace(0.02, 0.14, 7), np.linspace(0.26, 0.16, 7), strict=True
    ):  # a stepped outline
        hair = add_rectangle(hair, Layer.HAIR, half_width, 0.13, top)
    geometry = build_geometry(hair, fit)
    surface = geometry.surface
    is_card = surface.submesh_ids == SubmeshId.HAIR_CARDS
    distances = KDTree(surface.vertices[surface.is_body]).query(surface.vertices[is_card])[0]
    assert is_card.sum() > 500 and distances.max() < 0.04
    moved = surface.displace_vertices(np.outer(surface.is_body, (0, 0.1, 0)))
    np.testing.assert_allclose(moved.vertices[is_card, 1], surface.vertices[is_card, 1] + 0.1, atol=1e-6)
    alpha_map = bake_texture(geometry, hair, fit, size=1024, seed=0).maps.alpha_map
    tips = surface.uvs[-surface.is_accessory.sum() :][: is_card.sum()].reshape(-1, 8, 2)[:, -2:].mean(axis=1)
    assert np.median(alpha_map[tuple((tips * 1024).astype(int).T[::-1])]) < 128


def test_ponytail_that_only_an_extra_photo_shows_hangs_behind_the_head(observation, fit, add_rectangle):
    with_ponytail = add_rectangle(observation, Layer.HAIR, 0.03, -0.2, 0.1)
    ponytail = get_head_offsets(build_geometry(observation, fit, [(with_ponytail, fit)]), fit, SubmeshId.LONG_HAIR)
    assert ponytail[:, 1].min() == pytest.approx(-0.2, abs=0.04)
    assert ponytail[:, 2].max() < 0
    assert SubmeshId.LONG_HAIR not in build_geometry(observation, fit, [(observation, fit)]).surface.submesh_ids
