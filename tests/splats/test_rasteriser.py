from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import pytest

from exporters.asset import Splats
from exporters.harmonics import dc_from_colours
from toolkit.device import get_cuda_unavailable_reason
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats import projection, render

# Neither side is a whole number of tiles, and the principal point is off centre.
OUTSIDE = Camera.from_orbit((0, 0, 0), 2.5, 35, 20, focal_px=90, width=90, height=80).crop_image(9, 4, 70, 75)
INSIDE = Camera.from_orbit((0, 0, 0), 0.4, -70, -10, focal_px=40, width=50, height=37)


def get_fields(splats):
    return astuple(splats)[:5]


def assert_same_rendering(rendering, colour, alpha, depth):
    """Rounding may move a splat across the 1/255 cut at a few pixels."""
    for actual, expected in ((rendering.colour, colour), (rendering.alpha, alpha)):
        errors = abs(actual - np.asarray(expected))
        assert np.quantile(errors, 0.995) < 2e-4
        assert errors.max() < 1.5 / 255
    assert np.quantile(abs(rendering.depth - np.asarray(depth)), 0.99) < 1e-3


@pytest.mark.parametrize(
    ("camera", "count", "scale"),
    [(OUTSIDE, 300, (0.003, 0.15)), (INSIDE, 300, (0.003, 0.1)), (OUTSIDE, 900, (0.2, 0.5))],
)
def test_matches_the_torch_reference(random_splats, camera, count, scale):
    torch = pytest.importorskip("torch")
    from toolkit.splats import reference

    splats = random_splats(count, scale=scale)
    expected = reference.render(*(torch.tensor(field).double() for field in get_fields(splats)), camera)
    assert expected[1].max() > 0.9
    assert_same_rendering(render(splats, camera, device="cpu"), *expected)


@pytest.mark.parametrize("camera", [OUTSIDE, INSIDE])
def test_projection_matches_gsplat(random_splats, camera):
    torch = pytest.importorskip("torch")
    gsplat = pytest.importorskip("gsplat.cuda._torch_impl")
    splats = replace(random_splats(2000), opacities=np.ones(2000, np.float32))
    splats = replace(splats, rotations_wxyz=splats.rotations_wxyz * 3)
    positions, rotations, scales = (torch.tensor(field).double() for field in get_fields(splats)[:3])
    covariances, _ = gsplat._quat_scale_to_covar_preci(rotations, scales, compute_preci=False)
    view = torch.tensor(camera.world_to_camera)[None]
    intrinsics = torch.tensor(camera.as_intrinsic_matrix())[None]
    outputs = gsplat._fully_fused_projection(positions, covariances, view, intrinsics, camera.width, camera.height)
    radii, centres, depths, conics = (value[0].numpy() for value in outputs[:4])

    actual = projection.project_splats(splats, camera)
    kept = actual.boxes.any(axis=1)
    kept_by_gsplat = radii.all(axis=1)
    assert not (kept & ~kept_by_gsplat).any()
    assert kept.sum() > 0.9 * kept_by_gsplat.sum() > 100  # gsplat rounds its boxes up
    columns = [
        projection.X,
        projection.Y,
        projection.DEPTH,
        projection.CONIC_XX,
        projection.CONIC_XY,
        projection.CONIC_YY,
    ]
    expected = np.column_stack([centres, depths, conics])
    np.testing.assert_allclose(actual.ellipses[kept][:, columns], expected[kept], rtol=1e-4, atol=1e-6)


def test_one_splat_follows_the_closed_form():
    camera = Camera.from_orbit((0, 0, 0), 2, 0, focal_px=100, width=64, height=64)
    fields = [[0.21, 0.11, 0]], [[1, 0, 0, 0]], [[0.04, 0.04, 0]], [0.8], [[1, 0.5, 0]]
    rendering = render(Splats(*map(np.array, fields)), camera, device="cpu")
    # +X is right and +Y is up, so the centre falls on the middle of column 42 in row 26.
    np.testing.assert_allclose(rendering.alpha[26, 42:46], 0.8 * np.exp(-(np.arange(4) ** 2) / 2 / 4.3), rtol=1e-4)
    assert rendering.depth[26, 42] == pytest.approx(2)
    assert rendering.over((0, 0, 1))[26, 42].tolist() == [204, 102, 51]
    np.testing.assert_allclose(rendering.as_rgba()[26, 42], [255, 127.5, 0, 204], atol=0.5)
    assert rendering.over()[0, 0].tolist() == [255, 255, 255]


