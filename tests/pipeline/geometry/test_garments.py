"""Garment boundaries, outerwear and heels, on the example's observation with edited labels and colours."""

from dataclasses import replace

import numpy as np
import pytest

from tests.pipeline.geometry.helpers import add_green_polygon
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.edge_fitting import EdgeCosts
from toolkit.pipeline.geometry.garment import Edge, classify_points
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.shoes import apply_heels, detect_heels
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.preprocess.observation import Layer, Limb


def create_rectangle(left, right, bottom, top, z=0.12):
    return [(left, bottom, z), (right, bottom, z), (right, top, z), (left, top, z)]


def classify_triangles(geometry):
    """Return the layer [F] and the position [F, 3] of each triangle's centre."""
    surface = geometry.surface
    count = len(surface.triangles)
    layers = classify_points(surface, geometry.garments, np.arange(count), np.full((count, 3), 1 / 3))
    return layers, surface.vertices[surface.triangles].mean(axis=1)


@pytest.fixture(scope="module")
def long_sleeved(observation):
    """The example, with its arms covered in the colour of its shirt."""
    on_arm = np.isin(observation.limb, (Limb.LEFT_ARM, Limb.RIGHT_ARM))
    shirt_colour = np.median(observation.colour[observation.layer == Layer.INNER_TOP], axis=0).astype(np.uint8)
    return replace(
        observation,
        colour=np.where((on_arm & (observation.layer == Layer.SKIN))[..., None], shirt_colour, observation.colour),
        layer=np.where(on_arm, np.uint8(Layer.INNER_TOP), observation.layer),
    )


def test_curve_follows_noisy_labels_and_continues_level_where_there_are_none():
    rng = np.random.default_rng(0)
    columns = rng.uniform(0.25, 0.75, 30_000)
    positions = rng.uniform(0, 0.4, len(columns))
    expected = 0.1 + 0.08 * (abs(columns - 0.5) < 0.08)
    votes = np.where(positions > expected, 1.0, -1.0) * rng.choice((1, -1), len(columns), p=(0.9, 0.1))
    costs = EdgeCosts.from_samples(positions, columns, votes, (0, 0.4), 48)
    curve = costs.fit_curve(costs.fit_level(default=0.3), stiffness=0.25, closed=True)
    assert curve[23:25] == pytest.approx(0.18, abs=0.01)
    assert curve[np.r_[:17, -17:0]] == pytest.approx(0.1, abs=0.01)


def test_example_has_a_top_trousers_and_shoes_with_level_boundaries(observation, fit):
    geometry = build_geometry(observation, fit)
    layers, centres = classify_triangles(geometry)
    assert {garment.layer for garment in geometry.garments} == {Layer.INNER_TOP, Layer.TROUSERS, Layer.SHOES}
    _, y, z = centres.T
    front_waist, back_waist = (y[(layers == Layer.TROUSERS) & side].max() for side in (z > 0.05, z < -0.05))
    assert front_waist == pytest.approx(back_waist, abs=0.03)
    regions = get_region_masks()
    exposed = np.flatnonzero(np.maximum(regions.cheeks, regions.hands) > 0.99)
    assert (layers[np.isin(geometry.surface.triangles, exposed).all(axis=1)] == Layer.SKIN).all()
    assert not (layers[(abs(centres[:, 0]) < 0.15) & (y > 0.2) & (y < 1.35)] == Layer.SKIN).any()


def test_open_jacket_is_closed_behind(long_sleeved, fit):
    layer = np.where(long_sleeved.layer == Layer.INNER_TOP, np.uint8(Layer.OUTER_TOP), long_sleeved.layer)
    edited = add_green_polygon(
        replace(long_sleeved, layer=layer), fit, create_rectangle(-0.06, 0.06, 1.0, 1.42), Layer.INNER_TOP, Limb.TORSO
    )
    geometry = build_geometry(edited, fit)
    assert geometry.garments[-1].layer == Layer.OUTER_TOP and Edge.OPENING in geometry.garments[-1].edge_distances
    layers, centres = classify_triangles(geometry)
    x, y, z = centres.T
    assert SubmeshId.COLLAR in geometry.surface.submesh_ids
    chest = (abs(y - 1.2) < 0.08) & (abs(x) < 0.13)
    assert (layers[chest & (z > 0) & (abs(x) < 0.03)] == Layer.INNER_TOP).all()
    assert (layers[chest & ((z < 0) | (abs(x) > 0.09))] == Layer.OUTER_TOP).all()


def test_coat_tail_is_open_at_the_front(observation, fit):
    for left, right in ((-0.23, -0.06), (0.06, 0.23)):
        corners = create_rectangle(left, right, 0.5, 1.0, z=0.05)
        observation = add_green_polygon(observation, fit, corners, Layer.COAT_TAIL, Limb.TORSO)
    surface = build_geometry(observation, fit).surface
    x, y, z = surface.vertices[surface.submesh_ids == SubmeshId.COAT_TAIL].T
    assert y.min() == pytest.approx(0.5, abs=0.05)
    assert abs(x[(z > 0.05) & (y < 0.75)]).min() > 0.03 and abs(x[z < 0]).min() < 0.01


def test_cloth_beside_the_legs_adds_no_skirt(observation, fit):
    """The parser labels parts of wheelchairs and seats as a skirt."""
    edited = add_green_polygon(observation, fit, create_rectangle(0.24, 0.4, 0.1, 0.7, z=0), Layer.SKIRT, Limb.TORSO)
    surface = build_geometry(edited, fit).surface
    assert SubmeshId.SKIRT not in surface.submesh_ids
    assert abs(surface.vertices[surface.vertices[:, 1] < 0.7, 0]).max() < 0.26


def test_heels_raise_the_arch_and_keep_heel_and_toes_on_the_ground(observation, fit):
    flat = load_body().vertices
    raised = apply_heels(flat)
    on_sole = flat[:, 1] < 0.02
    fractions = (flat[:, 2] - flat[on_sole, 2].min()) / np.ptp(flat[on_sole, 2])
    heel, arch, toes = (raised[on_sole & (abs(fractions - centre) < 0.08), 1].min() for centre in (0.1, 0.33, 0.8))
    assert max(heel, toes) < 0.01 and arch > 0.035
    np.testing.assert_array_equal(raised[flat[:, 1] > 0.5], flat[flat[:, 1] > 0.5])
    assert not detect_heels(observation, fit.px_per_metre)


def test_standing_body_is_balanced_over_its_feet(fit):
    hips, ankle = fit.joint_to_world[[JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["LeftFoot"]], 2, 3]
    assert 0.025 < hips - ankle < 0.08
