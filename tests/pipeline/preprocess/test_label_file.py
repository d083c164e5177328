"""labels.png, as image editors save it."""

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageColor, ImageFilter

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess import Layer, Limb, apply_labels
from toolkit.pipeline.preprocess.colour_spaces import _ADOBE_GAMMA, _ADOBE_RGB, _create_rgb_profile
from toolkit.pipeline.preprocess.label_file import LAYER_COLOURS, render_labels

ADOBE_RGB = _create_rgb_profile(_ADOBE_RGB, _ADOBE_GAMMA)
SAVERS = {
    "rgb.png": lambda image, path: image.save(path),
    "antialiased.png": lambda image, path: image.filter(ImageFilter.GaussianBlur(1.5)).save(path),
    "lossy.jpg": lambda image, path: image.save(path, quality=85),
    "assigned.png": lambda image, path: image.save(path, icc_profile=ADOBE_RGB.tobytes()),
    "converted.png": lambda image, path: ImageCms.profileToProfile(
        image, ImageCms.createProfile("sRGB"), ADOBE_RGB
    ).save(path),
}


def repaint_layer(observation, old, new_colour):
    labels = render_labels(observation)
    rgb = np.array(labels.convert("RGB"))
    rgb[np.asarray(labels) == old] = ImageColor.getrgb(new_colour)
    return Image.fromarray(rgb)


def test_unchanged_file_changes_nothing(example, corrections_directory):
    assert apply_labels(example, corrections_directory / "labels.png") is example


@pytest.mark.parametrize("name", SAVERS)
def test_trousers_repainted_as_a_skirt_become_one(example, tmp_path, name):
    SAVERS[name](repaint_layer(example, Layer.TROUSERS, LAYER_COLOURS[Layer.SKIRT]), tmp_path / name)
    actual = apply_labels(example, tmp_path / name)
    expected = np.where(example.layer == Layer.TROUSERS, Layer.SKIRT, example.layer)
    assert (actual.layer == expected)[example.matte >= 0.5].mean() > 0.985
    assert set(np.unique(actual.layer)) <= set(np.unique(expected)) | {Layer.TROUSERS}
    assert (actual.limb[actual.layer == Layer.SKIRT] == Limb.TORSO).all()


def test_skirt_repainted_as_trousers_gets_two_legs(example, corrections_directory, tmp_path):
    repaint_layer(example, Layer.TROUSERS, LAYER_COLOURS[Layer.SKIRT]).save(tmp_path / "skirt.png")
    actual = apply_labels(apply_labels(example, tmp_path / "skirt.png"), corrections_directory / "labels.png")
    is_leg = np.isin(example.limb, (Limb.LEFT_LEG, Limb.RIGHT_LEG))
    assert (actual.limb == example.limb)[is_leg].mean() > 0.9


def test_transparent_pixels_keep_their_layers(example, tmp_path):
    strokes = Image.new("RGBA", example.photo_size, (0, 0, 255, 0))
    strokes.paste(LAYER_COLOURS[Layer.HAT], (0, 0, example.photo_size[0], 80))
    strokes.save(tmp_path / "strokes.png")
    actual = apply_labels(example, tmp_path / "strokes.png")
    assert np.unique(actual.layer[actual.layer != example.layer]).tolist() == [Layer.HAT]


def test_unknown_colour_and_wrong_size_are_named(example, tmp_path):
    repaint_layer(example, Layer.TROUSERS, "#a0c0ff").save(tmp_path / "colour.png")
    with pytest.raises(ToolkitError, match=r"#a0c0ff at .*#0040ff trousers"):
        apply_labels(example, tmp_path / "colour.png")
    Image.new("RGB", (8, 9)).save(tmp_path / "size.png")
    with pytest.raises(ToolkitError, match="8 x 9"):
        apply_labels(example, tmp_path / "size.png")
