import cv2
import numpy as np
import pytest
import trimesh

from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_linear, sample_nearest
from toolkit.geometry.poisson import ScreenedPoissonSolver
from toolkit.geometry.raster import rasterise_mesh

SPHERE = trimesh.creation.icosphere(4)


def create_camera(azimuth, elevation=0.0):
    return Camera.from_orbit((0, 0, 0), 3, azimuth, elevation, focal_px=100, width=120, height=90)


def test_projection_agrees_with_opencv():
    camera, points = (
        create_camera(35, 20).crop_image(7, 3, 50, 60, 1.5),
        np.random.default_rng(0).uniform(-1, 1, (50, 3)),
    )
    rotation, shift = cv2.Rodrigues(camera.world_to_camera[:3, :3])[0], camera.world_to_camera[:3, 3]
    expected = cv2.projectPoints(points, rotation, shift, camera.as_intrinsic_matrix(), None)[0][:, 0]
    np.testing.assert_allclose(camera.project(points)[0], expected, atol=1e-6)


def test_front_camera_maps_positive_x_right_and_positive_y_up():
    x, y = create_camera(0).project(np.array([1.0, 1, 0]))[0]
    assert x > 60 and y < 45


@pytest.mark.parametrize("azimuth", [0, 130])
def test_fragments_lie_on_their_pixel_rays_and_on_the_near_side(azimuth):
    camera = create_camera(azimuth, 25)
    fragments = rasterise_mesh(SPHERE.vertices, SPHERE.faces, camera)
    points = fragments.interpolate_values(SPHERE.faces, SPHERE.vertices)[fragments.covered]
    pixels, depths = camera.project(points)
    np.testing.assert_allclose(pixels, np.argwhere(fragments.covered)[:, ::-1] + 0.5, atol=1e-3)
    np.testing.assert_allclose(depths, fragments.depth[fragments.covered], atol=1e-5)
    assert (points @ camera.position > 0.9).all()
    assert fragments.covered.sum() == pytest.approx(np.pi * 100**2 / 8, rel=0.01)


def test_sampling_puts_pixel_centres_at_a_half():
    image = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert sample_linear(image, np.array([[1.5, 2.5], [2.0, 0.5], [-9, -9]])).tolist() == [9, 1.5, 0]
    assert sample_linear(image, np.array([[4.0, 0.5], [-0.5, 1.5]]), wrap=True).tolist() == [1.5, 7]
    assert sample_nearest(image, np.array([[1.9, 2.1], [99, 99]])).tolist() == [9, 11]


def test_poisson_solution_interpolates_constraints_without_overshoot():
    heights = SPHERE.vertices[:, 1]
    data_weights = 1e6 * (abs(heights) > 0.8)
    field = ScreenedPoissonSolver(SPHERE.vertices, SPHERE.faces).solve_field(
        data_weights, data_weights * np.sign(heights)
    )
    np.testing.assert_allclose(field[data_weights > 0], np.sign(heights)[data_weights > 0], atol=1e-4)
    assert abs(field).max() <= 1 + 1e-6
    assert np.corrcoef(field, heights)[0, 1] > 0.98
