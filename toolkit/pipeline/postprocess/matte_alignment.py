"""Moves the splats near the silhouette onto the matte's contour, which has finer detail than the mesh can follow."""

from dataclasses import replace

import cv2
import numpy as np

from exporters.asset import Splats
from exporters.skinning import Ellipsoids, compute_skinning_matrices
from toolkit.geometry.image import sample_linear
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.fit.silhouette import compute_signed_distance, sample_gradient_direction
from toolkit.pipeline.preprocess.observation import Observation
from toolkit.splats import render

_ITERATIONS = 2
_MAX_PX_PER_METRE = 600
_GRADIENT_STEP_M = 0.004
_FALLOFF_M = 0.014  # inside the silhouette
_OUTLIER_EDGES_M = (0.018, 0.0084)  # a larger residual is a pose error, and correcting it would leave a bump
_MIN_CORRECTION_M = 0.003  # applied outwards even to outliers, which closes the cracks between touching limbs
_SCALE_GROWTH = 0.5  # per unit of stretch, so that splats that move apart still overlap


def align_splats_to_matte(splats: Splats, observation: Observation, fit: BodyFit) -> Splats:
    """Return bind-pose `splats` displaced so that their silhouette in the photo's pose follows the matte."""
    assert splats.skin is not None
    scale = min(1.0, _MAX_PX_PER_METRE / fit.px_per_metre)
    camera = fit.camera.scale_image(scale)
    px_per_metre = fit.px_per_metre * scale
    matte = cv2.resize(observation.matte, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    matte_distance = compute_signed_distance(matte)
    posed = Ellipsoids.from_splats(splats).apply_skinning(fit.bind_to_posed)
    positions = splats.positions.copy()
    scales = splats.scales.copy()
    for _ in range(_ITERATIONS):
        rendered_distance = compute_signed_distance(render(posed, camera, device="cpu").alpha)
        pixels = camera.project(posed.centres)[0]
        insets = -sample_linear(rendered_distance, pixels) / px_per_metre
        indices = np.flatnonzero(insets < _FALLOFF_M)
        pixels = pixels[indices]
        insets = insets[indices]
        outwards = sample_gradient_direction(rendered_distance, pixels, _GRADIENT_STEP_M * px_per_metre)
        residuals = -sample_linear(matte_distance, pixels + outwards * insets[:, None] * px_per_metre) / px_per_metre
        minimum = residuals.clip(0, _MIN_CORRECTION_M)
        offsets = minimum + (residuals - minimum) * smoothstep(abs(residuals), *_OUTLIER_EDGES_M)
        offsets = offsets * smoothstep(insets, _FALLOFF_M, 0)
        shifts = (outwards * offsets[:, None]) @ camera.world_to_camera[:2, :3]
        posed.centres[indices] += shifts
        matrices = compute_skinning_matrices(splats.skin.select_points(indices), fit.bind_to_posed)
        positions[indices] += np.einsum("ni,nij->nj", shifts, matrices[:, :, :3])
        scales[indices] *= 1 + _SCALE_GROWTH * offsets.clip(0)[:, None] / _FALLOFF_M
    return replace(splats, positions=positions, scales=scales)
