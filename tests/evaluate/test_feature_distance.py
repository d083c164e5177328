import cv2
import numpy as np
import pytest
from skimage import data

pytest.importorskip("timm")

from toolkit.evaluate.feature_distance import FeatureDistance


def test_distance_tolerates_a_small_shift_but_not_lost_detail():
    try:
        feature_distance = FeatureDistance()
    except Exception as error:
        pytest.skip(f"needs DINOv2-small from the Hugging Face Hub: {error}")
    reference = data.astronaut()
    mask = np.ones(reference.shape[:2], bool)
    candidates = reference, np.roll(reference, 14, axis=0), cv2.GaussianBlur(reference, (0, 0), 6)
    identical, shifted, blurred = (feature_distance(image, reference, mask) for image in candidates)
    assert identical == pytest.approx(0, abs=1e-5)
    assert identical < shifted < blurred / 2
