"""Perceptual distances between images [N, 3, H, W] in [0, 1]."""

from typing import Any

import torch
from torch import Tensor, nn

from toolkit.errors import ToolkitError
from toolkit.models.config import IMAGENET_MEAN, IMAGENET_STD

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
_FEATURE_INDICES = (0, 1, 2)  # strides 2, 4 and 8


def load_perceptual_distance(name: str) -> nn.Module | None:
    """Return the frozen distance `lpips` or `mobilenet`, or None for `none`. The first call downloads its weights."""
    if name == "none":
        return None
    try:
        return (LpipsDistance() if name == "lpips" else MobileNetDistance()).requires_grad_(False)
    except Exception as error:  # an import or a download failed; the HTTP clients share no narrower base class
        cause = str(error).strip().partition("\n")[0]
        raise ToolkitError(f"cannot load the {name} distance ({cause}): choose another --perceptual") from error


class LpipsDistance(nn.Module):
    def __init__(self) -> None:
        from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

        super().__init__()
        self.metric = LearnedPerceptualImagePatchSimilarity("vgg", normalize=True, sync_on_compute=False)

    def forward(self, actual: Tensor, expected: Tensor) -> Tensor:
        self.metric.reset()
        return self.metric(actual.clamp(0, 1), expected)


class MobileNetDistance(nn.Module):
    """LPIPS's formula on ImageNet MobileNetV3 features, without its calibration on human judgements."""

    def __init__(self, *, offline: bool = False) -> None:
        import timm
        from huggingface_hub import hf_hub_download
        from timm.layers import freeze_batch_norm_2d

        super().__init__()
        path = hf_hub_download(BACKBONE, "model.safetensors", local_files_only=offline)
        network: Any = timm.create_model(BACKBONE.removeprefix("timm/"), checkpoint_path=path)
        network.prune_intermediate_layers(_FEATURE_INDICES)
        self.network: Any = freeze_batch_norm_2d(network)

    def forward(self, actual: Tensor, expected: Tensor) -> Tensor:
        pairs = zip(self._extract_features(actual), self._extract_features(expected), strict=True)
        return torch.stack([(first - second).square().sum(dim=1).mean() for first, second in pairs]).sum()

    def _extract_features(self, images: Tensor) -> list[Tensor]:
        mean, std = (images.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        features = self.network.forward_intermediates(
            (images - mean) / std, _FEATURE_INDICES, stop_early=True, intermediates_only=True
        )
        return [each * (each.square().sum(dim=1, keepdim=True) + 1e-6).rsqrt() for each in features]
