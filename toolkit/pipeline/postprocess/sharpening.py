"""Restores the photo's sharpness on visible splats by one step of back-projection. A second would ring."""

from dataclasses import replace

import cv2
import numpy as np

from exporters.asset import Splats
from exporters.skinning import Ellipsoids
from exporters.splat_files.repair import select_splats
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_linear
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.preprocess.observation import Observation
from toolkit.splats import render

_MAX_GREY_CHANGE = 0.15  # sRGB
_MAX_CHROMA_CHANGE = 0.025  # more would leave a coloured line where two garments meet
_PX_PER_SIGMA = 1.6  # the splats cannot represent finer detail
_SIGMA_PERCENTILE = 20
_MIN_VISIBILITY = 0.02
_MIN_ALPHA = 0.2
_MIN_RENDERED_COSINE = -0.3  # between a splat's normal and the view; the far side is not rendered
_SUBPIXEL_GAIN = 0.35  # splats smaller than a pixel cause no blur, so a full correction would ring
_SUBPIXEL_SIGMA_EDGES_PX = (0.6, 1.1)
_FRONT_LAYER_EDGES_M = (0.012, 0.005)  # from the rendered depth


def sharpen_splats(splats: Splats, visibility: np.ndarray, observation: Observation, fit: BodyFit) -> Splats:
    """Render `splats` in the photo's pose, and add the residual to their colours, weighted by `visibility` [N].

    This undoes the blur of overlapping Gaussians. Each splat's third axis must be its outward normal.
    """
    posed = Ellipsoids.from_splats(splats).apply_skinning(fit.bind_to_posed)
    sigmas = np.maximum.reduce([*splats.scales.T])
    sigma_px = float(np.percentile(sigmas[::16], _SIGMA_PERCENTILE)) * fit.px_per_metre
    scale = min(1.0, _PX_PER_SIGMA / sigma_px)
    camera = fit.camera.scale_image(scale)
    photo = cv2.resize(observation.colour, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)
    visible = np.flatnonzero(visibility > _MIN_VISIBILITY)
    pixels, depths = camera.project(posed.centres.take(visible, axis=0))
    pixels = pixels.astype(np.float32)
    resolved = smoothstep(sigmas[visible] * fit.px_per_metre * scale, *_SUBPIXEL_SIGMA_EDGES_PX)
    gains = visibility[visible] * (_SUBPIXEL_GAIN + (1 - _SUBPIXEL_GAIN) * resolved)
    targets = sample_linear(photo, pixels)
    cosines = normalise_vectors(posed.shapes[:, :, 2]) @ -camera.world_to_camera[2, :3].astype(np.float32)
    rendered = np.flatnonzero((cosines > _MIN_RENDERED_COSINE) | (visibility > _MIN_VISIBILITY))
    posed = Ellipsoids(posed.shapes.take(rendered, axis=0), select_splats(replace(splats, skin=None), rendered))
    rendering = render(posed, camera, device="cpu")
    alphas = sample_linear(rendering.alpha, pixels).clip(_MIN_ALPHA)
    residuals = targets - sample_linear(rendering.colour, pixels) / alphas[:, None]
    in_front = smoothstep(abs(depths - sample_linear(rendering.depth, pixels)), *_FRONT_LAYER_EDGES_M)
    change = (gains * in_front).astype(np.float32)[:, None] * residuals
    grey = change @ np.full((3, 3), 1 / 3, np.float32)
    change = grey.clip(-_MAX_GREY_CHANGE, _MAX_GREY_CHANGE) + (change - grey).clip(
        -_MAX_CHROMA_CHANGE, _MAX_CHROMA_CHANGE
    )
    colours = splats.colours.copy()
    colours[visible] = (colours.take(visible, axis=0) + change).clip(0, 1)
    return replace(splats, colours=colours)
