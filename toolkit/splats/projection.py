"""Step 1 on the CPU: 3D Gaussians to ellipses in the image."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from exporters.asset import Splats
from exporters.skinning import Ellipsoids
from exporters.threads import run_threaded_kernel
from toolkit.geometry.camera import Camera
from toolkit.splats.conventions import BLUR_VARIANCE, FRUSTUM_MARGIN, MIN_ALPHA, NEAR_PLANE_METRES

# Columns of `Projection.ellipses`. The conic is the inverse of the 2D covariance.
X, Y, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, RED, GREEN, BLUE, DEPTH = range(10)
# Columns of `Projection.boxes`; right and bottom are exclusive.
LEFT, TOP, RIGHT, BOTTOM = range(4)


@dataclass(frozen=True)
class Projection:
    """One row per splat, so that compositing fetches a splat with one memory access."""

    ellipses: np.ndarray  # float32 [N, 10]; all zero where culled
    boxes: np.ndarray  # int32 [N, 4], the pixels where alpha can reach MIN_ALPHA; all zero where culled
    width: int
    height: int


def project_splats(splats: Splats | Ellipsoids, camera: Camera) -> Projection:
    """Cull splats that are too near, too faint, out of frame or not finite, and project the rest."""
    ellipses = np.zeros((len(splats), 10), np.float32)
    boxes = np.zeros((len(splats), 4), np.int32)
    shapes = splats.shapes if isinstance(splats, Ellipsoids) else np.empty((0, 3, 4))
    source = splats.source if isinstance(splats, Ellipsoids) else splats
    fields = shapes, source.positions, source.rotations_wxyz, source.scales, source.opacities, source.colours
    run_threaded_kernel(
        _project_splats,
        *(np.require(field, np.float32, ["C", "W"]) for field in fields),
        np.array(camera.world_to_camera, np.float64, order="C"),
        np.array([camera.focal_px, *camera.principal_xy, camera.width, camera.height], np.float64),
        bool(source.antialiased),
        ellipses,
        boxes,
    )
    return Projection(ellipses, boxes, int(camera.width), int(camera.height))


@numba.njit(inline="always")
def _get_column(shapes: np.ndarray, n: int, k: int) -> tuple[float, float, float]:
    return np.float64(shapes[n, 0, k]), np.float64(shapes[n, 1, k]), np.float64(shapes[n, 2, k])


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _project_splats(
    thread_index: int,
    thread_count: int,
    shapes: np.ndarray,
    positions: np.ndarray,
    rotations_wxyz: np.ndarray,
    scales: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    view: np.ndarray,  # world to camera [4, 4]
    intrinsics: np.ndarray,
    antialiased: bool,
    ellipses: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """`shapes`, unless it is empty, replaces the positions, rotations and scales."""
    focal, centre_x, centre_y, width, height = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3], intrinsics[4]
    for n in range(len(positions) * thread_index // thread_count, len(positions) * (thread_index + 1) // thread_count):
        if len(shapes):
            px, py, pz = shapes[n, 0, 3], shapes[n, 1, 3], shapes[n, 2, 3]
        else:
            px, py, pz = positions[n, 0], positions[n, 1], positions[n, 2]
        depth = view[2, 0] * px + view[2, 1] * py + view[2, 2] * pz + view[2, 3]
        if not (depth > NEAR_PLANE_METRES and opacities[n] >= MIN_ALPHA):
            continue
        inverse_depth = 1 / depth
        u = (view[0, 0] * px + view[0, 1] * py + view[0, 2] * pz + view[0, 3]) * focal * inverse_depth + centre_x
        v = (view[1, 0] * px + view[1, 1] * py + view[1, 2] * pz + view[1, 3]) * focal * inverse_depth + centre_y

        # The gradients a of u and b of v with respect to world position.
        offset_u = min(max(u, -FRUSTUM_MARGIN * width), (1 + FRUSTUM_MARGIN) * width) - centre_x
        offset_v = min(max(v, -FRUSTUM_MARGIN * height), (1 + FRUSTUM_MARGIN) * height) - centre_y
        ax, bx = focal * view[0, 0] - offset_u * view[2, 0], focal * view[1, 0] - offset_v * view[2, 0]
        ay, by = focal * view[0, 1] - offset_u * view[2, 1], focal * view[1, 1] - offset_v * view[2, 1]
        az, bz = focal * view[0, 2] - offset_u * view[2, 2], focal * view[1, 2] - offset_v * view[2, 2]

        # The covariance is a sum over the splat's three axes, each projected and scaled.
        if len(shapes):
            axes = _get_column(shapes, n, 0), _get_column(shapes, n, 1), _get_column(shapes, n, 2)
            lengths = np.float32(1), np.float32(1), np.float32(1)
        else:
            w, x = np.float64(rotations_wxyz[n, 0]), np.float64(rotations_wxyz[n, 1])
            y, z = np.float64(rotations_wxyz[n, 2]), np.float64(rotations_wxyz[n, 3])
            s = 2 / (w * w + x * x + y * y + z * z)
            axes = (
                (1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
                (s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
                (s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
            )
            lengths = scales[n, 0], scales[n, 1], scales[n, 2]
        var_u, cov_uv, var_v = BLUR_VARIANCE, 0.0, BLUR_VARIANCE
        for k in range(3):
            ex, ey, ez = axes[k]
            du = (ax * ex + ay * ey + az * ez) * lengths[k] * inverse_depth
            dv = (bx * ex + by * ey + bz * ez) * lengths[k] * inverse_depth
            var_u, cov_uv, var_v = var_u + du * du, cov_uv + du * dv, var_v + dv * dv
        determinant = var_u * var_v - cov_uv * cov_uv
        if not (determinant > 0 and math.isfinite(determinant + u + v + opacities[n])):
            continue
        if not math.isfinite(colours[n, 0] + colours[n, 1] + colours[n, 2]):
            continue

        opacity = opacities[n]
        if antialiased:  # the blur then conserves the splat's integral
            unblurred = (var_u - BLUR_VARIANCE) * (var_v - BLUR_VARIANCE) - cov_uv * cov_uv
            opacity *= np.float32(math.sqrt(max(unblurred, 0.0) / determinant))
            if opacity < MIN_ALPHA:
                continue

        squared_cutoff_sigmas = 2 * math.log(opacity * np.float32(1 / MIN_ALPHA))
        radius_u, radius_v = math.sqrt(squared_cutoff_sigmas * var_u), math.sqrt(squared_cutoff_sigmas * var_v)
        left, right = max(np.ceil(u - radius_u - 0.5), 0.0), min(np.floor(u + radius_u + 0.5), width)
        top, bottom = max(np.ceil(v - radius_v - 0.5), 0.0), min(np.floor(v + radius_v + 0.5), height)
        if not (left < right and top < bottom):
            continue
        boxes[n, LEFT], boxes[n, TOP], boxes[n, RIGHT], boxes[n, BOTTOM] = left, top, right, bottom
        ellipses[n, X], ellipses[n, Y], ellipses[n, DEPTH], ellipses[n, OPACITY] = u, v, depth, opacity
        inverse_determinant = 1 / determinant
        ellipses[n, CONIC_XX], ellipses[n, CONIC_YY] = var_v * inverse_determinant, var_u * inverse_determinant
        ellipses[n, CONIC_XY] = -cov_uv * inverse_determinant
        ellipses[n, RED], ellipses[n, GREEN], ellipses[n, BLUE] = colours[n, 0], colours[n, 1], colours[n, 2]
