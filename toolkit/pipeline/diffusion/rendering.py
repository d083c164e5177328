"""Renders Gaussians [N, 14]: NumPy arrays on the CPU, and torch tensors differentiably on their device."""

from collections.abc import Sequence

import numpy as np

from toolkit.geometry.camera import Camera
from toolkit.models.arrays import Array, downsample_maps, get_namespace, to_numpy
from toolkit.splats import Rendering, render
from toolkit.splats.binning import bin_by_tile
from toolkit.splats.compositing_backward import composite_backward
from toolkit.splats.packed import COLOUR, unpack_gaussians
from toolkit.splats.projection import RED, project_splats

_MIN_RENDER_SIZE = 256  # pixels; in a smaller image, the rasteriser's low-pass filter would dilate the silhouette


def render_rgba_views(gaussians: Array, cameras: Sequence[Camera]) -> Array:
    """Return [K, 4, H, W]: colour over white, and alpha."""
    xp = get_namespace(gaussians)
    upscaled_cameras = [_upscale_camera(camera) for camera in cameras]
    colour: Array
    alpha: Array
    if xp is np:
        splats = unpack_gaussians(gaussians)
        renderings = [render(splats, camera, device="cpu") for camera in upscaled_cameras]
        colour = np.stack([rendering.colour for rendering in renderings])
        alpha = np.stack([rendering.alpha[..., None] for rendering in renderings])
    else:
        from toolkit.splats.tensors import render_views

        colour, alpha, _ = render_views(gaussians, upscaled_cameras)
    factor = upscaled_cameras[0].width // cameras[0].width
    colour, alpha = (downsample_maps(xp.moveaxis(images, 3, 1), factor) for images in (colour, alpha))
    return xp.concat([colour + 1 - alpha, alpha], axis=1)


def compute_salience(gaussians: Array, camera: Camera) -> np.ndarray:
    """Return each splat's blending weight summed over the pixels [N], as the gradient of the image by its colour.

    The gradient of alpha by opacity would be zero on an opaque surface, since the splats behind would compensate.
    """
    camera = _upscale_camera(camera)
    if isinstance(gaussians, np.ndarray):
        projection = project_splats(unpack_gaussians(gaussians), camera)
        ones = np.ones((camera.height, camera.width, 3), np.float32)
        zeros = np.zeros(ones.shape[:2], np.float32)
        unused = Rendering(ones, zeros, zeros)  # colour gradients do not depend on the forward pass
        return composite_backward(projection, bin_by_tile(projection), unused, (ones, zeros, zeros))[..., RED].sum(0)
    import torch

    from toolkit.splats.tensors import render_tensors

    with torch.enable_grad():
        variables = gaussians.detach().requires_grad_()
        image = render_tensors(variables, camera)[0]
        return to_numpy(torch.autograd.grad(image[..., 0].sum(), variables)[0][:, COLOUR.start])


def _upscale_camera(camera: Camera) -> Camera:
    return camera.scale_image(-(-_MIN_RENDER_SIZE // camera.width))
