"""Measures how a photo frames the person, and rejects one that omits too much of the body."""

import cv2
import numpy as np

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import Landmarks

_MIN_TORSO_PX = 30  # in the photo: a standing person of about 100 px
_MIN_SHARP_TORSO_PX = 110
_MATTE_TOLERANCE = 0.12  # torso lengths by which a landmark may lie outside the matte's bounding box
_MAX_BORDER_CONTACT = 0.3  # torso lengths of the photo's bottom edge that soles or fingertips can cover
_MIN_ANKLE_VISIBILITY = 0.5
_MAX_LEAN = np.radians(15)


def measure_person(matte: np.ndarray, body: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centre [2], the unit up vector [2] and the size [2] of the box around `matte` and landmarks `body`.

    The box is rotated only as far as the spine leans by more than 15 degrees.
    """
    contours, _ = cv2.findContours((matte > 0.5).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points = np.vstack([body.clip(0, matte.shape[::-1]), *(contour[:, 0] for contour in contours)])
    across, down = lm.compute_spine_vector(body)
    lean = np.arctan2(across, -down)
    angle = lean - np.clip(lean, -_MAX_LEAN, _MAX_LEAN)
    axes = np.array([(np.cos(angle), np.sin(angle)), (np.sin(angle), -np.cos(angle))])
    projections = points @ axes.T
    centre = (projections.min(axis=0) + projections.max(axis=0)) / 2 @ axes
    return centre, axes[1], np.ptp(projections, axis=0).clip(1)


def check_framing(
    landmarks: Landmarks, matte: np.ndarray, photo_box: np.ndarray, scale: float, *, allow_partial: bool
) -> tuple[bool, list[str]]:
    """Return whether the legs are cut off, and warnings.

    Raises ToolkitError if the person is tiny, the head is cut off, or the legs are and `allow_partial` is not set.
    `photo_box` [2, 2] holds the photo's top left and bottom right corners, and `scale` is the size of a photo pixel,
    both in pixels of `matte` [H, W].
    """
    body = landmarks.body
    torso_length = lm.compute_torso_length(body)
    is_opaque = matte > 0.5
    left, top, width, height = cv2.boundingRect(is_opaque.view(np.uint8))
    matte_distances = np.maximum((left, top) - body, body - (left + width, top + height)).max(axis=1)
    is_outside_photo = ((body < photo_box[0]) | (body > photo_box[1])).any(axis=1)
    is_missing = is_outside_photo | (matte_distances > _MATTE_TOLERANCE * torso_length)
    if is_missing[lm.EYES].all() or is_missing[lm.MOUTH].all():
        raise ToolkitError("the head is cut off: the photo must show the whole person, from head to feet")
    touches_bottom = photo_box[1, 1] - len(matte) < 1 and is_opaque[-2].sum() > _MAX_BORDER_CONTACT * torso_length
    are_ankles_hidden = landmarks.visibility[lm.ANKLES].max() < _MIN_ANKLE_VISIBILITY
    is_partial = bool(
        is_missing[lm.KNEES].any() or is_missing[lm.ANKLES].all() or (touches_bottom and are_ankles_hidden)
    )
    if is_partial and not allow_partial:
        raise ToolkitError("the legs are cut off: use a photo from head to feet, or --allow-partial to invent them")
    if is_partial and is_missing[lm.SHOULDERS].any():
        raise ToolkitError("the shoulders are cut off: --allow-partial needs a photo from the head to the chest")
    size_message = f"the person is only {max(width, height) / scale:.0f} px tall"
    if torso_length / scale < _MIN_TORSO_PX:
        raise ToolkitError(f"{size_message}: use a closer or larger photo")
    warnings = []
    if torso_length / scale < _MIN_SHARP_TORSO_PX:
        warnings.append(f"{size_message}, so the avatar will be blurred")
    if not is_partial and is_outside_photo[lm.WRISTS + lm.ANKLES].any():
        warnings.append("a hand or foot is outside the photo, so its pose and colour are estimated")
    return is_partial, warnings
