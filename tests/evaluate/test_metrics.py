import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from toolkit.datasets.character import Character
from toolkit.datasets.rendering import render_character
from toolkit.datasets.scans.geometry import compute_bounds, render_colour, rotate_geometry, scale_and_translate
from toolkit.evaluate.protocol import Protocol
from toolkit.evaluate.surfaces import align_geometry, compare_surfaces, extract_outer_surface

metrics = pytest.importorskip("skimage.metrics")

from toolkit.evaluate.images import compute_iou, compute_psnr, compute_ssim  # noqa: E402


def score_surfaces(actual, expected):
    return compare_surfaces(extract_outer_surface(actual), extract_outer_surface(expected))


@pytest.mark.parametrize("patch", [np.s_[30:50, 40:55], np.s_[:3, 85:], np.s_[:, :], np.s_[40, 40, 2]])
def test_image_scores_match_scikit_image_on_the_whole_frame(patch):
    rng = np.random.default_rng(0)
    expected = rng.integers(100, 140, (80, 90, 3), dtype=np.uint8)
    actual = expected.copy()
    actual[patch] = rng.integers(0, 100, actual[patch].shape)
    expected_ssim = metrics.structural_similarity(
        actual, expected, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )
    assert 1 - compute_ssim(actual, expected) == pytest.approx(1 - expected_ssim, rel=1e-3)
    assert compute_psnr(actual, expected) == pytest.approx(metrics.peak_signal_noise_ratio(expected, actual))
    assert (compute_ssim(expected, expected), compute_psnr(expected, expected)) == (1, 100)


def test_intersection_over_union():
    assert compute_iou(np.arange(10) < 6, np.arange(10) >= 4) == pytest.approx(0.2)


@pytest.mark.parametrize(("gap_cm", "f_score"), [(0.6, 1), (2, 0)])
def test_concentric_spheres_are_their_gap_apart(make_ellipsoid, gap_cm, f_score):
    scores = score_surfaces(Character((make_ellipsoid(0.15 + gap_cm / 100),)), Character((make_ellipsoid(0.15),)))
    assert scores["chamfer_cm"] == pytest.approx(gap_cm, abs=0.04)
    assert scores["f_score"] == f_score
    assert scores["normal_consistency"] > 0.995


def test_a_shifted_sphere_is_half_its_shift_away(make_ellipsoid):
    scores = score_surfaces(Character((make_ellipsoid(0.2, (0.03, 0.04, 0)),)), Character((make_ellipsoid(0.2),)))
    assert scores["chamfer_cm"] == pytest.approx(2.5, abs=0.1)
    assert scores["f_score"] == pytest.approx(0.2, abs=0.02)


def test_a_missing_part_counts_in_one_direction(make_ellipsoid):
    scores = score_surfaces(
        Character((make_ellipsoid(0.1),)), Character((make_ellipsoid(0.1), make_ellipsoid(0.1, (0.4, 0, 0))))
    )
    assert scores["ours_to_truth_cm"] < 0.2 < 10 < scores["truth_to_ours_cm"]
    assert scores["f_score"] == pytest.approx(2 / 3, abs=0.02)


def test_hidden_layers_do_not_count(make_ellipsoid):
    scores = score_surfaces(
        Character((make_ellipsoid(0.15), make_ellipsoid(0.1))), Character((make_ellipsoid(0.15), make_ellipsoid(0.03)))
    )
    assert scores["chamfer_cm"] < 1e-3


def test_splats_and_a_mesh_of_one_shape_agree(make_ellipsoid, make_splat_sphere):
    scores = score_surfaces(make_splat_sphere(0.15), Character((make_ellipsoid(0.15),)))
    assert scores["chamfer_cm"] < 0.25
    assert min(scores["f_score"], scores["normal_consistency"]) > 0.98


def test_alignment_undoes_position_and_size_despite_a_wrong_box(character, make_ellipsoid):
    with_antenna = Character((*character.parts, make_ellipsoid((0.01, 0.08, 0.01), (0, 1.8, 0))))
    result = align_geometry(scale_and_translate(with_antenna, np.array([3, -1, 0.5]), 40), character)
    assert abs(result.positions - with_antenna.positions).max() < 0.005


def test_alignment_never_rotates(character):
    leaning = rotate_geometry(character, Rotation.from_euler("x", 10, degrees=True))
    result = align_geometry(leaning, character)
    ratios = np.ptp(compute_bounds(result), axis=0) / np.ptp(compute_bounds(leaning), axis=0)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    assert ratios[0] == pytest.approx(1, abs=0.05)


def test_cropped_render_equals_the_full_frame_over_white(character):
    camera = Protocol(size=128).create_camera(30)  # the head is out of frame
    rgba = render_character(character, camera)
    np.testing.assert_allclose(render_colour(character, camera), 255 * (rgba[..., :3] + 1 - rgba[..., 3:]), atol=1)
