from dataclasses import replace

import numpy as np
import pytest

from tests.models.small_models import SMALL_COMPACT
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.camera import Camera
from toolkit.models.model import Model
from toolkit.pipeline.diffusion.conditions import Conditions
from toolkit.pipeline.diffusion.orbit import AZIMUTHS, PARTS
from toolkit.pipeline.diffusion.rays import compute_plucker_map, compute_rays, compute_sinusoidal_map
from toolkit.pipeline.diffusion.scene import ALPHA, COLOUR, VISIBILITY
from toolkit.pipeline.diffusion.views import Views, create_target_cameras


@pytest.mark.parametrize("ray_map", [compute_plucker_map, compute_sinusoidal_map])
def test_crop_rays_equal_full_view_rays_at_mapped_pixels(ray_map):
    full = Camera.from_orbit((0, 0, 0), 1.5, 70, 20, focal_px=70, width=64, height=64)
    # Three times as fine: every third pixel of the crop is centred on one of the global view's.
    crop = full.crop_image(20, 9, 48, 48, 3)
    np.testing.assert_allclose(
        ray_map(crop.as_vector(), (48, 48))[:, 1::3, 1::3],
        ray_map(full.as_vector(), (64, 64))[:, 9:25, 20:36],
        atol=1e-9,
    )


@pytest.mark.parametrize("part", PARTS)
def test_part_rays_follow_equation_3(scene, part):
    full, crop = (scene.orbit.create_camera(name, 90, 32) for name in ("full", part))
    origins, directions = compute_rays(crop.as_vector(), (32, 32))
    pixels = full.project((origins + directions).transpose(1, 2, 0))[0]
    corner = np.subtract(full.principal_xy, np.multiply(crop.principal_xy, PARTS[part].scale))
    np.testing.assert_allclose(pixels, corner + PARTS[part].scale * (np.indices((32, 32)).T + 0.5), atol=1e-5)


def test_plucker_map_uses_lgm_frame_and_order(scene):
    camera = scene.orbit.create_camera("full", 0, 3)
    np.testing.assert_allclose(camera.position, (0, 0, 1.5), atol=1e-9)
    top = compute_plucker_map(camera.as_vector(), (3, 3))[:, 0, 1]
    slope = np.tan(np.radians(49.1 / 2)) * 2 / 3
    direction = np.array([0, slope, -1]) / np.hypot(slope, 1)
    np.testing.assert_allclose(top, [*np.cross((0, 0, 1.5), direction), *direction], atol=1e-6)


def test_each_view_contains_its_joints(scene):
    joints = scene.orbit.transform_points(scene.orbit.joint_to_world[:, :3, 3])
    expected = {
        "full": scene.vertices,
        "lower": joints[[JOINT_INDEX["LeftFoot"], JOINT_INDEX["RightFoot"], JOINT_INDEX["LeftLeg"]]],
    }
    expected |= {
        "head": scene.vertices[[scene.vertices[:, 1].argmax()]],
        "upper": joints[[JOINT_INDEX["Spine"], JOINT_INDEX["Head"]]],
    }
    for part, points in expected.items():
        for azimuth in AZIMUTHS:
            assert abs(scene.orbit.create_camera(part, azimuth, 100).project(points)[0] - 50).max() < 50


@pytest.mark.parametrize("part", ["full", "head"])
def test_input_view_aligns_with_draft(scene, part):
    views = Views.from_scenes(scene, scene, part, create_target_cameras(scene, part, 128), with_condition_maps=True)
    assert len(views.cameras) == (4 if part == "full" else 5)
    assert abs(views.condition_maps[0, ..., COLOUR].astype(float) - views.photo).mean() < 4
    front, back = (
        views.condition_maps[view, ..., VISIBILITY].sum() / views.condition_maps[view, ..., ALPHA].sum()
        for view in (0, -2)
    )
    assert front > 0.7 > 0.15 > back


def test_conditions_are_invariant_to_world_frame(scene):
    transform = np.array([[0, 0, 1, 4], [0, 1, 0, 2], [-1, 0, 0, -3], [0, 0, 0, 1.0]])
    fit = scene.fit
    transformed_fit = replace(
        fit, joint_to_world=transform @ fit.joint_to_world, camera=fit.camera.change_frame(np.linalg.inv(transform))
    )
    original, transformed = (
        Conditions.from_views(
            [
                Views.from_scenes(
                    each, each, "upper", create_target_cameras(each, "upper", 64), with_condition_maps=True
                )
            ],
            Model(SMALL_COMPACT, None, None),
        )
        for each in (scene, replace(scene, fit=transformed_fit))
    )
    assert abs(original.unet - transformed.unet).mean() < 1e-3
    assert original.unet[0, :, -1].mean(axis=(1, 2)).tolist() == [1, 0, 0, 0, 0]


def test_numpy_and_torch_give_same_conditions(scene):
    views = Views.from_scenes(scene, scene, "head", create_target_cameras(scene, "head", 64), with_condition_maps=True)
    arrays, tensors = (
        Conditions.from_views([views], Model(SMALL_COMPACT, None, None, torch_device=name)) for name in (None, "cpu")
    )
    for name, array in vars(arrays).items():
        assert array.dtype == np.float32
        np.testing.assert_allclose(array, getattr(tensors, name), atol=1e-4)
