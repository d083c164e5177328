"""The multi-view U-Net: diffusers' U-Net with more input channels and with attention across views."""

from typing import Any

import torch
from diffusers import UNet2DConditionModel
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor, nn

from toolkit.models.config import UNET_CONDITION_CHANNELS, ModelConfig

_MAX_CROSS_VIEW_TOKENS = 32 * 32  # per view


class CrossViewAttention(AttnProcessor2_0):
    """Self-attention over all views of a subject, at resolutions up to `_MAX_CROSS_VIEW_TOKENS`."""

    def __call__(  # type: ignore[override]
        self,
        attn: Any,
        hidden_states: Tensor,  # [B * V, tokens, C]
        encoder_hidden_states: Tensor | None = None,
        attention_mask: Tensor | None = None,
        view_count: int = 1,
    ) -> Tensor:
        _, token_count, width = hidden_states.shape
        if encoder_hidden_states is not None or token_count > _MAX_CROSS_VIEW_TOKENS:
            return super().__call__(attn, hidden_states, encoder_hidden_states, attention_mask)
        outputs = super().__call__(attn, hidden_states.reshape(-1, view_count * token_count, width))
        return outputs.reshape(-1, token_count, width)


class MultiViewUNet(nn.Module):
    def __init__(self, config: ModelConfig, *, extra_inputs: int = 0, extra_outputs: int = 0) -> None:
        super().__init__()
        self.unet: Any = UNet2DConditionModel(
            in_channels=config.latent_channels + UNET_CONDITION_CHANNELS + extra_inputs,
            out_channels=config.latent_channels + extra_outputs,
            **config.unet,
        )
        self.unet.set_attn_processor(CrossViewAttention())
        # Cross-attention reads these learnt tokens instead of a prompt.
        self.context = nn.Parameter(torch.zeros(1, config.context_tokens, self.unet.config.cross_attention_dim))

    def forward(self, latents: Tensor, conditions: Tensor, timesteps: Tensor) -> Tensor:
        """See `Model.unet`."""
        batch_size, view_count = latents.shape[:2]
        (outputs,) = self.unet(
            torch.cat([latents, conditions], dim=2).flatten(0, 1),
            timesteps[:, None].expand(batch_size, view_count).flatten(),
            self.context.expand(batch_size * view_count, -1, -1),
            cross_attention_kwargs={"view_count": view_count},
            return_dict=False,
        )
        return outputs.unflatten(0, (batch_size, view_count))
