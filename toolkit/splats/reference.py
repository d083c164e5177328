"""A slow, differentiable, plain-torch reference for the rasteriser: every splat at every pixel. For tests."""

import torch
from torch import Tensor

from toolkit.geometry.camera import Camera
from toolkit.splats.conventions import (
    BLUR_VARIANCE,
    FRUSTUM_MARGIN,
    MAX_ALPHA,
    MIN_ALPHA,
    MIN_TRANSMITTANCE,
    NEAR_PLANE_METRES,
)


def project_splats(
    positions: Tensor,  # [N, 3]
    rotations_wxyz: Tensor,  # [N, 4], of any length
    scales: Tensor,  # [N, 3]
    camera: Camera,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return pixel centres [N, 2], inverse covariances [N, 2, 2] and depths [N]."""
    view = positions.new_tensor(camera.world_to_camera)
    principal = positions.new_tensor(camera.principal_xy)
    size = positions.new_tensor([camera.width, camera.height])
    local = positions @ view[:3, :3].T + view[:3, 3]
    depths = local[:, 2]
    centres = camera.focal_px * local[:, :2] / depths[:, None] + principal

    quaternions = torch.nn.functional.normalize(rotations_wxyz, dim=1)
    identity = torch.eye(3).to(positions)
    cross = torch.linalg.cross(identity[None], quaternions[:, None, 1:])
    axes = (identity + 2 * quaternions[:, 0, None, None] * cross + 2 * cross @ cross) * scales[:, None]

    offsets = centres.clamp(-FRUSTUM_MARGIN * size, (1 + FRUSTUM_MARGIN) * size) - principal
    jacobians = (camera.focal_px * view[:2, :3] - offsets[..., None] * view[2, :3]) / depths[:, None, None]
    projected = jacobians @ axes
    return centres, torch.linalg.inv(projected @ projected.mT + BLUR_VARIANCE * identity[:2, :2]), depths


def render(
    positions: Tensor,  # [N, 3]
    rotations_wxyz: Tensor,  # [N, 4]
    scales: Tensor,  # [N, 3]
    opacities: Tensor,  # [N]
    colours: Tensor,  # [N, 3]
    camera: Camera,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return premultiplied colour [H, W, 3], alpha [H, W] and depth [H, W]."""
    centres, conics, depths = project_splats(positions, rotations_wxyz, scales, camera)
    order = depths.argsort(stable=True)
    order = order[depths[order] > NEAR_PLANE_METRES]
    grid = torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy")
    offsets = torch.stack(grid, dim=-1).to(positions)[:, :, None] + 0.5 - centres[order]  # [H, W, N, 2]
    powers = torch.einsum("hwni,nij,hwnj->hwn", offsets, conics[order], offsets) / 2
    alphas = (opacities[order] * torch.exp(-powers)).clamp(max=MAX_ALPHA)
    alphas = alphas * (alphas >= MIN_ALPHA)
    transmittances = torch.cumprod(1 - alphas, dim=-1)
    weights = alphas * transmittances / (1 - alphas) * (transmittances > MIN_TRANSMITTANCE)
    alpha = weights.sum(dim=-1)
    return weights @ colours[order], alpha, weights @ depths[order] / alpha.clamp(min=1e-10)
