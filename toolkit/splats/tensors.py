"""Differentiable rendering of Gaussians held in one tensor: gsplat on CUDA, our kernels on the CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from toolkit.geometry.camera import Camera
from toolkit.splats.binning import bin_by_tile
from toolkit.splats.compositing import composite_tiles
from toolkit.splats.compositing_backward import composite_backward
from toolkit.splats.cuda import rasterise_cuda
from toolkit.splats.packed import COLOUR, OPACITY, POSITION, ROTATION, SCALE, unpack_gaussians
from toolkit.splats.projection import project_splats
from toolkit.splats.projection_backward import project_backward


def render_tensors(gaussians: Tensor, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
    """Return premultiplied colour [H, W, 3], alpha [H, W, 1] and depth [H, W, 1] on the device of `gaussians`."""
    if not gaussians.is_cuda:
        return _RenderOnCpu.apply(gaussians.float(), camera)
    colour, alpha, depth = render_views(gaussians, [camera])
    return colour[0], alpha[0], depth[0]


def render_views(gaussians: Tensor, cameras: Sequence[Camera]) -> tuple[Tensor, ...]:
    """Stack `render_tensors` over cameras of one size. On CUDA this synchronises once, not once per camera."""
    if not gaussians.is_cuda:
        return tuple(map(torch.stack, zip(*(render_tensors(gaussians, camera) for camera in cameras), strict=True)))
    fields = (gaussians[:, columns].float() for columns in (POSITION, ROTATION, SCALE, OPACITY.start, COLOUR))
    return rasterise_cuda(*fields, cameras=cameras)


class _RenderOnCpu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gaussians: Tensor, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
        splats = unpack_gaussians(gaussians.detach().numpy())
        projection = project_splats(splats, camera)
        bins = bin_by_tile(projection)
        rendering = composite_tiles(projection, bins)
        context.stages = splats, camera, projection, bins, rendering
        alpha = torch.from_numpy(rendering.alpha)[..., None]
        return torch.from_numpy(rendering.colour), alpha, torch.from_numpy(rendering.depth)[..., None] * alpha

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> tuple[Tensor, None]:
        splats, camera, projection, bins, rendering = context.stages
        colour, alpha, depth = (gradient.contiguous().numpy() for gradient in grad_outputs)
        ellipse_gradients = composite_backward(projection, bins, rendering, (colour, alpha[..., 0], depth[..., 0]))
        return torch.from_numpy(project_backward(splats, camera, projection, ellipse_gradients)), None
