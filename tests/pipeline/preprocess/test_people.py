"""Photos with more than one person."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_iou


def add_second_person(photo, cut_out, scale, offset_xy, *, is_in_front):
    red, green, blue, alpha = ImageOps.scale(cut_out, scale).split()
    second = Image.merge("RGBA", (red, blue, green, alpha))
    photo.paste(second, offset_xy, second)
    if not is_in_front:
        photo.paste(cut_out, (0, 0), cut_out)
    return photo


def test_people_side_by_side_are_counted_and_selected(example, photo, preprocess_image, get_photo_matte, tmp_path):
    pair = Image.fromarray(np.hstack([photo, ImageOps.mirror(photo)]))
    with pytest.raises(ToolkitError, match="shows 2 people"):
        preprocess_image(pair)
    with pytest.raises(ToolkitError, match="no person 3"):
        preprocess_image(pair, person=3)
    second = get_photo_matte(preprocess_image(pair, person=2))
    assert not second[:, : photo.width].any()
    for correction in ({"mask": tmp_path / "matte.png"}, {"landmarks": tmp_path / "landmarks.json"}):
        assert preprocess_image(pair, person=2, **correction).crop_origin_xy[0] > photo.width
    assert compute_iou(second[:, : photo.width - 1 : -1], get_photo_matte(example)) > 0.97


def test_person_close_behind_is_rejected_unless_masked(photo, cut_out, preprocess_image, corrections_directory):
    pair = add_second_person(photo, cut_out, 1, (90, 10), is_in_front=False)
    with pytest.raises(ToolkitError, match="shows 2 people"):
        preprocess_image(pair)
    assert preprocess_image(pair, mask=corrections_directory / "matte.png").landmarks.face is not None


@pytest.mark.parametrize(("scale", "offset_xy"), [(0.35, (320, 730)), (0.7, (130, 330))], ids=["legs", "trunk"])
def test_child_in_front_is_rejected(photo, cut_out, preprocess_image, scale, offset_xy):
    with pytest.raises(ToolkitError, match="shows 2 people"):
        preprocess_image(add_second_person(photo, cut_out, scale, offset_xy, is_in_front=True))


def test_distant_bystander_is_excluded(example, photo, cut_out, preprocess_image, get_photo_matte):
    actual = preprocess_image(add_second_person(photo, cut_out, 0.3, (540, 650), is_in_front=False))
    assert compute_iou(get_photo_matte(actual), get_photo_matte(example)) > 0.98


def test_face_printed_on_a_shirt_is_not_a_person(example, photo, preprocess_image, get_photo_matte):
    photo.paste(photo.crop((320, 30, 450, 200)), (320, 260))
    assert compute_iou(get_photo_matte(preprocess_image(photo)), get_photo_matte(example)) > 0.98
