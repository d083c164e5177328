"""The estimator's trained part: a small transformer over the person's patches."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from toolkit.pipeline.preprocess.estimator import GRID_SIZE, PATCH_SIZE
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.backbone import FEATURE_WIDTH, compute_attention_bias

_WIDTH = 128
_HEAD_COUNT = 2
_BLOCK_COUNT = 2
_CELL_WIDTH = 21  # channels of each of a patch's 2 x 2 cells, to which its colour adds three
_FEATURE_DROPOUT = 0.15
_BLACK_LEVEL = 0.04  # added before a logarithm, so that noise in dark cloth stays small
MAP_CHANNELS = (len(Layer), 3, 3)


class Prediction(NamedTuple):
    """Maps are [B, C, 76, 76], and valid on the given patches. Units and frames are those of `Sample`."""

    layer: Tensor  # logits
    log_shading: Tensor
    normal: Tensor  # not normalised


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.feature_mean = nn.Buffer(torch.zeros(FEATURE_WIDTH))
        self.feature_std = nn.Buffer(torch.ones(FEATURE_WIDTH))
        self.feature_projection = nn.Linear(FEATURE_WIDTH, _WIDTH)
        self.colour_projection = nn.Linear(3 * (PATCH_SIZE // 2) ** 2, _WIDTH)
        self.position_encoder = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, _WIDTH))
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(_WIDTH, _HEAD_COUNT, 2 * _WIDTH, 0.0, batch_first=True, norm_first=True)
                for _ in range(_BLOCK_COUNT)
            ),
            nn.LayerNorm(_WIDTH),
        )
        self.to_cells = nn.Linear(_WIDTH, 4 * _CELL_WIDTH)
        self.cell_mixer = nn.Conv2d(_CELL_WIDTH + 3, _CELL_WIDTH + 3, 3, padding=1)
        self.map_head = nn.Conv2d(_CELL_WIDTH + 3, sum(MAP_CHANNELS), 1)

    def forward(self, features: Tensor, patches: Tensor, patch_indices: Tensor, is_valid: Tensor) -> Prediction:
        """Decode B people, each padded to N patches.

        Args:
            features: The backbone's, [B, N, FEATURE_WIDTH].
            patches: sRGB in 0..1, [B, N, 3, 14, 14].
            patch_indices: Row-major positions [B, N] in the input's grid.
            is_valid: [B, N], False for padding.
        """
        features = (features - self.feature_mean) * F.dropout(1 / self.feature_std, _FEATURE_DROPOUT, self.training)
        positions = (torch.stack([patch_indices % GRID_SIZE, patch_indices // GRID_SIZE], dim=2) + 0.5) / GRID_SIZE
        fine_colours, cell_colours = (_compute_relative_log_colours(patches, is_valid, s) for s in (2, PATCH_SIZE // 2))
        tokens = self.feature_projection(features) + self.colour_projection(fine_colours)
        tokens = tokens + self.position_encoder(8 * (positions - 0.5))
        *layers, norm = self.blocks
        for layer in layers:
            tokens = layer(tokens, src_key_padding_mask=compute_attention_bias(is_valid))
        cells = torch.cat([self.to_cells(norm(tokens)), cell_colours], dim=2)
        rows = torch.where(is_valid, patch_indices, GRID_SIZE**2)[..., None].expand_as(cells)  # padding: an extra row
        grid = cells.new_zeros(cells.shape[0], GRID_SIZE**2 + 1, cells.shape[2]).scatter(1, rows, cells)[:, :-1]
        grid = F.pixel_shuffle(grid.unflatten(1, (GRID_SIZE, GRID_SIZE)).permute(0, 3, 1, 2), 2)
        layer_logits, log_shading, normal = self.map_head(grid + self.cell_mixer(grid).relu()).split(MAP_CHANNELS, 1)
        return Prediction(2 * layer_logits, 0.2 * log_shading, normal)


def _compute_relative_log_colours(patches: Tensor, is_valid: Tensor, stride: int) -> Tensor:
    """Return [B, N, 3 * (14 / stride)**2], which does not depend on the exposure or the white balance."""
    log_colours = (F.avg_pool2d(patches.flatten(1, 2), stride) + _BLACK_LEVEL).log().flatten(2).unflatten(1, (-1, 3))
    weights = is_valid.float()[..., None, None]
    means = (log_colours * weights).mean(dim=(1, 3), keepdim=True) / weights.mean(dim=1, keepdim=True)
    return (log_colours - means).flatten(2)
