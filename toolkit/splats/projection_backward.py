"""The gradient of projection."""

import numba
import numpy as np

from exporters.asset import Splats
from exporters.gaussians import compute_covariance_factors
from exporters.threads import run_threaded_kernel
from exporters.vectors import normalise_vectors
from toolkit.geometry.camera import Camera
from toolkit.splats.conventions import FRUSTUM_MARGIN
from toolkit.splats.projection import CONIC_XX, CONIC_XY, CONIC_YY, DEPTH, OPACITY, RED, Projection, X, Y


def project_backward(
    splats: Splats, camera: Camera, projection: Projection, ellipse_gradients: np.ndarray
) -> np.ndarray:
    """Return gradients [N, 14] for position, opacity, scale, rotation wxyz and colour from [threads, N, 10]."""
    gradients = np.zeros((len(splats), 14), np.float32)
    factors = compute_covariance_factors(normalise_vectors(splats.rotations_wxyz), splats.scales)
    shapes = factors, splats.rotations_wxyz, splats.scales
    run_threaded_kernel(
        _backpropagate_splats, *shapes, camera.as_vector(), projection.ellipses, ellipse_gradients, gradients
    )
    return gradients


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _backpropagate_splats(
    thread_index: int,
    thread_count: int,
    factors: np.ndarray,
    rotations_wxyz: np.ndarray,
    scales: np.ndarray,
    camera: np.ndarray,
    ellipses: np.ndarray,
    ellipse_gradients: np.ndarray,
    gradients: np.ndarray,
) -> None:
    view = camera[:16].reshape(4, 4)
    focal = camera[16]
    principal_xy = camera[17:19]
    image_size = camera[19:21]
    # Row r of the Jacobian is the gradient of pixel coordinate r with respect to world position.
    jacobian = np.empty((2, 3))
    grad_jacobian = np.empty((2, 3))
    grad_ellipse = np.empty(10)
    grad_axis = np.empty(3)
    offsets = np.empty(2)
    torque = np.empty(3)
    for n in range(len(gradients) * thread_index // thread_count, len(gradients) * (thread_index + 1) // thread_count):
        has_gradient = False
        for column in range(10):
            grad_ellipse[column] = 0
            for thread in range(len(ellipse_gradients)):
                grad_ellipse[column] += ellipse_gradients[thread, n, column]
            has_gradient |= grad_ellipse[column] != 0
        if not has_gradient:
            continue
        inverse_depth = 1 / ellipses[n, DEPTH]
        for r in (X, Y):
            size = image_size[r]
            offsets[r] = min(max(ellipses[n, r], -FRUSTUM_MARGIN * size), (1 + FRUSTUM_MARGIN) * size) - principal_xy[r]
            for i in range(3):
                jacobian[r, i] = (focal * view[r, i] - offsets[r] * view[2, i]) * inverse_depth
                grad_jacobian[r, i] = 0

        # The conic Q is the covariance's inverse, so the covariance's gradient is -Q grad_Q Q.
        a, b, c = ellipses[n, CONIC_XX], ellipses[n, CONIC_XY], ellipses[n, CONIC_YY]
        grad_a, grad_b, grad_c = grad_ellipse[CONIC_XX], grad_ellipse[CONIC_XY], grad_ellipse[CONIC_YY]
        uu = -2 * (a * a * grad_a + a * b * grad_b + b * b * grad_c)
        uv = -2 * (a * b * grad_a + (a * c + b * b) * grad_b / 2 + b * c * grad_c)
        vv = -2 * (b * b * grad_a + b * c * grad_b + c * c * grad_c)
        torque[:] = 0
        for k in range(3):
            du = dv = grad_log_scale = 0.0
            for i in range(3):
                du, dv = du + jacobian[0, i] * factors[n, i, k], dv + jacobian[1, i] * factors[n, i, k]
            grad_du, grad_dv = uu * du + uv * dv, uv * du + vv * dv
            for i in range(3):
                grad_axis[i] = grad_du * jacobian[0, i] + grad_dv * jacobian[1, i]
                grad_jacobian[0, i] += grad_du * factors[n, i, k]
                grad_jacobian[1, i] += grad_dv * factors[n, i, k]
                grad_log_scale += grad_axis[i] * factors[n, i, k]
            gradients[n, 4 + k] = grad_log_scale / scales[n, k] if scales[n, k] else 0
            for i, j, m in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
                torque[i] += factors[n, j, k] * grad_axis[m] - factors[n, m, k] * grad_axis[j]

        # The gradient for a quaternion q is 2 (0, torque) q / |q|^2.
        w, x, y, z = rotations_wxyz[n, 0], rotations_wxyz[n, 1], rotations_wxyz[n, 2], rotations_wxyz[n, 3]
        gain = 2 / (w * w + x * x + y * y + z * z)
        tx, ty, tz = gain * torque[0], gain * torque[1], gain * torque[2]
        gradients[n, 7], gradients[n, 8] = -tx * x - ty * y - tz * z, tx * w + ty * z - tz * y
        gradients[n, 9], gradients[n, 10] = ty * w + tz * x - tx * z, tz * w + tx * y - ty * x

        for r in (X, Y):
            offset = ellipses[n, r] - principal_xy[r]
            for i in range(3):
                grad_ellipse[DEPTH] -= grad_jacobian[r, i] * jacobian[r, i] * inverse_depth
                if abs(offset - offsets[r]) < 1e-6:  # otherwise the offset was clamped
                    grad_ellipse[r] -= grad_jacobian[r, i] * view[2, i] * inverse_depth
            for i in range(3):
                gradients[n, i] += grad_ellipse[r] * (focal * view[r, i] - offset * view[2, i]) * inverse_depth
        gradients[n, 3] = grad_ellipse[OPACITY]
        for i in range(3):
            gradients[n, i] += grad_ellipse[DEPTH] * view[2, i]
            gradients[n, 11 + i] = grad_ellipse[RED + i]
