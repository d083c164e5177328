from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER, create_random_networks, save_random_checkpoint
from toolkit import BuildOptions, build_avatar
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose, pose_joints
from toolkit.example import EXAMPLE_PHOTO
from toolkit.models.checkpoint import create_networks
from toolkit.models.config import BIAS, OFFSET, PAPER, SamplingConfig
from toolkit.options import AblationConfig
from toolkit.pipeline.diffusion.gaussians import create_decoder
from toolkit.pipeline.diffusion.residuals import Residuals, apply_residuals
from toolkit.pipeline.diffusion.rigging import match_to_draft
from toolkit.pipeline.diffusion.sampler import COARSE, LOCAL, LocalSampler
from toolkit.pipeline.diffusion.scene import ALPHA
from toolkit.pipeline.diffusion.stage import PaperRefiner, refine_avatar
from toolkit.pipeline.diffusion.views import Views, create_target_cameras
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.preprocess import Limb
from toolkit.pipeline.texture.candidates import ZERO_LEVEL, Candidate
from toolkit.pipeline.texture.texels import Texels
from toolkit.splats import render
from toolkit.splats.packed import pack_gaussians
from toolkit.splats.sheets import orbit_cameras

TRAINED = {"unet": 1, "generator": 1}


def test_untrained_compact_networks_return_draft(scene):
    draft = refine_avatar(
        scene,
        scene.fit.bind_to_world,
        LocalSampler(create_networks(SMALL_COMPACT).requires_grad_(False).as_model()),
        splat_count=40_000,
    )
    np.testing.assert_array_equal(draft.texture, scene.draft.texture)
    np.testing.assert_allclose(draft.splats.positions, scene.draft.splats.positions, atol=1e-6)


def test_candidate_weights_remove_or_strengthen_the_exemplars_folds(scene):
    draft = scene.draft
    texels = Texels.from_surface(draft.surface, 128)
    zeros = np.zeros(len(draft.surface.vertices))

    def compute_change(weight):
        weights = np.outer(zeros + weight, np.eye(len(Candidate))[Candidate.EXEMPLAR])
        residuals = Residuals(zeros, zeros, texels, np.zeros((len(texels.triangle), 3)), weights)
        return (apply_residuals(scene, residuals, 5000).texture.astype(int) - draft.texture).sum(axis=2)

    folds = draft.candidate_map[..., Candidate.EXEMPLAR].astype(int) - ZERO_LEVEL
    removed, doubled = compute_change(-1), compute_change(1)
    assert removed[folds > 10].mean() < -5 < 5 < removed[folds < -10].mean()
    assert doubled[folds < -10].mean() < -5 < 5 < doubled[folds > 10].mean()
    assert not doubled[folds == 0].any()