def test_order_of_splats_and_number_of_threads_do_not_matter(random_splats, monkeypatch):
    splats = random_splats(500)
    expected = render(splats, OUTSIDE, device="cpu").colour
    backwards = Splats(*(field[::-1] for field in get_fields(splats)))
    for threads in (1, 5):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        np.testing.assert_allclose(render(backwards, OUTSIDE, device="cpu").colour, expected, atol=1e-6)


def test_concurrent_renders_match_serial_ones(random_splats):
    scenes = [random_splats(3000, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        renderings = list(pool.map(lambda scene: render(scene, OUTSIDE, device="cpu"), scenes))
    for scene, rendering in zip(scenes, renderings, strict=True):
        np.testing.assert_array_equal(rendering.colour, render(scene, OUTSIDE, device="cpu").colour)


@pytest.mark.parametrize("field", range(5))
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_splats_that_are_not_finite_are_skipped(random_splats, field, value):
    fields = get_fields(random_splats(100))
    expected = render(Splats(*(each[10:] for each in fields)), OUTSIDE, device="cpu")
    fields[field][:10] = value
    np.testing.assert_array_equal(render(Splats(*fields), OUTSIDE, device="cpu").colour, expected.colour)


def test_no_splats_leave_the_background(random_splats):
    assert (render(random_splats(0), OUTSIDE, device="cpu").over() == 255).all()


def test_bad_arguments_are_named(random_splats):
    splats = random_splats(5)
    with pytest.raises(ToolkitError, match=r"opacities have shape \(5, 1\)"):
        render(replace(splats, opacities=splats.opacities[:, None]), OUTSIDE)
    with pytest.raises(ToolkitError, match="device is 'gpu'"):
        render(splats, OUTSIDE, device="gpu")


def test_antialiased_splat_keeps_its_integral_at_any_size():
    camera = Camera.from_orbit((0, 0, 0), 2, 0, focal_px=100, width=32, height=32)
    for sigma_px in (0.4, 1, 3):
        fields = [[0, 0, 0]], [[1, 0, 0, 0]], [[sigma_px / 50] * 3], [0.8], [[1, 1, 1]]
        alpha = render(Splats(*map(np.array, fields), antialiased=True), camera, device="cpu").alpha
        assert alpha.sum() == pytest.approx(0.8 * 2 * np.pi * sigma_px**2, rel=0.03)


@pytest.mark.parametrize("antialiased", [False, True])
def test_cuda_matches_the_cpu(random_splats, antialiased):
    if reason := get_cuda_unavailable_reason():
        pytest.skip(f"needs gsplat on a GPU: {reason}")
    splats = replace(random_splats(2000), antialiased=antialiased)
    assert_same_rendering(render(splats, OUTSIDE, device="cuda"), *astuple(render(splats, OUTSIDE, device="cpu")))


def test_view_dependent_colour_matches_gsplat(random_splats):
    torch = pytest.importorskip("torch")
    gsplat = pytest.importorskip("gsplat.cuda._torch_impl")
    plain = random_splats(200)
    harmonics = np.random.default_rng(1).normal(0, 0.3, (200, 15, 3)).astype(np.float32)
    coefficients = torch.tensor(np.concatenate([dc_from_colours(plain.colours)[:, None], harmonics], axis=1))
    colours = gsplat._spherical_harmonics(3, torch.tensor(plain.positions - OUTSIDE.position).float(), coefficients)
    expected = render(replace(plain, colours=(colours + 0.5).clamp(min=0).numpy()), OUTSIDE, device="cpu")
    assert_same_rendering(render(replace(plain, harmonics=harmonics), OUTSIDE, device="cpu"), *astuple(expected))
