"""LPIPS, FID, and DINOv2 and MobileNetV3 distances, each where its packages and weights are available."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from toolkit.dependencies import require_modules
from toolkit.errors import ToolkitError

TORCHMETRICS_MODULES = ("torch", "torchvision", "torchmetrics", "torch_fidelity")
TIMM_MODULES = ("torch", "huggingface_hub", "timm")


class PerceptualMetrics:
    """Scores pairs of uint8 images [H, W, 3]. A metric in `unavailable_reasons` is, or returns, None."""

    def __init__(self, *, download_weights: bool = False, device: str = "cpu") -> None:
        self.unavailable_reasons: dict[str, str] = {}
        self._device = device
        self._download_weights = download_weights
        self._lpips = self._load_metric("lpips", self._create_lpips, TORCHMETRICS_MODULES)
        self._fid = self._load_metric("fid", self._create_fid, TORCHMETRICS_MODULES)
        self._mobilenet = self._load_metric("perceptual", self._create_mobilenet, TIMM_MODULES)
        self.feature_distance = self._load_metric("feature_distance", self._create_feature_distance, TIMM_MODULES)

    def compute_mobilenet_distance(self, image: np.ndarray, reference: np.ndarray) -> float | None:
        """Return the distance that `compact` is also trained with."""
        if self._mobilenet is None:
            return None
        return float(self._mobilenet(self._to_batch(image) / 255, self._to_batch(reference) / 255))

    def compute_lpips(self, image: np.ndarray, reference: np.ndarray) -> float | None:
        if self._lpips is None:
            return None
        self._lpips.reset()
        self._lpips.update(self._to_batch(image) / 255, self._to_batch(reference) / 255)
        return float(self._lpips.compute())

    def update_fid(self, image: np.ndarray, reference: np.ndarray) -> None:
        if self._fid is not None:
            self._fid.update(self._to_batch(image), real=False)
            self._fid.update(self._to_batch(reference), real=True)

    def compute_fid(self) -> float | None:
        """Return the FID over all pairs given to `update_fid`, if there are at least two."""
        return None if self._fid is None or self._fid.real_features_num_samples < 2 else float(self._fid.compute())

    def _load_metric(self, name: str, create: Callable[[], Any], modules: tuple[str, ...]) -> Any:
        try:
            require_modules(*modules, extra="perceptual", feature="the metric")
            return create().to(self._device)
        except (ToolkitError, ImportError, OSError, RuntimeError) as error:
            self.unavailable_reasons[name] = " ".join(str(error).split())
            return None

    def _create_lpips(self) -> Any:
        from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity
        from torchvision.models import AlexNet_Weights

        self._require_weights(AlexNet_Weights.DEFAULT.url)
        return LearnedPerceptualImagePatchSimilarity("alex", normalize=True)

    def _create_mobilenet(self) -> Any:
        from toolkit.models.perceptual import BACKBONE, MobileNetDistance

        self._require_hub_weights(BACKBONE)
        return MobileNetDistance(offline=not self._download_weights).requires_grad_(False)

    def _create_feature_distance(self) -> Any:
        from toolkit.evaluate.feature_distance import BACKBONE, FeatureDistance

        self._require_hub_weights(BACKBONE)
        return FeatureDistance(offline=not self._download_weights)

    def _create_fid(self) -> Any:
        from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3
        from torchmetrics.image.fid import FrechetInceptionDistance

        self._require_weights(URL_INCEPTION_V3)
        return FrechetInceptionDistance()

    def _require_hub_weights(self, repository: str) -> None:
        from huggingface_hub import try_to_load_from_cache

        if not (self._download_weights or isinstance(try_to_load_from_cache(repository, "model.safetensors"), str)):
            raise FileNotFoundError(f"{repository} is not in the cache; --download-weights fetches it")

    def _require_weights(self, url: str) -> None:
        """The libraries download whatever their cache lacks, which needs the user's consent."""
        import torch

        path = Path(torch.hub.get_dir(), "checkpoints", Path(urlsplit(url).path).name)
        if not (path.is_file() or self._download_weights):
            raise FileNotFoundError(f"{path} is missing; --download-weights fetches it")

    def _to_batch(self, image: np.ndarray) -> Any:
        import torch

        return torch.tensor(image, device=self._device).permute(2, 0, 1)[None]
