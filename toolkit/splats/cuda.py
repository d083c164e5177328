"""Rendering through gsplat. Importing this module imports neither it nor torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from exporters.asset import Splats
from toolkit.geometry.camera import Camera
from toolkit.splats.conventions import BLUR_VARIANCE, NEAR_PLANE_METRES
from toolkit.splats.rendering import Rendering

if TYPE_CHECKING:
    from torch import Tensor


def render_cuda(splats: Splats, camera: Camera) -> Rendering:
    """Render the finite splats on the current GPU."""
    import torch

    fields = splats.positions, splats.rotations_wxyz, splats.scales, splats.opacities, splats.colours
    is_finite = np.isfinite(np.column_stack(fields)).all(axis=1)
    tensors = (torch.from_numpy(np.array(field[is_finite], np.float32, order="C")).cuda() for field in fields)
    images = rasterise_cuda(*tensors, cameras=[camera], antialiased=splats.antialiased)
    colour, alpha, depth = (image[0] for image in images)
    planes = colour, alpha[..., 0], (depth / alpha.clamp(min=1e-10))[..., 0]
    return Rendering(*(plane.contiguous().cpu().numpy() for plane in planes))


def rasterise_cuda(
    *fields: "Tensor", cameras: Sequence[Camera], antialiased: bool = False
) -> tuple["Tensor", "Tensor", "Tensor"]:
    """Return premultiplied colour [K, H, W, 3], alpha [K, H, W, 1] and depth [K, H, W, 1], for cameras of one size.

    `fields` are positions, rotations wxyz, scales, opacities and colours.
    """
    import gsplat

    positions, rotations_wxyz, scales, opacities, colours = fields
    channels, alphas, _ = gsplat.rasterization(
        means=positions,
        quats=rotations_wxyz,
        scales=scales,
        opacities=opacities,
        colors=colours,
        viewmats=positions.new_tensor(np.array([camera.world_to_camera for camera in cameras])),
        Ks=positions.new_tensor(np.array([camera.as_intrinsic_matrix() for camera in cameras])),
        width=cameras[0].width,
        height=cameras[0].height,
        near_plane=NEAR_PLANE_METRES,
        eps2d=BLUR_VARIANCE,
        packed=False,
        render_mode="RGB+D",
        rasterize_mode="antialiased" if antialiased else "classic",
    )
    return channels[..., :3], alphas, channels[..., 3:]
