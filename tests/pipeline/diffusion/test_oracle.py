"""The sampler, composition and rigging, with oracle networks."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from exporters.gaussians import decompose_factors
from exporters.vectors import normalise_vectors
from toolkit.datasets.examples.prepare import build_draft_scene
from toolkit.datasets.examples.sources import list_model_subjects
from toolkit.datasets.sampling import RandomSampler
from toolkit.evaluate.images import compute_psnr
from toolkit.models.codec import encode_patches
from toolkit.models.config import PAPER, GeneratorConfig, SamplingConfig
from toolkit.models.model import Model
from toolkit.models.schedule import NoiseSchedule
from toolkit.options import LOCAL_PARTS, AblationConfig
from toolkit.pipeline.diffusion.rigging import merge_generated_splats
from toolkit.pipeline.diffusion.sampler import LocalSampler
from toolkit.pipeline.diffusion.stage import PaperRefiner
from toolkit.pipeline.diffusion.views import create_target_cameras
from toolkit.splats import render
from toolkit.splats.packed import POSITION, unpack_gaussians

SIZE = 256
CONFIG = replace(
    PAPER, view_size=SIZE, vae=None, generator=GeneratorConfig(size=SIZE), sampling=SamplingConfig(steps=4, guidance=2)
)


def create_true_maps(view, colours):
    """Return LGM's raw maps [14, H, W]: a disc on the true surface at each pixel, in the given colours."""
    camera = view.camera
    covered = view.image[..., 3] > 250
    depth = view.depth + camera.world_to_camera[2, 3]
    points = camera.unproject(np.indices(depth.shape).T + 0.5, depth)
    pixel = 1.5 / camera.focal_px
    edges = []
    for axis in (1, 0):  # towards the closer neighbour, so that no disc bridges a gap
        ahead, behind = np.roll(points, -1, axis) - points, points - np.roll(points, 1, axis)
        lengths = [np.linalg.norm(edge, axis=2, keepdims=True) for edge in (ahead, behind)]
        edge = np.where(lengths[0] < lengths[1], ahead, behind)
        edges.append(edge)
        covered &= np.minimum(*lengths)[..., 0] < 2 * pixel  # or its depth is a mix of two surfaces'
    factors = 0.55 * np.stack([*edges, 0.1 * pixel * normalise_vectors(np.cross(*edges))], axis=3).reshape(-1, 3, 3)
    rotations, scales = (each.reshape(*depth.shape, -1) for each in decompose_factors(factors))
    columns = [points, np.where(covered, 6, -20)[..., None], np.log(np.expm1(10 * scales + 1e-6)), rotations]
    colours = (2 * colours - 1).clamp(-0.999, 0.999).atanh()
    return torch.cat([torch.from_numpy(np.dstack(columns)).float().permute(2, 0, 1), colours])


