"""Ray maps. A crop is a camera with other intrinsics, so its rays are those of the full view (equation 3)."""

import numpy as np

from toolkit.models.arrays import Array, create_array_like, get_namespace, normalise_array
from toolkit.models.config import RAY_OCTAVES

_MAX_WAVELENGTH = 8.0  # orbit units, so that the lowest octave distinguishes every camera position


def compute_rays(cameras: Array, grid_shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return origins and unit directions, each [..., 3, rows, columns], for `Camera.as_vector` values [..., 21]."""
    xp = get_namespace(cameras)
    world_to_camera = cameras[..., :16].reshape(*cameras.shape[:-1], 4, 4)
    camera_to_world = world_to_camera[..., :3, :3].mT
    origins = -camera_to_world @ world_to_camera[..., :3, 3:]
    focal, principal, size = cameras[..., 16:17, None], cameras[..., 17:19, None], cameras[..., 19:, None]
    rows, columns = ((np.arange(count) + 0.5) / count for count in grid_shape)
    grid = create_array_like(np.reshape(np.meshgrid(columns, rows), (2, -1)), cameras)
    image_plane = (grid * size - principal) / focal
    directions = normalise_array(camera_to_world[..., :2] @ image_plane + camera_to_world[..., 2:], axis=-2)
    directions = directions.reshape(*directions.shape[:-1], *grid_shape)
    return xp.broadcast_to(origins[..., None], directions.shape), directions


def compute_plucker_map(cameras: Array, grid_shape: tuple[int, int]) -> Array:
    """Return [..., 6, rows, columns] as (o x d, d), on which LGM was trained. Equation 4 prints (o, o x d)."""
    xp = get_namespace(cameras)
    origins, directions = compute_rays(cameras, grid_shape)
    return xp.concat([xp.linalg.cross(origins, directions, axis=-3), directions], axis=-3)


def compute_sinusoidal_map(cameras: Array, grid_shape: tuple[int, int]) -> Array:
    """Return the positional encoding [..., 12 * RAY_OCTAVES, rows, columns] of equation 5."""
    xp = get_namespace(cameras)
    frequencies = create_array_like(2 * np.pi / _MAX_WAVELENGTH * 2.0 ** np.arange(RAY_OCTAVES), cameras)
    rays = xp.concat(compute_rays(cameras, grid_shape), axis=-3)
    angles = (rays[..., None, :, :] * frequencies[:, None, None]).reshape(*cameras.shape[:-1], -1, *grid_shape)
    return xp.concat([xp.sin(angles), xp.cos(angles)], axis=-3)
