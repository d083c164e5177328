import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from safetensors.torch import load_file, save_file

from tests.models.small_models import SMALL_COMPACT, SMALL_PAPER, create_random_networks
from toolkit import BuildOptions, ToolkitError, build_avatar
from toolkit.example import EXAMPLE_PHOTO
from toolkit.models.checkpoint import create_networks, load_checkpoint, save_checkpoint
from toolkit.models.codec import decode_patches, encode_patches
from toolkit.models.config import (
    CANDIDATE_FEATURE_COUNT,
    CANDIDATE_WEIGHTS,
    GENERATOR_CONDITION_CHANNELS,
    PAPER,
    PATCH_FEATURE_COUNT,
    UNET_CONDITION_CHANNELS,
    CompactConfig,
)
from toolkit.models.files import find_model, hash_checkpoint, read_config
from toolkit.models.paper import PaperGenerator


def sample_normal(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype("float32"))


@torch.no_grad()
def test_paper_generator_reproduces_lgm_big(shared_data, tmp_path):
    reference = shared_data.parent / "reference"
    weights = {}
    for line in (reference / "lgm_big_keys.tsv").read_text().splitlines()[1:]:
        key, sizes = line.split("\t")
        values = sample_normal(key, shape := tuple(map(int, sizes.split("x"))))
        weights[key] = values / np.prod(shape[1:]) ** 0.5 if len(shape) > 1 else 0.1 * values + key.endswith("weight")
    save_file(weights, path := tmp_path / "lgm.safetensors")
    del weights
    generator = PaperGenerator(PAPER).eval()
    generator.load_lgm(path)
    path.unlink()

    inputs = sample_normal("input", (4, 9, 64, 64))[None]
    clean = inputs[:, :, :3] * generator.std + generator.mean
    conditions = torch.cat([inputs[:, :, 3:], torch.rand(1, 4, GENERATOR_CONDITION_CHANNELS - 6, 64, 64)], dim=2)
    maps = generator(clean, torch.rand_like(clean), conditions, torch.tensor([700]))
    assert abs(maps[0].numpy() - np.load(reference / "lgm_big_output.npy")).max() < 1e-3


@pytest.fixture
def stable_diffusion(tmp_path):
    torch.manual_seed(1)
    unet, vae = UNet2DConditionModel(**SMALL_PAPER.unet).eval(), AutoencoderKL(**SMALL_PAPER.vae).eval()
    unet.save_pretrained(tmp_path / "unet")
    vae.save_pretrained(tmp_path / "vae")
    return tmp_path, unet, vae


@torch.no_grad()
def test_single_view_unet_equals_stable_diffusion(stable_diffusion):
    directory, unet, vae = stable_diffusion
    networks = create_random_networks(SMALL_PAPER)
    networks.load_stable_diffusion(directory)
    latents, conditions, timesteps = (
        torch.randn(2, 1, 4, 8, 8),
        torch.randn(2, 1, UNET_CONDITION_CHANNELS, 8, 8),
        [3, 800],
    )
    expected = unet(latents[:, 0], torch.tensor(timesteps), networks.unet.context.expand(2, -1, -1)).sample
    torch.testing.assert_close(networks.unet(latents, conditions, torch.tensor(timesteps))[:, 0], expected)

    images = torch.rand(2, 3, 64, 64)
    model = networks.as_model()
    torch.testing.assert_close(model.decode(model.encode(images)), vae(2 * images - 1).sample / 2 + 0.5)


def test_paper_preset_has_published_parameter_counts():
    with torch.device("meta"):
        networks = create_networks(PAPER)
    unet, vae = (sum(each.numel() for each in network.parameters()) for network in (networks.unet.unet, networks.vae))
    assert (unet - 320 * UNET_CONDITION_CHANNELS * 9, vae) == (859_520_964, 83_653_863)


@torch.no_grad()
@pytest.mark.parametrize(("side", "crosses"), [(32, True), (66, False)])  # the coarsest maps are half as wide
def test_cross_view_attention_applies_to_small_maps_within_subject(side, crosses):
    unet = create_random_networks(SMALL_PAPER).unet
    timesteps = torch.tensor([500, 500])
    latents, conditions = torch.randn(2, 2, 4, side, side), torch.randn(2, 2, UNET_CONDITION_CHANNELS, side, side)
    changed = latents.clone()
    changed[0, 0] += 1
    is_changed = (unet(changed, conditions, timesteps) - unet(latents, conditions, timesteps)).abs().amax(
        dim=(2, 3, 4)
    ) > 1e-5
    assert is_changed.tolist() == [[True, crosses], [False, False]]


@torch.no_grad()
def test_unet_is_equivariant_to_view_order():
    unet = create_random_networks(SMALL_PAPER).unet
    order = [4, 0, 5, 2, 1, 3]
    latents, conditions, timesteps = (
        torch.randn(1, 6, 4, 8, 8),
        torch.randn(1, 6, UNET_CONDITION_CHANNELS, 8, 8),
        torch.tensor([9]),
    )
    shuffled = unet(latents[:, order], conditions[:, order], timesteps)
    torch.testing.assert_close(shuffled, unet(latents, conditions, timesteps)[:, order], atol=1e-4, rtol=1e-4)


