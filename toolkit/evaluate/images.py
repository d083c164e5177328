"""Metrics on uint8 images [H, W, 3]."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.metrics import structural_similarity

MAX_PSNR_DB = 100.0  # for equal images, since JSON has no infinity
SSIM_SIGMA_PX = 1.5
SSIM_RADIUS_PX = 5


def save_png(image: np.ndarray, path: Path) -> None:
    Image.fromarray(image).save(path, compress_level=2)


def compute_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Return the peak signal-to-noise ratio in dB, at most `MAX_PSNR_DB`."""
    return min(cv2.PSNR(image, reference), MAX_PSNR_DB)


def compute_ssim(image: np.ndarray, reference: np.ndarray) -> float:
    """Return Wang et al.'s mean SSIM. Equal windows score 1, so only a box around the differences is filtered."""
    left, top, width, height = cv2.boundingRect(cv2.absdiff(image, reference).reshape(len(image), -1))
    if not width:
        return 1.0
    margin = 2 * SSIM_RADIUS_PX
    rows = slice(max(top - margin, 0), top + height + margin)
    columns = slice(max(left // 3 - margin, 0), (left + width + 2) // 3 + margin)
    crops = [each[rows, columns].astype(np.float32) / 255 for each in (image, reference)]
    crop_ssim = structural_similarity(
        *crops, data_range=1, channel_axis=2, gaussian_weights=True, sigma=SSIM_SIGMA_PX, use_sample_covariance=False
    )
    crop_window_count, window_count = (np.prod(np.subtract(each.shape[:2], margin)) for each in (crops[0], image))
    return float(1 - (1 - crop_ssim) * crop_window_count / window_count)


def compute_iou(mask: np.ndarray, reference: np.ndarray) -> float:
    """Return the intersection over union of two boolean masks."""
    return float((mask & reference).sum() / (mask | reference).sum())
