"""The noise schedule against diffusers' DDIMScheduler, and the array operations against torch's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler
from torch.nn import functional

from toolkit.models.arrays import downsample_maps, shuffle_pixels, unshuffle_pixels
from toolkit.models.config import COMPACT, PAPER, SamplingConfig
from toolkit.models.schedule import NoiseSchedule

pytestmark = pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.clone], ids=["numpy", "torch"])


@pytest.mark.parametrize("steps", [2, 4, 7, 50])
@pytest.mark.parametrize("preset", [COMPACT, PAPER], ids=["compact", "paper"])
def test_schedule_matches_diffusers(preset, steps, convert):
    schedule = NoiseSchedule.from_config(replace(preset, sampling=SamplingConfig(steps=steps)))
    scheduler = DDIMScheduler(prediction_type=preset.prediction_type, **preset.scheduler)
    scheduler.set_timesteps(steps)
    assert schedule.timesteps == scheduler.timesteps.tolist()
    prediction, noisy = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    for timestep in schedule.timesteps[:-1]:
        clean = schedule.predict_clean(convert(prediction), convert(noisy), timestep)
        actual = schedule.step(clean, convert(noisy), timestep)
        assert actual.dtype == convert(noisy).dtype
        np.testing.assert_allclose(actual, scheduler.step(prediction, timestep, noisy).prev_sample, atol=1e-4)
    timesteps = np.array([0, 500, 999])
    expected = scheduler.add_noise(prediction, noisy, torch.from_numpy(timesteps))
    np.testing.assert_allclose(schedule.add_noise(convert(prediction), convert(noisy), timesteps), expected, atol=1e-4)


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_pixel_operations_match_torch(factor, convert):
    maps = torch.randn(2, 3, 8, 12, generator=torch.Generator().manual_seed(0))
    patches = unshuffle_pixels(convert(maps), factor)
    np.testing.assert_array_equal(patches, functional.pixel_unshuffle(maps, factor))
    np.testing.assert_array_equal(shuffle_pixels(patches, factor), maps)
    np.testing.assert_allclose(downsample_maps(convert(maps), factor), functional.avg_pool2d(maps, factor), atol=1e-6)
