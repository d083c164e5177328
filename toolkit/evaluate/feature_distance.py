"""A distance between DINOv2 patch features. Unlike PSNR, it rewards plausible detail that is slightly misplaced."""

from typing import Any

import cv2
import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from torch.nn import functional

from toolkit.models.config import IMAGENET_MEAN, IMAGENET_STD

BACKBONE = "timm/vit_small_patch14_dinov2.lvd142m"
CROP_WIDTH_FRACTION = 608 / 1024
GRID_ROWS = 37
GRID_COLUMNS = 22
PATCH_PX = 14
SEARCH_RADIUS_PATCHES = 1


class FeatureDistance(torch.nn.Module):
    """1 minus the cosine similarity of DINOv2-small's last-layer patch features, averaged over the person.

    Each reference patch takes its best match within `SEARCH_RADIUS_PATCHES`. Unless `offline`, the first use
    downloads the weights (88 MB).
    """

    def __init__(self, *, offline: bool = False) -> None:
        super().__init__()
        path = hf_hub_download(BACKBONE, "model.safetensors", local_files_only=offline)
        self.network: Any = timm.create_model(
            BACKBONE.removeprefix("timm/"), checkpoint_path=path, dynamic_img_size=True
        )
        self.eval()

    @torch.inference_mode()
    def forward(self, image: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
        """Compare two square uint8 renders [S, S, 3] over white, in the evaluation protocol's framing.

        `mask` is bool [S, S], true on the person in `reference`. Every patch that it touches counts.
        """
        features, reference_features = self._extract_features(np.stack([image, reference]))
        padded = functional.pad(features, [SEARCH_RADIUS_PATCHES] * 4, mode="replicate")
        window = 2 * SEARCH_RADIUS_PATCHES + 1
        candidates = padded.unfold(1, window, 1).unfold(2, window, 1)  # [C, rows, columns, window, window]
        similarity = torch.einsum("cyxij,cyx->yxij", candidates, reference_features).amax(dim=(2, 3))
        is_person = _crop_and_resize(mask.astype(np.float32), 1) > 0
        return float(1 - similarity.cpu().numpy()[is_person].mean())

    def _extract_features(self, images: np.ndarray) -> torch.Tensor:
        """Return unit-length features [N, C, rows, columns]."""
        crops = np.stack([_crop_and_resize(image, PATCH_PX) for image in images])
        batch = torch.from_numpy((crops / 255 - IMAGENET_MEAN) / IMAGENET_STD).to(next(self.parameters()))
        (features,) = self.network.forward_intermediates(
            batch.permute(0, 3, 1, 2), 1, norm=True, intermediates_only=True
        )
        return functional.normalize(features, dim=1)


def _crop_and_resize(image: np.ndarray, pixels_per_patch: int) -> np.ndarray:
    margin = round(image.shape[1] * (1 - CROP_WIDTH_FRACTION) / 2)
    size = (GRID_COLUMNS * pixels_per_patch, GRID_ROWS * pixels_per_patch)
    return cv2.resize(image[:, margin:-margin], size, interpolation=cv2.INTER_AREA)
