"""Alpha channels that are the person's matte, and those that are not."""

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from toolkit.evaluate.images import compute_iou


def replace_alpha(image, alpha):
    return Image.merge("RGBA", [*image.split()[:3], alpha])


def add_backdrop(image, colour, alpha):
    return Image.alpha_composite(replace_alpha(Image.new("RGB", image.size, colour), alpha), image)


def add_shadow(image):
    alpha = ImageChops.offset(image.getchannel("A"), 16).filter(ImageFilter.GaussianBlur(5))
    return add_backdrop(image, "black", alpha.point(lambda level: level * 0.7))


def round_corners(image):
    alpha = Image.new("L", image.size)
    ImageDraw.Draw(alpha).rounded_rectangle((130, 15, image.width - 130, image.height - 15), 80, 255)
    return Image.composite(image.convert("RGBA"), Image.new("RGBA", image.size), alpha)


PHOTO_EDITS = {
    "screenshot": lambda image: add_shadow(round_corners(image)),
    "fade": lambda image: replace_alpha(image, Image.linear_gradient("L").resize(image.size).point(lambda x: 50 + x)),
}
CUT_OUT_EDITS = {
    "shadow": add_shadow,
    "translucent": lambda image: replace_alpha(image, image.getchannel("A").point(lambda level: level * 0.4)),
    "sticker": lambda image: add_backdrop(image, "white", image.getchannel("A").filter(ImageFilter.MaxFilter(17))),
}


@pytest.mark.parametrize("edit", PHOTO_EDITS)
def test_transparency_that_is_not_a_matte_is_ignored(example, photo, preprocess_image, get_photo_matte, edit):
    actual = preprocess_image(PHOTO_EDITS[edit](photo))
    assert compute_iou(get_photo_matte(actual), get_photo_matte(example)) > 0.98
    colours = [each.colour[each.matte > 0.5].mean(axis=0) for each in (actual, example)]
    assert colours[0] == pytest.approx(colours[1], abs=2)


def test_transparent_corners_of_a_straightened_photo_are_ignored(photo, cut_out, preprocess_image, get_photo_matte):
    straightened, expected = (image.convert("RGBA").rotate(3, expand=True) for image in (photo, cut_out))
    assert compute_iou(get_photo_matte(preprocess_image(straightened)), np.asarray(expected)[..., 3] >= 128) > 0.97


@pytest.mark.parametrize("edit", CUT_OUT_EDITS)
def test_effects_on_a_cut_out_are_removed(cut_out, preprocess_image, get_photo_matte, edit):
    actual = preprocess_image(CUT_OUT_EDITS[edit](cut_out))
    assert compute_iou(get_photo_matte(actual), np.asarray(cut_out)[..., 3] >= 128) > 0.97
    assert actual.matte.max() == 1


def test_alpha_of_a_cut_out_is_the_matte(cut_out, preprocess_image, get_photo_matte):
    pixels = np.array(cut_out)
    middle = cut_out.height // 2
    pixels[middle : middle + 9, : cut_out.width // 2, 3] = 0  # a notch that no network would predict
    assert compute_iou(get_photo_matte(preprocess_image(Image.fromarray(pixels))), pixels[..., 3] >= 128) > 0.995
