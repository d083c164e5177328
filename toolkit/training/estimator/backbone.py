"""Frozen DINOv2-small on a subset of an image's patches."""

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toolkit.models.config import IMAGENET_MEAN, IMAGENET_STD
from toolkit.pipeline.preprocess.estimator import INPUT_SIZE

MODEL_NAME = "vit_small_patch14_dinov2.lvd142m"
_TAPPED_BLOCKS = (2, 7, 11)
_PADDING_LOGIT = -1e4
FEATURE_WIDTH = 384 * len(_TAPPED_BLOCKS)


class Backbone(nn.Module):
    """`weights_file` holds timm's weights. By default they come from the Hugging Face Hub."""

    def __init__(self, weights_file: Path | None = None) -> None:
        super().__init__()
        overlay = {"file": str(weights_file)} if weights_file else None
        self.vit: Any = timm.create_model(MODEL_NAME, True, pretrained_cfg_overlay=overlay, img_size=INPUT_SIZE)
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def forward(self, patches: Tensor, patch_indices: Tensor, is_valid: Tensor) -> Tensor:
        """Return features [B, N, FEATURE_WIDTH]. `Decoder.forward` describes the arguments."""
        vit = self.vit
        projection = vit.patch_embed.proj
        tokens = ((patches - self.mean) / self.std).flatten(2) @ projection.weight.flatten(1).T + projection.bias
        class_tokens = (vit.cls_token + vit.pos_embed[:, :1]).expand(tokens.shape[0], -1, -1)
        tokens = torch.cat([class_tokens, tokens + vit.pos_embed[0, 1:][patch_indices]], dim=1)
        attention_bias = F.pad(compute_attention_bias(is_valid), (1, 0))[:, None, None]
        features = []
        for index, block in enumerate(vit.blocks):
            tokens = block(tokens, attention_bias)
            if index in _TAPPED_BLOCKS:
                features.append(vit.norm(tokens[:, 1:]))
        return torch.cat(features, dim=2)


def compute_attention_bias(is_valid: Tensor) -> Tensor:
    """Return the logit offsets that exclude padding from attention."""
    return torch.where(is_valid, 0.0, _PADDING_LOGIT)