def test_compact_codec_is_lossless():
    images = torch.rand(2, 3, 16, 8)
    torch.testing.assert_close(decode_patches(encode_patches(images)), images)


@pytest.mark.parametrize("config", [SMALL_PAPER, SMALL_COMPACT], ids=["paper", "compact"])
def test_checkpoint_round_trip(config, tmp_path):
    networks = create_random_networks(config)
    save_checkpoint(networks, tmp_path)
    loaded = load_checkpoint(find_model(tmp_path))
    digest = hash_checkpoint(tmp_path)
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    assert loaded.config == networks.config
    torch.testing.assert_close(loaded.state_dict(), networks.half().float().state_dict(), atol=0, rtol=0)
    assert not any(buffer.is_meta for buffer in loaded.buffers())
    save_checkpoint(create_random_networks(networks.config, seed=1), tmp_path)
    assert hash_checkpoint(tmp_path) != digest


@torch.no_grad()
def test_version_1_checkpoint_gives_stored_outputs():
    """The directory and its outputs were written by the release of that format."""
    directory = Path(__file__).with_name("version_1")
    timesteps = torch.tensor([400])
    networks = load_checkpoint(directory)
    expected = np.load(directory / "outputs.npz")

    def create_conditions(name, count):
        parts = {"draft": 256, "traits": PATCH_FEATURE_COUNT, name: count}
        return torch.cat([sample_normal(part, (1, 2, channels, 4, 4)) for part, channels in parts.items()], dim=2)

    latents = networks.unet(
        sample_normal("latents", (1, 2, 48, 4, 4)), create_conditions("unet", UNET_CONDITION_CHANNELS), timesteps
    )
    images = (sample_normal(name, (1, 2, 3, 16, 16)) for name in ("clean", "noisy"))
    maps = networks.generator(*images, create_conditions("generator", GENERATOR_CONDITION_CHANNELS), timesteps)
    np.testing.assert_allclose(latents, expected["unet"], atol=1e-4)
    np.testing.assert_allclose(maps[:, :, : CANDIDATE_WEIGHTS.start], expected["generator"], atol=1e-4)
    assert not maps[:, :, CANDIDATE_WEIGHTS].any()


@torch.no_grad()
def test_version_2_checkpoint_ignores_candidates_and_keeps_other_outputs(tmp_path):
    save_checkpoint(create_random_networks(SMALL_COMPACT), tmp_path)
    stored = load_checkpoint(tmp_path)
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 2}))
    migrated = load_checkpoint(tmp_path)

    def run_networks(networks, candidate_scale):
        features = sample_normal("draft", (1, 2, 256 + PATCH_FEATURE_COUNT, 4, 4))
        features[:, :, -CANDIDATE_FEATURE_COUNT:] *= candidate_scale
        unet_conditions, generator_conditions = (
            torch.cat([features, sample_normal("conditions", (1, 2, count, 4, 4))], dim=2)
            for count in (UNET_CONDITION_CHANNELS, GENERATOR_CONDITION_CHANNELS)
        )
        timesteps = torch.tensor([400])
        images = sample_normal("images", (2, 1, 2, 3, 16, 16))
        latents = networks.unet(sample_normal("latents", (1, 2, 48, 4, 4)), unet_conditions, timesteps)
        return latents, *networks.generator(*images, generator_conditions, timesteps).split(5, dim=2)

    *outputs, candidate_weights = run_networks(migrated, 1)
    *expected, stored_weights = run_networks(stored, 0)
    torch.testing.assert_close(outputs, expected)
    assert stored_weights.any() and not candidate_weights.any()


def test_config_keeps_stored_keys():
    stored = json.loads((find_model("compact") / "config.json").read_bytes())
    config = read_config(find_model("compact"))
    assert isinstance(config, CompactConfig)
    assert json.loads(json.dumps(config.to_json())) | {"format_version": 3} == stored


def test_loading_names_mismatched_tensors(tmp_path):
    save_checkpoint(create_networks(SMALL_COMPACT), tmp_path)
    weights = load_file(tmp_path / "generator.safetensors")
    weights |= {"stray": weights.pop("conv.bias"), "unet.norm_out.weight": torch.ones(3)}
    save_file({key: value.clone() for key, value in weights.items()}, tmp_path / "other")
    (tmp_path / "other").replace(tmp_path / "generator.safetensors")
    with pytest.raises(
        ToolkitError, match=r"missing \(conv.bias\).*unused \(stray\).*norm_out.weight is \[3\], expected \[8\]"
    ):
        load_checkpoint(tmp_path)
    (tmp_path / "unet.safetensors").write_bytes(b"not tensors")
    with pytest.raises(ToolkitError, match=r"cannot read the weights .*unet\.safetensors"):
        load_checkpoint(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 4}))
    with pytest.raises(ToolkitError, match="format version 4"):
        load_checkpoint(tmp_path)


def test_build_rejects_untrained_or_missing_model_first(tmp_path):
    save_checkpoint(create_networks(SMALL_COMPACT), tmp_path)
    for model, cause in ((tmp_path, "untrained unet and generator"), (tmp_path / "typo", "not a directory")):
        with pytest.raises(ToolkitError, match=cause):
            build_avatar(EXAMPLE_PHOTO, BuildOptions(quality="standard", model=model), progress=pytest.fail)
