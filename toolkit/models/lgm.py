"""LGM's asymmetric multi-view U-Net, with timestep conditioning. Modules have the names of LGM's checkpoints."""

import math

import torch
from diffusers.models.embeddings import TimestepEmbedding, get_timestep_embedding
from torch import Tensor, nn
from torch.nn import functional

from toolkit.models.config import GeneratorConfig

_SKIP_SCALE = math.sqrt(0.5)  # keeps the variance of a residual sum
_TIME_ENCODING_WIDTH = 64
_TIME_EMBEDDING_WIDTH = 256


class ResidualBlock(nn.Module):
    def __init__(self, input_width: int, width: int, groups: int) -> None:
        super().__init__()
        self.norm1 = nn.GroupNorm(groups, input_width)
        self.conv1 = nn.Conv2d(input_width, width, 3, padding=1)
        self.norm2 = nn.GroupNorm(groups, width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.shortcut = nn.Identity() if input_width == width else nn.Conv2d(input_width, width, 1)
        self.time_emb_proj = nn.Linear(_TIME_EMBEDDING_WIDTH, width)
        for parameter in self.time_emb_proj.parameters():
            nn.init.zeros_(parameter)

    def forward(self, maps: Tensor, time: Tensor) -> Tensor:
        hidden = self.conv1(functional.silu(self.norm1(maps))) + self.time_emb_proj(time)[:, :, None, None]
        return (self.conv2(functional.silu(self.norm2(hidden))) + self.shortcut(maps)) * _SKIP_SCALE


class ViewAttention(nn.Module):
    def __init__(self, width: int, config: GeneratorConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.GroupNorm(config.groups, width)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width, bias=False), "proj": nn.Linear(width, width)})

    def forward(self, maps: Tensor, view_count: int) -> Tensor:
        count, width, rows, columns = maps.shape
        tokens = self.norm(maps).permute(0, 2, 3, 1).reshape(-1, view_count * rows * columns, width)
        query, key, value = self.attn["qkv"](tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        outputs = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        outputs = self.attn["proj"](outputs).reshape(count, rows, columns, width).permute(0, 3, 1, 2)
        return (maps + outputs) * _SKIP_SCALE


class Level(nn.Module):
    """Residual blocks at one resolution. Attention follows each of the first `attention_count`."""

    def __init__(self, input_widths: list[int], width: int, attention_count: int, config: GeneratorConfig) -> None:
        super().__init__()
        self.nets = nn.ModuleList(ResidualBlock(input_width, width, config.groups) for input_width in input_widths)
        self.attns = nn.ModuleList(ViewAttention(width, config) for _ in range(attention_count))

    def forward(self, index: int, maps: Tensor, time: Tensor, view_count: int) -> Tensor:
        maps = self.nets[index](maps, time)
        return self.attns[index](maps, view_count) if index < len(self.attns) else maps


class LgmUNet(nn.Module):
    def __init__(
        self, input_channels: int, output_channels: int, config: GeneratorConfig, *, input_kernel_size: int = 3
    ) -> None:
        super().__init__()
        self.block_count = block_count = config.blocks_per_level
        width = config.down_widths[0]
        self.time_embedding = TimestepEmbedding(_TIME_ENCODING_WIDTH, _TIME_EMBEDDING_WIDTH)
        self.conv_in = nn.Conv2d(input_channels, width, input_kernel_size, padding=input_kernel_size // 2)

        skip_widths = [width]
        self.down_blocks = nn.ModuleList()
        for index, level_width in enumerate(config.down_widths):
            has_attention = index >= len(config.down_widths) - config.attention_levels
            level = Level([width] + [level_width] * (block_count - 1), level_width, has_attention * block_count, config)
            width = level_width
            skip_widths += [width] * block_count
            if index < len(config.down_widths) - 1:
                level.downsample = nn.Conv2d(width, width, 3, stride=2, padding=1)
                skip_widths.append(width)
            self.down_blocks.append(level)
        self.mid_block = Level([width, width], width, 1, config)

        self.up_blocks = nn.ModuleList()
        for index, level_width in enumerate(config.up_widths):
            input_widths = [current + skip_widths.pop() for current in [width] + [level_width] * block_count]
            level = Level(input_widths, level_width, (index < config.attention_levels) * (block_count + 1), config)
            width = level_width
            if index < len(config.up_widths) - 1:
                level.upsample = nn.Conv2d(width, width, 3, padding=1)
            self.up_blocks.append(level)
        self.norm_out = nn.GroupNorm(config.groups, width)
        self.conv_out = nn.Conv2d(width, output_channels, 3, padding=1)

    def forward(self, inputs: Tensor, timesteps: Tensor) -> Tensor:
        """Map [B, V, C, H, W] and int64 [B] to [B * V, C', H', W']. Each missing decoder level halves the size."""
        batch_size, view_count = inputs.shape[:2]
        encoding = get_timestep_embedding(timesteps, _TIME_ENCODING_WIDTH, flip_sin_to_cos=True, downscale_freq_shift=0)
        time = self.time_embedding(encoding.to(inputs.dtype))[:, None].expand(batch_size, view_count, -1).flatten(0, 1)
        maps = self.conv_in(inputs.flatten(0, 1))
        skips = [maps]
        for level in self.down_blocks:
            for index in range(self.block_count):
                skips.append(maps := level(index, maps, time, view_count))
            if downsample := getattr(level, "downsample", None):
                skips.append(maps := downsample(maps))
        for index in range(2):
            maps = self.mid_block(index, maps, time, view_count)
        for level in self.up_blocks:
            for index in range(self.block_count + 1):
                maps = level(index, torch.cat([maps, skips.pop()], dim=1), time, view_count)
            if upsample := getattr(level, "upsample", None):
                maps = upsample(functional.interpolate(maps, scale_factor=2.0))
        return self.conv_out(functional.silu(self.norm_out(maps)))
