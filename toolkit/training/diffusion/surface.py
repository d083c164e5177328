"""The surface regulariser of 2D Gaussian Splatting (Huang et al., 2024): depth distortion and normal consistency."""

import torch
from torch import Tensor
from torch.nn import functional

from toolkit.geometry.camera import Camera
from toolkit.pipeline.diffusion.gaussians import compute_shortest_axes
from toolkit.pipeline.diffusion.orbit import RADIUS
from toolkit.splats.packed import COLOUR, POSITION
from toolkit.splats.tensors import render_tensors

_DISTORTION_WEIGHT = 10.0
_NORMAL_WEIGHT = 0.05
_MIN_SOLID_ALPHA = 0.9


def compute_surface_loss(gaussians: Tensor, camera: Camera) -> Tensor:
    """Return a loss that is zero if each ray meets one thin layer of splats that are tangent to it."""
    view = gaussians.new_tensor(camera.world_to_camera)
    positions = gaussians[:, POSITION] @ view[:3, :3].T + view[:3, 3]
    normals = compute_shortest_axes(gaussians) @ view[:3, :3].T
    normals = normals * -(normals * positions).sum(dim=1, keepdim=True).sign()
    # One render gives both terms: two channels determine a camera-facing normal, and the third is depth squared.
    channels = [gaussians[:, : COLOUR.start], normals[:, :2], (positions[:, 2:] - RADIUS) ** 2]
    image, alpha, depth = render_tensors(torch.cat(channels, dim=1), camera)
    distortion = alpha * image[..., 2:] - (depth - RADIUS * alpha) ** 2  # half the sum of w_i w_j (z_i - z_j)^2

    solid = alpha.detach() > _MIN_SOLID_ALPHA
    inside = solid[1:-1, 2:] & solid[1:-1, :-2] & solid[2:, 1:-1] & solid[:-2, 1:-1]
    depth = depth / alpha.clamp(min=0.1)
    gradients = [depth[1:-1, 2:] - depth[1:-1, :-2], depth[2:, 1:-1] - depth[:-2, 1:-1]]
    depth_normals = functional.normalize(torch.cat([*gradients, -2 * depth[1:-1, 1:-1] / camera.focal_px], 2), dim=2)
    errors = inside * (image[1:-1, 1:-1, :2] - depth_normals[..., :2]).square().sum(dim=2, keepdim=True)
    return _DISTORTION_WEIGHT * distortion.mean() + _NORMAL_WEIGHT * errors.mean()
