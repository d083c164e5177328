"""A z-buffer rasteriser for triangles, for visibility tests, texture baking and synthetic photos."""

from dataclasses import dataclass

import numba
import numpy as np

from toolkit.geometry.camera import Camera

_NEAR_PLANE = 1e-3  # camera depth, in world units


@dataclass(frozen=True)
class Fragments:
    """The nearest triangle at each pixel centre."""

    triangle: np.ndarray  # int32 [H, W], -1 where there is none
    barycentric: np.ndarray  # float32 [H, W, 3], perspective-correct
    depth: np.ndarray  # float32 [H, W], infinite where there is none

    @property
    def covered(self) -> np.ndarray:
        return self.triangle >= 0

    def interpolate_values(self, triangles: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return vertex `values` [V, C] as a float32 image [H, W, C], zero on the background."""
        flat = interpolate_attributes(triangles, values, self.triangle.ravel(), self.barycentric.reshape(-1, 3))
        return flat.reshape(*self.triangle.shape, -1)


def rasterise_mesh(vertices: np.ndarray, triangles: np.ndarray, camera: Camera) -> Fragments:
    """Rasterise `triangles` [F, 3] of world `vertices` [V, 3], two-sided. Any that cross the near plane are culled."""
    pixels, depths = camera.project(vertices)
    return rasterise_projected(pixels, depths, triangles, camera.width, camera.height)


def rasterise_projected(
    pixels: np.ndarray, depths: np.ndarray, triangles: np.ndarray, width: int, height: int
) -> Fragments:
    """Rasterise triangles from their vertices' `pixels` [V, 2] and positive `depths` [V]."""
    arrays = _require_array(pixels, np.float64), _require_array(depths, np.float64), _require_indices(triangles)
    fragments = Fragments(
        np.full((height, width), -1, np.int32),
        np.zeros((height, width, 3), np.float32),
        np.full((height, width), np.inf, np.float32),
    )
    _rasterise_kernel(*arrays, fragments.triangle, fragments.barycentric, fragments.depth)
    return fragments


def interpolate_attributes(
    triangles: np.ndarray, values: np.ndarray, triangle: np.ndarray, barycentric: np.ndarray
) -> np.ndarray:
    """Return vertex `values` [V, C] at `triangle` [N] and `barycentric` [N, 3]: float32 [N, C], zero at triangle -1."""
    result = np.empty((len(triangle), values.shape[1]), np.float32)
    _interpolate_kernel(
        _require_indices(triangles),
        _require_array(values, np.float32),
        _require_array(triangle, np.int32),
        _require_array(barycentric, np.float32),
        result,
    )
    return result


def _require_array(array: np.ndarray, dtype: type) -> np.ndarray:
    """Use one layout and type per argument, so that each kernel compiles once."""
    return np.require(array, dtype, ["C", "W"])


def _require_indices(triangles: np.ndarray) -> np.ndarray:
    """Numba tests each signed index for a negative value."""
    return _require_array(triangles, np.int32).view(np.uint32)


# The callers allocate the outputs, since each NumPy constructor in a kernel adds 0.2 s to its compilation.
@numba.njit(cache=True, nogil=True, error_model="numpy")
def _rasterise_kernel(
    pixels: np.ndarray,
    depths: np.ndarray,
    triangles: np.ndarray,
    nearest: np.ndarray,
    barycentric: np.ndarray,
    depth: np.ndarray,
) -> None:
    height, width = depth.shape
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by, cx, cy = pixels[a, 0], pixels[a, 1], pixels[b, 0], pixels[b, 1], pixels[c, 0], pixels[c, 1]
        left, right = max(int(np.ceil(min(ax, bx, cx) - 0.5)), 0), min(int(max(ax, bx, cx) + 0.5), width)
        top, bottom = max(int(np.ceil(min(ay, by, cy) - 0.5)), 0), min(int(max(ay, by, cy) + 0.5), height)
        if (left >= right) | (top >= bottom):  # one branch, since most triangles miss every pixel, unpredictably
            continue
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if not abs(area) > 1e-12 or min(depths[a], depths[b], depths[c]) < _NEAR_PLANE:
            continue
        inverse_area = 1 / area
        inverse_za, inverse_zb, inverse_zc = 1 / depths[a], 1 / depths[b], 1 / depths[c]
        for row in range(np.uint32(top), np.uint32(bottom)):
            y = row + 0.5
            for column in range(np.uint32(left), np.uint32(right)):
                x = column + 0.5
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * inverse_area
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * inverse_area
                w = 1 - u - v
                if min(u, v, w) < -1e-9:
                    continue
                z = 1 / (u * inverse_za + v * inverse_zb + w * inverse_zc)
                if z < depth[row, column]:
                    depth[row, column] = z
                    nearest[row, column] = index
                    barycentric[row, column, 0] = u * inverse_za * z
                    barycentric[row, column, 1] = v * inverse_zb * z
                    barycentric[row, column, 2] = w * inverse_zc * z


@numba.njit(cache=True, nogil=True)
def _interpolate_kernel(
    triangles: np.ndarray, values: np.ndarray, triangle: np.ndarray, barycentric: np.ndarray, result: np.ndarray
) -> None:
    for point in range(len(triangle)):
        if triangle[point] < 0:
            for channel in range(values.shape[1]):
                result[point, channel] = 0
            continue
        index = np.uint32(triangle[point])
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        u, v, w = barycentric[point, 0], barycentric[point, 1], barycentric[point, 2]
        for channel in range(values.shape[1]):
            result[point, channel] = u * values[a, channel] + v * values[b, channel] + w * values[c, channel]
