"""The texture stage, on the example's observation with one difficulty added at a time."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.pipeline.geometry.helpers import add_green_polygon, create_orbit_camera, erode_mask
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import downsample_image, sample_nearest
from toolkit.geometry.raster import rasterise_mesh
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.garment import Edge, classify_points
from toolkit.pipeline.geometry.projection import PhotoProjection
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.texture import texture_avatar
from toolkit.pipeline.texture.baking import bake_texture
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.inpainting import Inpainter
from toolkit.pipeline.texture.maps import MaterialMaps
from toolkit.pipeline.texture.photo_sampling import PhotoSamples
from toolkit.pipeline.texture.shoes import estimate_sole_colour
from toolkit.pipeline.texture.skin import estimate_skin_colour
from toolkit.pipeline.texture.splat_sampling import SplatLayout
from toolkit.pipeline.texture.texels import Texels
from toolkit.splats import render

CHEST = [(-0.07, 1.14, 0.12), (0.07, 1.14, 0.12), (0.07, 1.3, 0.12), (-0.07, 1.3, 0.12)]


def build_coarse_avatar(observation, fit):
    return texture_avatar(
        build_geometry(observation, fit), observation, fit, splat_count=60_000, seed=0, texture_size=1024
    )


def is_green(colours):
    return colours[..., 1] - colours[..., [0, 2]].max(axis=-1) > 0.25


@pytest.fixture(scope="module")
def geometry(observation, fit):
    return build_geometry(observation, fit)


def test_chest_print_is_not_copied_to_the_back(observation, fit):
    splats = build_coarse_avatar(add_green_polygon(observation, fit, CHEST, Layer.INNER_TOP, Limb.TORSO), fit).splats
    assert is_green(render(splats, create_orbit_camera(0)).colour).sum() > 800
    assert not is_green(render(splats, create_orbit_camera(180)).colour).any()


@pytest.mark.parametrize(
    ("layer", "limb"), [(Layer.OBJECT, Limb.BACKGROUND), (Layer.BEARD, Limb.TORSO), (Layer.SKIN, Limb.LEFT_HAND)]
)
def test_occluder_is_not_baked(observation, fit, layer, limb):
    occluded = add_green_polygon(observation, fit, CHEST, layer, limb)
    avatar = build_coarse_avatar(occluded, fit)
    points = avatar.splat_points
    on_top = classify_points(avatar.surface, avatar.garments, points.triangle, points.barycentric) == Layer.INNER_TOP
    assert on_top.any()
    assert not is_green(avatar.splats.colours[on_top]).any()


@pytest.mark.parametrize("splat_count", [10_000, 200_000])
def test_splats_have_the_requested_count_and_no_holes(geometry, observation, fit, splat_count):
    avatar = texture_avatar(geometry, observation, fit, splat_count=splat_count, seed=0, texture_size=512)
    assert 0.9 * splat_count <= len(avatar.splats) <= splat_count  # those between strands of hair are dropped
    for camera in (create_orbit_camera(0), create_orbit_camera(100, 50), create_orbit_camera(200, -60)):
        interior = erode_mask(rasterise_mesh(avatar.surface.vertices, avatar.surface.base_triangles, camera).covered)
        assert render(avatar.splats, camera).alpha[interior].min() > 0.9


def test_splats_are_finest_on_the_features_and_on_a_sharp_face(geometry):
    def count_splats(is_face_sharp):
        layout = SplatLayout.from_shapes([(geometry.surface, [])], 30_000, is_face_sharp=is_face_sharp)
        sigmas = layout.splat_sets[0].scales.max(axis=1)
        is_finest = layout.densities == layout.densities.max()
        assert np.median(sigmas[is_finest]) < 0.3 * np.median(sigmas)
        return is_finest.sum()

    assert count_splats(True) > 1.3 * count_splats(False)


def test_shoes_get_the_sole_that_the_photo_shows(observation, fit):
    is_shoe = observation.layer == Layer.SHOES
    on_rim = is_shoe & (np.roll(observation.matte, -round(0.025 * fit.px_per_metre), axis=0) < 0.5)
    painted = replace(observation, colour=np.where(on_rim[..., None], np.uint8([0, 255, 0]), observation.colour))
    assert estimate_sole_colour(painted, fit.px_per_metre) == pytest.approx([0, 1, 0])
    assert estimate_sole_colour(replace(observation, layer=observation.layer * ~is_shoe), fit.px_per_metre) is None


def test_splat_visibility_is_one_on_the_chest_and_zero_on_the_back(geometry, observation, fit):
    avatar = texture_avatar(geometry, observation, fit, splat_count=60_000, seed=0, texture_size=1024)
    x, y, z = avatar.splats.positions.T
    torso = (abs(x) < 0.07) & (abs(y - 1.2) < 0.08)
    assert avatar.splat_visibility[torso & (z > 0.05)].mean() > 0.95
    assert avatar.splat_visibility[torso & (z < -0.05)].max() == 0


def test_outlier_on_a_hand_is_rejected_without_modifying_the_samples(geometry, observation, fit):
    surface = geometry.matched_surface
    texels = Texels.from_surface(surface, 256)
    projection = PhotoProjection.from_surface(surface, fit, observation)
    photos = PhotoSamples.from_photos(surface, texels, np.full(len(texels.triangle), Layer.SKIN), projection, 600, ())
    on_hand = texels.interpolate_values(surface.limb_weights)[:, Limb.LEFT_HAND] > 0.999
    outliers = np.flatnonzero(on_hand & (photos.combined.visibility > 0.1))[::10]
    photos.combined.colour[outliers] = 0, 1, 0
    original = pickle.dumps(photos)
    inpainter = Inpainter(surface, fit.bind_to_world[:, :3, 3], photos, np.full(3, 0.5), None, seed=0)
    result = inpainter.inpaint_texture(GarmentTexels.from_garments(surface, geometry.garments, texels))
    assert len(outliers) and result.photo_weights[outliers].max() < 0.01
    assert pickle.dumps(photos) == original


def test_vivid_object_that_is_labelled_as_a_bare_arm_is_not_baked(geometry, observation, fit):
    on_arm = np.isin(observation.limb, (Limb.LEFT_ARM, Limb.LEFT_HAND)) & (observation.layer == Layer.SKIN)
    painted = replace(observation, colour=np.where(on_arm[..., None], np.uint8([0, 255, 0]), observation.colour))
    baked = bake_texture(geometry, painted, fit, size=512, seed=0)
    texels = Texels.from_surface(geometry.surface, 512)
    is_bare = (texels.interpolate_scalar(geometry.surface.arm_weights) > 0.5) & (
        classify_points(geometry.surface, geometry.garments, texels.triangle, texels.barycentric) == Layer.SKIN
    )
    assert on_arm.any()
    assert is_green(baked.colour[texels.covered][is_bare] / 255).mean() < 0.005


def test_undetectable_face_is_replaced_by_the_generic_face(observation, fit):
    face_mask = np.zeros(observation.matte.shape, np.uint8)
    cv2.fillConvexPoly(face_mask, cv2.convexHull(observation.landmarks.face[:, :2].astype(np.int32)), 1)
    blocks = np.random.default_rng(0).integers(60, 220, (90, 60, 1), np.uint8) * np.array([1, 0.75, 0.6])
    noise = cv2.resize(blocks.astype(np.uint8), face_mask.shape[::-1], interpolation=cv2.INTER_NEAREST)
    without_landmarks = replace(observation, landmarks=replace(observation.landmarks, face=None))
    noisy = replace(without_landmarks, colour=np.where(face_mask[..., None], noise, observation.colour))
    replaced = build_coarse_avatar(noisy, fit)
    head = fit.bind_to_world[JOINT_INDEX["Head"], :3, 3]
    camera = Camera.from_orbit(head, 2, 0, focal_px=1300, width=256, height=256)
    assert detect_face(render(replaced.splats, camera).over()) is not None
    # An intact face is kept even without landmarks.
    assert build_coarse_avatar(without_landmarks, fit).splat_visibility.sum() > replaced.splat_visibility.sum() + 500


def paint_layers(observation, colours):
    colour = observation.colour.copy()
    for layer, value in colours.items():
        colour[observation.layer == layer] = value
    return replace(observation, colour=colour)


def test_colour_changes_at_the_garment_boundaries_on_the_back(geometry, observation, fit):
    painted = paint_layers(observation, {Layer.INNER_TOP: (20, 180, 20)})
    avatar = texture_avatar(geometry, painted, fit, splat_count=60_000, seed=0, texture_size=1024)
    points = avatar.splat_points
    on_top = classify_points(avatar.surface, avatar.garments, points.triangle, points.barycentric) == Layer.INNER_TOP
    on_back = avatar.splats.positions[:, 2] < -0.03
    assert (is_green(avatar.splats.colours) != on_top)[on_back].sum() < 0.03 * (on_top & on_back).sum()


def test_plain_dark_cloth_gets_detail_on_the_back_but_no_hue(geometry, observation, fit):
    painted = paint_layers(observation, {Layer.TROUSERS: (25, 25, 25)})
    avatar = texture_avatar(geometry, painted, fit, splat_count=60_000, seed=0, texture_size=1024)
    _, y, z = avatar.splats.positions.T
    on_back = (abs(y - 0.6) < 0.25) & (z < -0.03)
    colours = avatar.splats.colours[on_back]
    assert colours.mean() == pytest.approx(0.1, abs=0.02)
    assert colours[:, 0].std() > 0.01
    assert np.ptp(colours, axis=1).mean() < 0.005
    normals = sample_nearest(avatar.maps.normal_map, avatar.splat_points.uvs[on_back] * len(avatar.maps.normal_map))
    assert normals[:, :2].std() > 3


def test_texture_size_changes_only_the_resolution(geometry, observation, fit):
    small, large = (bake_texture(geometry, observation, fit, size=size, seed=0) for size in (1024, 2048))
    assert (large.colour.shape, large.maps.normal_map.shape) == ((2048, 2048, 3), (1024, 1024, 3))
    assert set(np.unique(large.maps.id_map)) >= {Layer.SKIN, Layer.HAIR, Layer.INNER_TOP, Layer.TROUSERS, Layer.SHOES}
    visible = small.visibility_map[..., 0] == 255
    assert cv2.absdiff(downsample_image(large.colour, 2), small.colour)[visible].mean() < 3


def test_normal_map_tilts_away_from_rising_relief(geometry):
    texels = Texels.from_surface(geometry.surface, 256)
    rows, columns = np.nonzero(texels.covered)
    zeros = np.zeros(len(rows), np.uint8)
    maps = MaterialMaps.from_texels(
        geometry.surface, texels, 512, layers=zeros, alpha=zeros + 1.0, height=0.002 * (columns - rows)
    )
    assert maps.alpha_map is None
    assert (np.median(maps.normal_map[texels.covered], axis=0)[:2] < 120).all()


def test_skin_colour_ignores_an_object_over_an_undetected_face(geometry, observation, fit):
    surface = geometry.matched_surface
    texels = Texels.from_surface(surface, 256)
    projection = PhotoProjection.from_surface(surface, fit, observation)
    samples = projection.sample_points(texels.triangle, texels.barycentric, np.arange(len(texels.triangle)))
    expected = estimate_skin_colour(surface, texels, samples, has_face=True)
    samples.colour[texels.find_indices(surface.head_weights > 0.5)] = 0, 1, 0
    assert estimate_skin_colour(surface, texels, samples, has_face=False) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(("half_length", "expected"), [(0.3, True), (0.04, False)], ids=["belt", "buckle"])
def test_belt_continues_around_the_back(geometry, observation, fit, half_length, expected):
    top = next(garment for garment in geometry.garments if garment.layer == Layer.INNER_TOP)
    vertices = geometry.surface.vertices
    on_edge = (abs(top.get_distances(geometry.surface, Edge.HEM)) < 0.005) & (geometry.surface.arm_weights == 0)
    height = np.median(vertices[on_edge & (vertices[:, 2] > 0.05), 1])
    corners = [(x * half_length, height + y * 0.02, 0.12) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    painted = replace(
        observation, colour=add_green_polygon(observation, fit, corners, Layer.TROUSERS, Limb.TORSO).colour
    )
    splats = texture_avatar(geometry, painted, fit, splat_count=40_000, seed=0, texture_size=1024).splats
    x, y, z = splats.positions.T
    is_belt = is_green(splats.colours) & (z < -0.03) & (abs(x) < 0.08)
    assert (is_belt.sum() > 30) == expected
    assert (abs(y[is_belt] - height) < 0.08).all()