def test_patterned_fabric_keeps_its_colours(scene):
    candidate_map = scene.draft.candidate_map.copy()
    candidate_map[..., Candidate.FABRIC] = ZERO_LEVEL + 40 * (np.arange(len(candidate_map)) // 4 % 2)
    patterned = replace(scene, draft=replace(scene.draft, candidate_map=candidate_map))
    model = create_random_networks(SMALL_COMPACT).requires_grad_(False).as_model()
    np.testing.assert_array_equal(
        refine_avatar(patterned, None, LocalSampler(model), splat_count=5000).texture, scene.draft.texture
    )


def test_residuals_preserve_input_view_and_depend_on_seed(scene):
    model = create_random_networks(SMALL_COMPACT).requires_grad_(False).as_model()
    first, repeated, other = (
        refine_avatar(scene, None, LocalSampler(model), splat_count=40_000, seed=seed) for seed in (3, 3, 4)
    )
    np.testing.assert_array_equal(first.splats.colours, repeated.splats.colours)
    np.testing.assert_array_equal(first.splats.positions, repeated.splats.positions)
    assert not np.array_equal(first.splats.positions, other.splats.positions)

    change = abs(first.texture.astype(int) - scene.draft.texture).max(axis=2)
    assert (
        change[scene.draft.visibility_map[..., 1] == 255].max()
        == 0
        < change[scene.draft.visibility_map[..., 1] == 0].mean()
    )
    before, after = (
        scene.fit.camera.project(each.matched_surface.pose_vertices(scene.fit)) for each in (scene.draft, first)
    )
    assert abs(after[0] - before[0]).max() < 0.01 and abs(after[1] - before[1]).max() > 1e-4


@pytest.mark.parametrize("joint", [True, False])
def test_generator_runs_at_joint_steps_and_last_step(scene, joint):
    model = (
        create_random_networks(replace(SMALL_PAPER, sampling=SamplingConfig(steps=10))).requires_grad_(False).as_model()
    )
    calls = []
    steps = []

    def run_generator(clean, noisy, conditions, timesteps):
        calls.append((int(timesteps[0]), *clean.shape[:2]))
        return model.generator(clean, noisy, conditions, timesteps)

    method = AblationConfig(joint_diffusion=joint)
    refiner = PaperRefiner(scene, scene, LocalSampler(replace(model, generator=run_generator)), method)
    refiner.generate_parts(progress=lambda *counts: steps.append(counts))
    expected = [(801, 1, 4), (701, 1, 4), (601, 1, 4), (501, 1, 4), (1, 1, 4), (401, 3, 5), (1, 3, 5)]
    assert calls == [call for call in expected if joint or call[0] == 1]
    assert steps == [(done, 15) for done in range(1, 16)]
    assert (COARSE.list_timesteps(model.config)[0], LOCAL.list_timesteps(model.config)[0]) == (901, 401)


def test_matching_separates_adjacent_limbs(scene):
    pose = get_a_pose()
    for side, sign in (("Left", -1), ("Right", 1)):  # arms down the sides
        cosine, sine = np.cos(np.radians(76)), sign * np.sin(np.radians(76))
        pose[JOINT_INDEX[side + "Arm"]] = [[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]
    close = replace(scene, target_frames=pose_joints(scene.fit.bind_to_world, pose))
    splats = close.splats
    limb_weights = compute_limb_weights(splats.skin)
    on_arm = limb_weights[:, [Limb.LEFT_ARM, Limb.RIGHT_ARM, Limb.LEFT_HAND, Limb.RIGHT_HAND]].sum(axis=1)
    # Baggier than the draft, so that a sleeve reaches past the middle of the gap.
    looser = replace(splats, positions=splats.positions + 0.015 * close.orbit.scale * close.splat_normals)
    matches, _ = match_to_draft(pack_gaussians(looser), close)
    nearest = KDTree(splats.positions).query(looser.positions[::8])[1]
    error_rate, nearest_error_rate = (
        (abs(on_arm[found] - on_arm[::8]) > 0.9).mean() for found in (matches[::8], nearest)
    )
    assert error_rate < 0.7 * nearest_error_rate and error_rate < 0.01


@pytest.mark.parametrize(("config", "pose"), [(SMALL_PAPER, "t"), (SMALL_COMPACT, "input")], ids=["paper", "compact"])
def test_build_runs_checkpoint_of_either_preset(config, pose, tmp_path):
    save_random_checkpoint(replace(config, trained_steps=TRAINED), tmp_path / "model")
    options = BuildOptions(quality="standard", model=tmp_path / "model", backend="torch", pose=pose, splats=30_000)
    stages = []
    avatar = build_avatar(EXAMPLE_PHOTO, options, progress=stages.append)
    assert avatar.report["backend"] == "torch" and f"refine [{'#' * 20}]" in stages
    assert 25_000 < len(avatar.asset.splats) <= 30_000
    assert np.isfinite(pack_gaussians(avatar.asset.splats)).all()
    silhouette = render(avatar.photo_asset.splats, avatar.photo_camera).alpha > 0.5
    assert (silhouette & (avatar.observation.matte > 0.5)).sum() > 0.97 * (avatar.observation.matte > 0.5).sum()


def test_onnx_runtime_and_torch_build_same_avatar():
    options = {"quality": "standard", "device": "cpu", "motion": (), "splats": 80_000}
    onnx, eager = (build_avatar(EXAMPLE_PHOTO, BuildOptions(backend=name, **options)) for name in ("auto", "torch"))
    assert (onnx.report["backend"], eager.report["backend"]) == ("onnxruntime float32", "torch")
    for camera in orbit_cameras(eager.asset.splats.positions, [0, 90, 180, 270], width=512, height=512):
        actual, expected = (render(avatar.asset.splats, camera, device="cpu") for avatar in (onnx, eager))
        errors = (actual.colour - expected.colour)[expected.alpha > 0.01]  # the background would inflate the PSNR
        assert errors.any()
        assert -10 * np.log10(np.square(errors).mean()) > 50


@pytest.mark.slow
def test_full_size_paper_preset_completes_short_schedule(scene):
    """Two steps: one joint, at t = 501, and the last. The local parts then take that last step too."""
    torch.manual_seed(0)
    model = (
        create_networks(replace(PAPER, sampling=SamplingConfig(steps=2, guidance=1)))
        .eval()
        .requires_grad_(False)
        .as_model()
    )
    draft = refine_avatar(scene, None, LocalSampler(model), splat_count=40_000, method=AblationConfig(parts=("head",)))
    assert np.isfinite(pack_gaussians(draft.splats)).all() and len(draft.splats.skin.weights) == len(draft.splats)


def test_residual_decoder_renders_draft_plus_colour_change(scene):
    views = Views.from_scenes(
        scene, scene, "upper", create_target_cameras(scene, "upper", 64), with_condition_maps=True
    )
    decoder = create_decoder(views, scene.splats, scene.splat_normals, np.asarray)
    draft = np.moveaxis(views.condition_maps[1:], 3, 1) / 255
    maps = np.zeros((5, OFFSET.stop, 64, 64), np.float32)
    np.testing.assert_allclose(decoder.create_renderer(views)(maps), draft[:, :3], atol=1e-5)
    maps[:, BIAS] = -0.2
    changes = (decoder.create_renderer(views)(maps) - draft[:, :3]).mean(axis=1)
    assert np.median(changes[draft[:, ALPHA] == 1]) == pytest.approx(-0.2, abs=0.01)
    assert abs(changes[draft[:, ALPHA] == 0]).max() < 1e-5
