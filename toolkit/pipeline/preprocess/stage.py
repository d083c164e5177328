"""The preprocess stage: detect people, bound the selected one on a coarse crop, then analyse the working crop."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from exporters.threads import run_concurrently
from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.body_landmarks import (
    ANKLES,
    HIPS,
    KNEES,
    SHOULDERS,
    compute_torso_length,
    transform_landmarks,
)
from toolkit.pipeline.preprocess.corrections import read_landmarks
from toolkit.pipeline.preprocess.delighting import remove_shading
from toolkit.pipeline.preprocess.despill import extend_foreground_colours, remove_hair_spill
from toolkit.pipeline.preprocess.estimator import (
    estimate_person,
)
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.framing import check_framing
from toolkit.pipeline.preprocess.hands import detect_hands
from toolkit.pipeline.preprocess.instance_mask import extract_instance, mask_image, remove_other_people, sample_coverage
from toolkit.pipeline.preprocess.labels import compute_label_maps, label_hands
from toolkit.pipeline.preprocess.matte import fill_pinholes, refine_matte
from toolkit.pipeline.preprocess.observation import Landmarks, Layer, Observation
from toolkit.pipeline.preprocess.overlap import count_overlapping_people
from toolkit.pipeline.preprocess.parser import ParserLogits, parse_person
from toolkit.pipeline.preprocess.people import find_people, is_same_person, select_person
from toolkit.pipeline.preprocess.photo import Crop, Photo, read_mask, read_photo
from toolkit.pipeline.preprocess.pose import compute_body_roi, estimate_pose_with_tta
from toolkit.pipeline.preprocess.transparency import resolve_transparency

_OVERVIEW_SIZE_PX = 1024
_COARSE_TORSO_PX = 150
_COARSE_MARGIN = 1.3  # torso lengths around the landmarks, for a gown, a hat or a bag
_WORKING_SIZE_RANGE_PX = (1024, 2048)  # of the person's longer side
_WORKING_MARGIN = 0.04  # of the person's longer side
_MIN_JOINT_COVERAGE = 0.8  # by the matte, in a group; below it the landmarks span two people
_MIN_FACE_COVERAGE = 0.8  # by the matte; below it the mesh is a misread profile
_EDGE_WIDTH_PX = 1.2  # photo pixels over which the lens and JPEG compression mix the person with the background
_MIN_EDGE_WIDTH_PX = 1.5  # working pixels


def preprocess_photo(
    photo: Path,
    *,
    person: int | None = None,
    mask: Path | None = None,
    landmarks: Path | None = None,
    allow_partial: bool = False,
    high_resolution: bool = False,
) -> Observation:
    """Return one person's colours, matte, labels and landmarks.

    Args:
        photo: The image file.
        person: Selects among several people, numbered from 1, left to right. Ignored if a correction identifies one.
        mask: A file like the matte.png of `write_corrections`, which replaces the estimated matte.
        landmarks: A file like its landmarks.json, which replaces the detected landmarks.
        allow_partial: Whether the legs may be cut off, which `is_partial` then reports.
        high_resolution: Whether a small photo is enlarged to the largest working size, to take a close-up's detail.

    Raises:
        ToolkitError: A file is unreadable, or the photo does not show one whole person.
    """
    source = read_photo(photo)
    return analyse_photo(
        source,
        person=person,
        corrected_matte=None if mask is None else read_mask(mask, source.image.size),
        corrected=None if landmarks is None else read_landmarks(landmarks, source.image.size),
        allow_partial=allow_partial,
        high_resolution=high_resolution,
    )


def analyse_photo(
    source: Photo,
    *,
    person: int | None = None,
    corrected_matte: Image.Image | None = None,
    corrected: Landmarks | None = None,
    allow_partial: bool = False,
    high_resolution: bool = False,
) -> Observation:
    """As `preprocess_photo`, for a decoded photo, its `corrected_matte` and its `corrected` landmarks."""
    photo_size = source.image.size
    source, people = _detect_people(source, corrected_matte, has_landmarks=corrected is not None)
    has_background = source.alpha is None
    source = replace(source, alpha=corrected_matte or source.alpha)
    subject = corrected or select_person(people, None if corrected_matte and len(people) == 1 else person)
    others = [other.body for other in people if not is_same_person(other, subject)] if len(people) > 1 else []
    coarse, subject, coarse_matte = _run_coarse_pass(source, subject, others, keep_landmarks=corrected is not None)

    working = _create_working_crop(source, coarse, coarse_matte, high_resolution=high_resolution)
    rgb = working.composite_over_grey()
    subject = transform_landmarks(subject, working.scale, working.from_photo(np.zeros(2)))
    body = subject.body
    others = [working.from_photo(other) for other in others]
    prior = working.resample_from(coarse_matte, coarse)
    photo_box = working.from_photo(np.array([(0, 0), photo_size]))

    def analyse_person() -> tuple[ParserLogits, np.ndarray, np.ndarray, Landmarks, tuple[bool, list[str]]]:
        parsed, matte = _segment_person(working, rgb, prior, body, others)
        framing = check_framing(subject, matte, photo_box, working.scale, allow_partial=allow_partial)
        edge_width_px = max(_EDGE_WIDTH_PX * working.scale, _MIN_EDGE_WIDTH_PX)
        landmarks, _, colour = run_concurrently(
            lambda: subject if corrected else _add_face_and_hands(subject, rgb, matte),
            lambda: None if corrected_matte else _check_separation(rgb, matte, body, others),
            partial(extend_foreground_colours, working.rgb, matte, edge_width_px),
        )
        return parsed, matte, colour, landmarks, framing

    (parsed, matte, colour, landmarks, (is_partial, warnings)), estimate = run_concurrently(
        analyse_person, partial(estimate_person, rgb, prior, body)
    )
    if others:
        warnings.append("other people are in the photo: check matte.png where they touch the chosen one")
    layer, limb = compute_label_maps(parsed, estimate, colour, matte)
    if has_background:
        colour = remove_hair_spill(colour, working.rgb, matte, layer == Layer.HAIR)
    return Observation(
        colour=remove_shading(colour, layer, limb, estimate),
        matte=matte,
        layer=layer,
        limb=label_hands(limb, layer, landmarks),
        landmarks=landmarks,
        photo_size=photo_size,
        crop_origin_xy=working.origin_xy,
        crop_scale=working.scale,
        photo_focal_px=source.focal_px,
        warnings=tuple(warnings),
        is_partial=is_partial,
    )


def _detect_people(photo: Photo, matte: Image.Image | None, *, has_landmarks: bool) -> tuple[Photo, list[Landmarks]]:
    """Return `photo` with its transparency resolved, and everyone in it, or in its corrected `matte`."""
    overview = replace(photo, alpha=matte or photo.alpha).create_overview(_OVERVIEW_SIZE_PX)
    poses = find_people(overview.composite_over_grey())
    if photo.alpha is not None and matte is None and (poses or not has_landmarks):
        coarse_mattes = [np.zeros(overview.rgb.shape[:2]), *(pose.coarse_matte for pose in poses)]
        resolved = resolve_transparency(photo, overview, np.max(coarse_mattes, axis=0) > 0.5)
        if resolved is not photo:
            photo = resolved
            poses = find_people(photo.create_overview(_OVERVIEW_SIZE_PX).composite_over_grey())
    return photo, [transform_landmarks(pose.landmarks, 1 / overview.scale, overview.origin_xy) for pose in poses]


def _run_coarse_pass(
    photo: Photo, subject: Landmarks, others: list[np.ndarray], *, keep_landmarks: bool
) -> tuple[Crop, Landmarks, np.ndarray]:
    """Return a wide crop, refined landmarks in photo pixels, and a first matte of the crop."""
    torso_length = compute_torso_length(subject.body)
    low = subject.body.min(axis=0) - _COARSE_MARGIN * torso_length
    high = subject.body.max(axis=0) + _COARSE_MARGIN * torso_length
    crop = photo.create_crop(low, high, min(_COARSE_TORSO_PX / torso_length, _OVERVIEW_SIZE_PX / (high - low).max()))
    rgb = crop.composite_over_grey()
    body = crop.from_photo(subject.body)
    others = [crop.from_photo(other) for other in others]
    isolated = mask_image(rgb, remove_other_people(np.ones(rgb.shape[:2], bool), body, others)) if others else rgb
    pose = estimate_pose_with_tta(isolated, compute_body_roi(body))
    if pose and not keep_landmarks and not others:  # in a group, another run may converge on a neighbour
        subject = transform_landmarks(pose.landmarks, 1 / crop.scale, crop.origin_xy)
        body = pose.landmarks.body
    if crop.alpha is not None:
        matte = crop.alpha
    elif pose:
        matte = parse_person(rgb, remove_other_people(pose.coarse_matte, body, others), body).compute_matte(rgb.shape)
    else:
        raise ToolkitError("no person found at the landmarks: check that they belong to this photo, or add --mask")
    return crop, subject, extract_instance(matte, body, others)


def _create_working_crop(photo: Photo, coarse: Crop, coarse_matte: np.ndarray, *, high_resolution: bool) -> Crop:
    left, top, width, height = cv2.boundingRect((coarse_matte > 0.5).view(np.uint8))
    if not width:
        raise ToolkitError("no person found: the matte is empty where the landmarks are")
    low, high = coarse.to_photo(np.array([(left, top), (left + width, top + height)]))
    extent = float((high - low).max())
    min_size, max_size = _WORKING_SIZE_RANGE_PX
    scale = (max_size if high_resolution else float(np.clip(extent, min_size, max_size))) / extent
    return photo.create_crop(low - _WORKING_MARGIN * extent, high + _WORKING_MARGIN * extent, scale)


def _segment_person(
    working: Crop, rgb: np.ndarray, prior: np.ndarray, body: np.ndarray, others: list[np.ndarray]
) -> tuple[ParserLogits, np.ndarray]:
    """Return the parser's logits and the matte. The crop's own alpha, if any, takes precedence over the parser's."""
    if working.alpha is None:
        parsed = parse_person(rgb, prior, body)
        return parsed, extract_instance(fill_pinholes(refine_matte(rgb, parsed.compute_matte(rgb.shape))), body, others)
    matte = extract_instance(working.alpha, body, others)
    return parse_person(rgb, matte, body), matte


def _check_separation(rgb: np.ndarray, matte: np.ndarray, body: np.ndarray, others: list[np.ndarray]) -> None:
    """Raise ToolkitError if `matte` mixes the person at the landmarks `body` with someone else."""
    if others and sample_coverage(matte, body[SHOULDERS + HIPS + KNEES + ANKLES]) < _MIN_JOINT_COVERAGE:
        raise ToolkitError("the chosen person cannot be told from the others: paint them white in a --mask")
    if overlapping_count := count_overlapping_people(rgb, matte, body, others):
        raise ToolkitError(
            f"the photo shows {1 + len(others) + overlapping_count} people who overlap too much to be separated: "
            "use another photo, or paint one of them white in a --mask"
        )


def _add_face_and_hands(landmarks: Landmarks, rgb: np.ndarray, matte: np.ndarray) -> Landmarks:
    left_hand, right_hand = detect_hands(rgb, landmarks.body, matte)
    face = detect_face(rgb, landmarks.body)
    if face is not None and sample_coverage(matte, face) < _MIN_FACE_COVERAGE:
        face = None
    return replace(landmarks, face=face, left_hand=left_hand, right_hand=right_hand)
