"""Scoring a photo, for which only the input view has ground truth."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_iou, compute_psnr, save_png
from toolkit.evaluate.matte import score_matte
from toolkit.evaluate.protocol import Protocol
from toolkit.evaluate.scans import SHEET_HEIGHT_PX
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.photo import read_photo
from toolkit.splats import Rendering
from toolkit.splats.meshes import draw
from toolkit.splats.sheets import (
    contact_sheet,
    head_camera,
    render_standard_views,
    sample_framing_points,
    select_geometry,
)


def score_photo(photo_path: Path, directory: Path, protocol: Protocol) -> dict[str, Any]:
    """Score a build of the photo in its own view, and write sheet.png to `directory`."""
    avatar = protocol.build_variant(photo_path)
    observation = avatar.observation
    matte = observation.matte
    rendering = draw(select_geometry(avatar.photo_asset), avatar.photo_camera, device=protocol.device)
    image = rendering.over()
    reference = Rendering(observation.colour * (matte / 255)[..., None], matte, np.zeros_like(matte)).over()
    mask, reference_mask = rendering.alpha >= 0.5, matte >= 0.5

    views = render_standard_views(avatar.asset, height=SHEET_HEIGHT_PX, device=protocol.device)
    geometry = select_geometry(avatar.asset)
    points = sample_framing_points(geometry)
    camera = head_camera(points, avatar.asset.skeleton, 180, width=SHEET_HEIGHT_PX * 3 // 4, height=SHEET_HEIGHT_PX)
    views.append(("back of head", draw(geometry, camera, device=protocol.device).over()))
    back_views = [view for label, view in views if label.startswith("back")]

    scores: dict[str, Any] = {
        "input_view": {
            "iou": compute_iou(mask, reference_mask),
            "psnr": compute_psnr(image, reference),
            "person_psnr": compute_psnr(image[mask | reference_mask], reference[mask | reference_mask]),
            "faces_in_back_views": sum(detect_face(view) is not None for view in back_views),
        },
        "build": avatar.report,
    }
    cells = [("cut-out", _resize_for_sheet(reference)), ("input view", _resize_for_sheet(image)), *views]
    photo = read_photo(photo_path)
    if photo.alpha is None:
        origin = np.array(observation.crop_origin_xy)
        size = np.array(matte.shape[::-1]) / observation.crop_scale
        cells.insert(0, ("photo", photo.create_crop(origin, origin + size, SHEET_HEIGHT_PX / size[1]).rgb))
    else:
        try:
            scores["matte"] = score_matte(photo_path)
        except ToolkitError as error:
            scores["matte_refused"] = str(error)
    save_png(contact_sheet([cells]), directory / "sheet.png")
    return scores


def _resize_for_sheet(image: np.ndarray) -> np.ndarray:
    width = round(image.shape[1] * SHEET_HEIGHT_PX / image.shape[0])
    return cv2.resize(image, (width, SHEET_HEIGHT_PX), interpolation=cv2.INTER_AREA)
