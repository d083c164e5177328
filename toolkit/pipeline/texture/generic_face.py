"""A procedural face, for a photo in which the person's own is occluded or rotated too far."""

import cv2
import numpy as np

from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_linear
from toolkit.geometry.raster import interpolate_attributes, rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.face import detect_face

# Paths through MediaPipe's face landmarks, on the right and on the left.
_UPPER_LIDS = (33, 246, 161, 160, 159, 158, 157, 173, 133), (263, 466, 388, 387, 386, 385, 384, 398, 362)
_LOWER_LIDS = (155, 154, 153, 145, 144, 163, 7), (382, 381, 380, 374, 373, 390, 249)
_BROWS = (70, 63, 105, 66, 107, 55, 65, 52, 53), (300, 293, 334, 296, 336, 285, 295, 282, 283)
_NOSTRILS = (64, 98, 97, 2, 326, 327, 294)
_MOUTH = (61, 80, 82, 13, 312, 310, 291)
_PORTRAIT_SIZE_PX = 256
_PORTRAIT_PX_PER_METRE = 640
_PORTRAIT_DISTANCE_M = 2
_PORTRAIT_CENTRE_M = (0, 0.04, 0)  # from the head joint
_MAX_LANDMARK_ERROR_M = 0.008
_MAX_SKIN_DEVIATION = 0.2  # mean sRGB distance from the median
_EYE_WIDTH_MM = 30
_IRIS_RADIUS_EDGES_MM = (6.5, 5)
_CROP_MARGIN = 0.1  # of the landmarks' extent in the atlas


def has_aligned_face(surface: Surface, texture: np.ndarray, joints: np.ndarray) -> bool:
    """Return whether the face detector finds the features of `texture` on those of the mesh.

    `texture` is uint8 [H, W, 3], and `joints` [52, 3] are in the A-pose.
    """
    body = load_body()
    size = _PORTRAIT_SIZE_PX
    centre = joints[JOINT_INDEX["Head"]] + _PORTRAIT_CENTRE_M
    focal_px = _PORTRAIT_DISTANCE_M * _PORTRAIT_PX_PER_METRE
    camera = Camera.from_orbit(centre, _PORTRAIT_DISTANCE_M, 0, focal_px=focal_px, width=size, height=size)
    fragments = rasterise_mesh(surface.vertices, surface.triangles, camera)
    texels = fragments.interpolate_values(surface.uv_triangles, surface.uvs).reshape(-1, 2) * texture.shape[1]
    portrait = sample_linear(texture, texels).reshape(size, size, 3)
    # The detector also finds faces in mirrored clutter, which lacks a face's even cheeks and brow.
    cheeks = fragments.interpolate_values(
        surface.triangles, surface.pad_body_values(get_region_masks().cheeks)[:, None]
    )
    skin = portrait[cheeks[..., 0] > 0.5] / 255
    if np.linalg.norm(skin - np.median(skin, axis=0), axis=1).mean() > _MAX_SKIN_DEVIATION:
        return False
    if (detected := detect_face(np.where(fragments.covered[..., None], portrait, np.uint8(255)))) is None:
        return False
    points = interpolate_attributes(body.triangles, surface.vertices, body.face_triangle, body.face_barycentric)
    features = [*_UPPER_LIDS[0], *_UPPER_LIDS[1], *_NOSTRILS, *_MOUTH]
    errors_px = np.linalg.norm(detected[:, :2] - camera.project(points)[0], axis=1)[features]
    return bool(errors_px.mean() / _PORTRAIT_PX_PER_METRE < _MAX_LANDMARK_ERROR_M)


def draw_generic_features(
    surface: Surface, image: np.ndarray, skin_colour: np.ndarray, hair_colour: np.ndarray | None
) -> None:
    """Draw eyes, brows and a mouth on the plain skin in uint8 `image` [H, W, 3]. Colours [3] are sRGB in 0..1."""
    body = load_body()
    uvs = interpolate_attributes(body.uv_triangles, surface.uvs, body.face_triangle, body.face_barycentric)
    points = uvs * len(image) - 0.5
    margin = _CROP_MARGIN * np.ptp(points, axis=0)
    left, top = (points.min(axis=0) - margin).clip(0).astype(int)
    right, bottom = (points.max(axis=0) + margin).clip(max=len(image)).astype(int)
    crop = np.s_[top:bottom, left:right]
    points -= (left, top)
    rows, columns = np.indices(image[crop].shape[:2])
    px_per_mm = float(np.linalg.norm(points[_UPPER_LIDS[0][0]] - points[_UPPER_LIDS[0][-1]])) / _EYE_WIDTH_MM
    face = image[crop] / 255

    def rasterise_path(path: tuple[int, ...], blur_mm: float, stroke_mm: float | None = None) -> np.ndarray:
        mask = np.zeros(face.shape[:2], np.uint8)
        polygons = [(points[list(path)] * 16).astype(np.int32)]  # fixed point, with 4 fractional bits
        if stroke_mm is None:
            cv2.fillPoly(mask, polygons, 255, cv2.LINE_AA, 4)
        else:
            cv2.polylines(mask, polygons, False, 255, max(round(stroke_mm * px_per_mm), 1), cv2.LINE_AA, 4)
        return cv2.GaussianBlur(mask, (0, 0), blur_mm * px_per_mm)[..., None] / np.float32(255)

    def add_layer(mask: np.ndarray, colour: np.ndarray, opacity: float = 1) -> None:
        face[:] += opacity * mask * (colour - face)

    brow_colour = np.minimum(0.45 * skin_colour, 1 if hair_colour is None else hair_colour)
    sclera_colour = 0.35 + 0.45 * skin_colour.max() + np.zeros(3)
    for upper, lower, brow in zip(_UPPER_LIDS, _LOWER_LIDS, _BROWS, strict=True):
        eye = rasterise_path(upper + lower, blur_mm=0.5)
        x, y = points[list(upper[2:7] + lower[2:5])].mean(axis=0)
        iris = smoothstep(np.hypot(columns - x, rows - y), *(radius * px_per_mm for radius in _IRIS_RADIUS_EDGES_MM))
        add_layer(rasterise_path(brow, blur_mm=1.5), brow_colour, opacity=0.8)
        add_layer(eye, sclera_colour)
        add_layer(eye * iris[..., None], 0.4 * brow_colour)
        add_layer(rasterise_path(upper, blur_mm=0.6, stroke_mm=1.5), 0.5 * brow_colour, opacity=0.9)  # lashes
    add_layer(rasterise_path(_MOUTH, blur_mm=0.6, stroke_mm=1), 0.35 * skin_colour, opacity=0.7)
    image[crop] = 255 * face + 0.5
