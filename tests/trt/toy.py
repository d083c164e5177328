"""A small network with one of each operator that the backends rewrite."""

import torch
from torch import nn
from torch.nn import functional

from trt import Axis, Source


class ToyNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(8, 16, 3, padding=1)
        self.norm = nn.GroupNorm(4, 16)
        self.second = nn.Conv2d(16, 16, 3, stride=2, padding=1, bias=False)
        self.last = nn.Conv2d(16, 3, 1)
        self.time = nn.Linear(1, 16)
        self.token_norm = nn.GroupNorm(2, 16)
        self.layer_norm = nn.LayerNorm(16)

    def forward(self, views, steps):  # [B, V, 8, 12, 10] and int64 [B]
        batch_size, view_count = views.shape[:2]
        time = self.time(steps[:, None, None].expand(batch_size, view_count, 1).flatten(0, 1).to(views.dtype) / 100)
        maps = self.second(functional.silu(self.norm(self.first(views.flatten(0, 1)) + time[:, :, None, None])))
        tokens = self.token_norm(maps.flatten(2))
        heads = self.layer_norm(tokens.mT).unflatten(2, (2, 8)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(heads, heads[:, :, 5:], heads[:, :, :-5])
        maps = (tokens + attended.mT.flatten(1, 2)).reshape(maps.shape)
        maps = self.last(functional.interpolate(maps, scale_factor=2.0))
        maps = functional.avg_pool2d(maps, 3, stride=1, padding=1).unflatten(0, (batch_size, view_count))
        return maps + maps.mean(dim=1, keepdim=True)


def create_toy_module(seed=0):
    torch.manual_seed(seed)
    module = ToyNetwork().eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return module


def create_toy_inputs(batch_size=2, view_count=3, seed=0):
    rng = torch.Generator().manual_seed(seed)
    views = torch.randn(batch_size, view_count, 8, 12, 10, generator=rng)
    return views, torch.randint(100, (batch_size,), generator=rng)


def create_toy_source(seed=0):
    module = create_toy_module(seed)
    batch_axis = Axis(1, 2, 3)
    return Source(
        name="toy",
        identity=f"seed {seed}",
        module=lambda: module,
        samples=lambda: [create_toy_inputs(seed=index) for index in range(4)],
        axes=((batch_axis, Axis(2, 3, 5)), (batch_axis,)),
    )