def create_oracle(scene, truth):
    """The U-Net returns the true noise. The generator uses the true depths, and the colours of its input."""
    alphas = torch.from_numpy(NoiseSchedule.from_config(CONFIG).alphas_cumprod).float()
    known = {
        len(parts): [[truth(part, camera) for camera in create_target_cameras(scene, part, SIZE)] for part in parts]
        for parts in (["full"], LOCAL_PARTS)
    }

    def run_unet(latents, conditions, timesteps):
        images = np.array([[view.image[..., :3] for view in views] for views in known[len(latents) // 2]] * 2)
        clean = functional.pad(encode_patches(torch.from_numpy(images).movedim(-1, 2) / 255), (0, 0, 0, 0, 0, 0, 1, 0))
        return (latents - alphas[timesteps[0]].sqrt() * clean) / (1 - alphas[timesteps[0]]).sqrt()

    def run_generator(clean, noisy, conditions, timesteps):
        sets = zip(known[len(clean)], clean[:, 1:], strict=True)
        maps = torch.stack([torch.stack(list(map(create_true_maps, views, colours))) for views, colours in sets])
        return functional.pad(maps, (0, 0, 0, 0, 0, 0, 1, 0))

    return Model(CONFIG, run_unet, run_generator, torch_device="cpu")


@pytest.fixture(scope="module")
def reconstruction(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("character")
    (directory / "one.glb").write_bytes((shared_data / "characters" / "White_F_3_Busi.glb").read_bytes())
    subject = next(iter(list_model_subjects(directory, 1).values()))()
    source = build_draft_scene(subject.photo, 60_000, 0)
    _, (target, truth) = subject.iterate_poses(source, RandomSampler(1))
    refiner = PaperRefiner(source, target, LocalSampler(create_oracle(target, truth)), AblationConfig())
    generated = refiner.generate_parts()
    return refiner, truth, generated, refiner.select_splats(generated)


def concatenate_selected(generated, masks):
    return torch.cat([each.splats.gaussians[mask] for each, mask in zip(generated, masks, strict=True)])


def test_reconstruction_has_no_floaters_or_seams(reconstruction):
    refiner, truth, generated, masks = reconstruction
    target = refiner.target
    splats = unpack_gaussians(concatenate_selected(generated, masks).numpy())
    for azimuth in (20, 135, 250, 315):
        true = truth("full", target.orbit.create_camera("full", azimuth, 1024))
        rendering = render(splats, true.camera)
        assert compute_psnr(rendering.over(), true.image[..., :3]) > 25
        near, deep = (grow(true.image[..., 3], np.ones((21, 21))) / 255 for grow in (cv2.dilate, cv2.erode))
        assert rendering.alpha[near == 0].max() < 0.1
        # Four level views miss a little under the arms and the chin. A seam would be a band across the person.
        gaps = (deep == 1) & (rendering.alpha < 0.9)
        wide = (deep == 1).sum(axis=1) > 20
        assert gaps.sum() < 0.005 * (deep == 1).sum()
        assert (gaps.sum(axis=1) / (deep == 1).sum(axis=1).clip(1))[wide].max() < 0.3


def test_each_region_comes_from_its_finest_part(reconstruction):
    _, _, generated, masks = reconstruction
    heights = {each.splats.part: each.splats.positions[mask, 1] for each, mask in zip(generated, masks, strict=True)}
    assert heights["upper"].max() < np.quantile(heights["head"], 0.3)  # the shoulders' tips are not in its views
    assert np.quantile(heights["lower"], 0.99) < np.quantile(heights["upper"], 0.01) + 0.03
    assert not any(each.splats.covers_points(generated[0].splats.positions[masks[0]]).any() for each in generated[1:])


def test_injected_floaters_and_duplicates_are_removed(reconstruction):
    refiner, _, generated, masks = reconstruction
    coarse, upper, lower, head = generated
    solid = upper.splats.gaussians[upper.splats.gaussians[:, 3] > 0.9]
    rng = torch.Generator().manual_seed(0)
    specks, cloud = solid[:40].clone(), solid[40:340].clone()
    specks[:, POSITION] = torch.rand(40, 3, generator=rng) * torch.tensor([0.5, 0.5, 0.1]) + torch.tensor(
        [-0.25, 0, 0.2]
    )
    cloud[:, POSITION] = 0.01 * torch.randn(300, 3, generator=rng) + torch.tensor([0.0, 0.3, -0.25])
    others = concatenate_selected(generated[2:], masks[2:])
    injected = torch.cat([specks, cloud, others[::7]])
    corrupted = replace(upper, splats=replace(upper.splats, gaussians=torch.cat([injected, upper.splats.gaussians])))
    mask = refiner.select_splats([coarse, corrupted, lower, head])[1][: len(injected)]
    assert not mask[:340].any()
    assert mask[340:].mean() < 0.01
    direct_refiner = replace(refiner, ablation=AblationConfig(visibility_aware=False))
    assert direct_refiner.select_splats([coarse, corrupted, lower, head])[1].all()


def test_rigged_splats_return_to_generated_positions(reconstruction):
    refiner, truth, generated, masks = reconstruction
    target = refiner.target
    posed = replace(target, draft=merge_generated_splats(target, concatenate_selected(generated, masks), 60_000))
    assert np.allclose(posed.draft.splats.skin.weights.sum(axis=1), 1, atol=1e-5)
    true = truth("full", target.orbit.create_camera("full", 160, 1024))
    in_world = target.orbit.camera_to_world(true.camera)
    before, after = (render(each.splats, each.orbit.camera_from_world(in_world)).over() for each in (target, posed))
    assert compute_psnr(after, true.image[..., :3]) > max(compute_psnr(before, true.image[..., :3]) + 1, 25)
