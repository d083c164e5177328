"""Hair and head coverings, on the example's observation with them painted in."""

from dataclasses import replace

import numpy as np
import pytest

from tests.pipeline.geometry.helpers import add_green_polygon
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.projection import PhotoProjection
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.texture.head import inpaint_head
from toolkit.pipeline.texture.texels import Texels

SIDE_LOCK = np.array([(0.06, 0.12, 0), (0.12, 0.12, 0), (0.13, -0.2, 0), (0.06, -0.2, 0)])  # from the head joint
SKIN_COLOUR = np.array([0.8, 0.6, 0.5])


def add_side_locks(observation, fit):
    head = fit.joint_to_world[JOINT_INDEX["Head"], :3, 3]
    for side in (1, -1):
        observation = add_green_polygon(observation, fit, head + SIDE_LOCK * (side, 1, 1), Layer.HAIR, Limb.HEAD)
    return observation


def enclose_face(observation, upper_colour, lower_colour):
    """Paint a ring around the face, and label it as hair."""
    face = observation.landmarks.face[:, :2]
    low, high = face.min(axis=0), face.max(axis=0)
    offsets = (np.indices(observation.layer.shape)[::-1].transpose(1, 2, 0) - (low + high) / 2) / (high - low) * 2
    radii = np.linalg.norm(offsets, axis=2)
    on_ring = (radii > 1) & (radii < 1.8)
    ring_colours = np.where(offsets[..., 1:] < 0, np.uint8(upper_colour), np.uint8(lower_colour))
    return replace(
        observation,
        colour=np.where(on_ring[..., None], ring_colours, observation.colour),
        matte=np.maximum(observation.matte, on_ring),
        layer=np.where(on_ring, np.uint8(Layer.HAIR), observation.layer),
    )


def inpaint_back_of_head(observation, fit):
    """Return the head's texels, and which of them are hair behind the head joint."""
    geometry = build_geometry(observation, fit)
    surface = geometry.matched_surface
    texels = Texels.from_surface(surface, 512)
    projection = PhotoProjection.from_surface(surface, fit, observation)
    samples = projection.sample_points(texels.triangle, texels.barycentric, np.arange(len(texels.triangle)))
    joints = fit.bind_to_world[:, :3, 3]
    head = inpaint_head(surface, geometry.material_weights, joints, texels, samples, SKIN_COLOUR)
    depths = texels.interpolate_values(surface.vertices, head.indices)[:, 2]
    return head, (head.detail_weights > 0.99) & (depths < joints[JOINT_INDEX["Head"], 2] - 0.02)


def test_short_black_hair_is_opaque_with_visible_strands(observation, fit):
    head, on_back = inpaint_back_of_head(observation, fit)
    brightness = head.colour[on_back].mean(axis=1)
    assert (head.alpha == 1).all()
    assert brightness.mean() < 0.25
    assert head.shading[on_back].std() > 0.1


def test_long_hair_ends_in_a_fringe(observation, fit):
    head, on_back = inpaint_back_of_head(add_side_locks(observation, fit), fit)
    assert 0.01 < (head.alpha[on_back] < 0.5).mean() < 0.2


def test_head_covering_is_opaque_and_keeps_its_colour(observation, fit):
    enclosed = enclose_face(observation, (200, 60, 60), (200, 60, 60))
    covered = replace(
        enclosed, layer=np.where(enclosed.layer == Layer.HAIR, np.uint8(Layer.HEAD_COVERING), enclosed.layer)
    )
    head, on_back = inpaint_back_of_head(covered, fit)
    assert np.median(head.colour[on_back], axis=0).argmax() == 0
    assert head.alpha == pytest.approx(1, abs=1e-3)


def test_hood_that_is_labelled_as_hair_is_rejected(observation, fit):
    colour = np.where((observation.layer == Layer.INNER_TOP)[..., None], np.uint8((200, 40, 40)), observation.colour)
    hooded = enclose_face(replace(observation, colour=colour), (20, 20, 20), (200, 40, 40))
    head, on_back = inpaint_back_of_head(hooded, fit)
    assert (head.own_weights < 0.1).sum() > 20
    assert head.colour[on_back].max() < 0.25
