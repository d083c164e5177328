"""The `--back` and `--side` photos, on renders of scanned people."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

from toolkit.body.model import load_body
from toolkit.datasets.scans.geometry import render_colour
from toolkit.datasets.scans.loading import load_scan
from toolkit.datasets.scans.orientation import Orientation
from toolkit.errors import ToolkitError
from toolkit.evaluate.protocol import Protocol
from toolkit.pipeline.fit import fit_photos, orient_back_view
from toolkit.pipeline.fit.same_person import check_same_person
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.extra_views import conform_to_side_views
from toolkit.pipeline.preprocess import Limb, Material, preprocess_photo


@pytest.fixture(scope="module")
def render_scan(shared_data, tmp_path_factory):
    @cache
    def render_scan(name, azimuth_degrees, depth_scale=1):
        """`depth_scale` widens the image, which makes a person seen from the side thicker."""
        scan = load_scan(shared_data / "scans" / name / "model.glb", Orientation())
        image = Image.fromarray(render_colour(scan, Protocol(size=512).create_camera(azimuth_degrees), device="cpu"))
        path = tmp_path_factory.mktemp("views") / f"{azimuth_degrees}.png"
        image.resize((round(512 * depth_scale), 512)).save(path)
        return path

    return render_scan


@pytest.fixture(scope="module")
def observe_scan(render_scan):
    return cache(lambda name, azimuth_degrees: preprocess_photo(render_scan(name, azimuth_degrees)))


def recolour_region(observation, region, colour):
    return replace(observation, colour=np.where(region[..., None], np.uint8(colour), observation.colour))


@pytest.mark.parametrize("gain", [(1, 1, 1), (0.65, 0.65, 0.65), (1.35, 1.25, 1.15)])
def test_back_view_of_the_same_person_is_accepted_in_other_light(observe_scan, gain):
    back = observe_scan("nathan", 190)
    assert orient_back_view(back) is back
    check_same_person(observe_scan("nathan", 0), replace(back, colour=cv2.convertScaleAbs(back.colour * gain)))


def test_back_view_of_another_person_is_rejected(observe_scan):
    with pytest.raises(ToolkitError, match="same person"):
        check_same_person(observe_scan("nathan", 0), observe_scan("claudia", 180))


@pytest.mark.parametrize("azimuth_degrees", [90, 260])
def test_side_view_is_rejected(observe_scan, azimuth_degrees):
    with pytest.raises(ToolkitError, match="from the side"):
        orient_back_view(observe_scan("nathan", azimuth_degrees))


@pytest.mark.parametrize(
    ("name", "azimuth_degrees", "cause"), [("nathan", 190, "from behind"), ("claudia", 90, "same person")]
)
def test_wrong_side_photo_is_named(observe_scan, render_scan, name, azimuth_degrees, cause):
    with pytest.raises(ToolkitError, match=f"--side photo {azimuth_degrees}.png, .*{cause}"):
        fit_photos(observe_scan("nathan", 0), [render_scan(name, azimuth_degrees)], None)


def test_side_photo_sets_the_thickness_of_the_avatar(observe_scan, render_scan):
    body = load_body()
    is_waist = abs(body.vertices[:, :2] - (0, 1.1)).max(axis=1) < 0.05
    thicknesses = []
    for depth_scale in (1, 1.3):
        (observation, front), side = fit_photos(
            observe_scan("nathan", 0), [render_scan("nathan", 90, depth_scale)], None
        )
        np.testing.assert_array_equal(front.shape, side[1].shape)
        assert front.scores["body_in_matte"] > 0.97
        geometry = conform_to_side_views(build_geometry(observation, front), [side])
        thicknesses.append(np.ptp(geometry.surface.vertices[np.flatnonzero(is_waist), 2]))
    assert thicknesses[1] > 1.15 * thicknesses[0]


def test_other_trousers_are_named_and_a_backpack_is_accepted(observation):
    is_top = observation.material == Material.TOP
    check_same_person(observation, recolour_region(observation, is_top & (observation.limb == Limb.TORSO), (200, 0, 0)))
    with pytest.raises(ToolkitError, match="thighs and lower legs"):
        check_same_person(
            observation, recolour_region(observation, observation.material == Material.TROUSERS, (90, 60, 30))
        )
