"""Cameras that frame an asset, and labelled contact sheets."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from exporters.asset import Asset, Mesh, Skeleton, Splats
from exporters.vectors import normalise_vectors
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.meshes import draw

FOCAL_IN_HEIGHTS = 2.0  # a 28 degree vertical field of view
FRAMING_MARGIN = 1.06  # image size over content size
FRAMING_SAMPLE_COUNT = 8000
FRAMING_SIGMAS = 2
MAX_ELEVATION_DEGREES = 89.99  # at a pole the up vector is undefined
# Each pass trims a fraction of the points from both ends of each axis, and rejects points more than a number of
# diagonals outside the remaining box. The first pass handles many distant outliers, the second a few near ones.
OUTLIER_PASSES = ((0.1, 2.0), (0.02, 0.5))
HEAD_VIEW_FRACTION = 0.2  # of the avatar's height, hair and neck included
HEAD_CENTRE_OFFSET = 0.2  # above the head joint, as a fraction of the head view's height
HEAD_FILL_FRACTION = 0.7  # of the head view's height
HEAD_ZOOM = 3  # keeps the camera about as far away as in the body views
MIN_HEAD_VIEW_METRES = 0.01
BODY_VIEW_AZIMUTHS = {"front": 0.0, "side": 90.0, "back": 180.0}
LABEL_HEIGHT = 22  # pixels
LABEL_FONT_SIZE = 14

LabelledImage = tuple[str, np.ndarray]  # a label and a uint8 image [H, W, 3]


def select_geometry(asset: Asset, content: str = "auto") -> Splats | Mesh:
    """Return the asset's `splats` or `mesh`; `auto` prefers splats. Raises ToolkitError if it has none."""
    choices = {"splats": asset.splats, "mesh": asset.mesh, "auto": asset.splats or asset.mesh}
    if content not in choices:
        raise ToolkitError(f"content is {content!r}; expected one of {', '.join(choices)}")
    geometry = choices[content]
    if geometry is None or not len(geometry.positions):
        raise ToolkitError(f"the asset has no {'splats or mesh' if content == 'auto' else content} to render")
    return geometry


def find_inliers(points: np.ndarray) -> np.ndarray:
    """Return the mask [N] of points [N, 3] that are finite and not floaters far from the rest."""
    is_inlier = np.isfinite(points).all(axis=1)
    for fraction, diagonal_count in OUTLIER_PASSES if is_inlier.any() else ():
        lower, upper = np.quantile(points[is_inlier], [fraction, 1 - fraction], axis=0, method="nearest")
        margin = diagonal_count * np.linalg.norm(upper - lower) or np.inf
        is_inlier &= ((points >= lower - margin) & (points <= upper + margin)).all(axis=1)
    return is_inlier


def sample_framing_points(geometry: Splats | Mesh) -> np.ndarray:
    """Return points [N, 3] that a view should contain: the vertices, or the extents of splats other than floaters."""
    if isinstance(geometry, Mesh):
        points = geometry.positions[np.isfinite(geometry.positions).all(axis=1)]
    else:
        sample = slice(None, None, 1 + len(geometry) // FRAMING_SAMPLE_COUNT)
        # The median scale is a disc's radius, and ignores a needle's length.
        radii = FRAMING_SIGMAS * np.median(geometry.scales[sample], axis=1)[:, None, None]
        points = (geometry.positions[sample, None] + radii * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
        points = points[find_inliers(points)]
    if not len(points) or not np.ptp(points, axis=0).any():
        raise ToolkitError("the asset has no finite extent to frame")
    return points


def orbit_cameras(
    points: np.ndarray, azimuths_degrees: Sequence[float], elevation_degrees: float = 0.0, *, width: int, height: int
) -> list[Camera]:
    """Return one camera per azimuth around points [N, 3], at the minimum common distance that shows every point."""
    target = (points.min(axis=0) + points.max(axis=0)) / 2
    offsets = points - target
    focal_px = FOCAL_IN_HEIGHTS * height
    elevation = min(max(elevation_degrees, -MAX_ELEVATION_DEGREES), MAX_ELEVATION_DEGREES)

    def create_camera(distance: float, azimuth: float) -> Camera:
        return Camera.from_orbit(target, distance, azimuth, elevation, focal_px=focal_px, width=width, height=height)

    distance = 0.0
    for azimuth in azimuths_degrees:
        x, y, z = create_camera(1.0, azimuth).world_to_camera[:3, :3] @ offsets.T
        min_distances = 2 * FRAMING_MARGIN * focal_px * np.maximum(abs(x) / width, abs(y) / height) - z
        distance = max(distance, float(min_distances.max()))
    return [create_camera(distance, azimuth) for azimuth in azimuths_degrees]


def head_camera(
    points: np.ndarray, skeleton: Skeleton | None, azimuth_degrees: float = 0.0, *, width: int, height: int
) -> Camera:
    """Return a close-up of the skeleton's head joint or, without one, of the top of points [N, 3]."""
    view_height = HEAD_VIEW_FRACTION * np.ptp(points[:, 1])
    names = [name.lower() for name in skeleton.names] if skeleton else []
    if skeleton and "head" in names:
        head, neck = skeleton.joint_to_world[[names.index("head"), skeleton.parents[names.index("head")]], :3, 3]
        target = head + HEAD_CENTRE_OFFSET * view_height * normalise_vectors(head - neck)
    else:
        head_points = points[points[:, 1] >= points[:, 1].max() - HEAD_FILL_FRACTION * view_height]
        target = (head_points.min(axis=0) + head_points.max(axis=0)) / 2
    focal_px = HEAD_ZOOM * FOCAL_IN_HEIGHTS * height
    distance = max(view_height, MIN_HEAD_VIEW_METRES) * focal_px / height
    return Camera.from_orbit(target, distance, azimuth_degrees, focal_px=focal_px, width=width, height=height)


def render_standard_views(asset: Asset, *, height: int = 512, device: str = "auto") -> list[LabelledImage]:
    """Render the front, left side, back and head over white, each `height` pixels tall."""
    geometry = select_geometry(asset)
    width = height * 3 // 4
    points = sample_framing_points(geometry)
    cameras = orbit_cameras(points, list(BODY_VIEW_AZIMUTHS.values()), width=width, height=height)
    cameras.append(head_camera(points, asset.skeleton, width=width, height=height))
    views = zip([*BODY_VIEW_AZIMUTHS, "head"], cameras, strict=True)
    return [(label, draw(geometry, camera, device=device).over()) for label, camera in views]


def contact_sheet(rows: Sequence[Sequence[LabelledImage]]) -> np.ndarray:
    """Return uint8 [H, W, 3]: rows of images side by side on white, each above its label."""
    heights = [max(image.shape[0] for _, image in row) + LABEL_HEIGHT for row in rows]
    sheet = Image.new("RGB", (max(sum(image.shape[1] for _, image in row) for row in rows), sum(heights)), "white")
    canvas = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(LABEL_FONT_SIZE)
    for row, bottom in zip(rows, np.cumsum(heights).tolist(), strict=True):
        left = 0
        for label, image in row:
            height, width = image.shape[:2]
            sheet.paste(Image.fromarray(image), (left, bottom - LABEL_HEIGHT - height))
            canvas.text((left + width / 2, bottom - LABEL_HEIGHT / 2), " ".join(label.split()), "#555", font, "mm")
            left += width
    return np.array(sheet)


def preview(asset: Asset, *, height: int = 512, device: str = "auto") -> np.ndarray:
    """Return uint8 [H, W, 3]: the standard views in one row."""
    return contact_sheet([render_standard_views(asset, height=height, device=device)])
