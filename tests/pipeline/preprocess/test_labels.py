import numpy as np
import pytest

from toolkit.pipeline.preprocess.body_landmarks import HIPS
from toolkit.pipeline.preprocess.estimator import Estimate
from toolkit.pipeline.preprocess.labels import compute_label_maps, label_hands
from toolkit.pipeline.preprocess.observation import Landmarks, Layer, Limb, Material
from toolkit.pipeline.preprocess.parser import ParserLogits
from toolkit.pipeline.preprocess.roi import RotatedRoi

SIZE = 384
CELL_COUNT = 48
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE]
MIDDLE_STRIP = abs(COLUMNS - SIZE / 2) < 40
RED, BLUE = np.uint8([(200, 30, 30), (30, 30, 200)])


def encode_labels(labels, class_count):
    return 6 * np.eye(class_count, dtype=np.float32)[np.broadcast_to(labels, ROWS.shape)[4::8, 4::8]]


def compute_layers(layers, colour=RED, limbs=Limb.TORSO, matte=1):
    def create_roi(size):
        return RotatedRoi(np.full(2, SIZE / 2), np.array([0, -SIZE / 2]), size, size)

    undecided = np.zeros((CELL_COUNT, CELL_COUNT, len(Material) - 1), np.float32)
    foreground = np.ones((SIZE // 2, SIZE // 2), np.float32)
    parsed = ParserLogits(create_roi(SIZE // 2), foreground, undecided, encode_labels(limbs - 1, len(Limb) - 1))
    estimate = Estimate(create_roi(CELL_COUNT), encode_labels(layers, len(Layer)), None)
    image = np.broadcast_to(colour, (SIZE, SIZE, 3)).copy()
    return compute_label_maps(parsed, estimate, image, np.broadcast_to(matte, ROWS.shape))[0]


def test_labels_follow_the_photos_edge_between_the_networks_cells():
    matte = COLUMNS > 20
    layers = compute_layers(
        np.where(ROWS < 192, Layer.INNER_TOP, Layer.TROUSERS), np.where(ROWS[..., None] < 195, RED, BLUE), matte=matte
    )
    np.testing.assert_array_equal(layers == Layer.OBJECT, ~matte)
    assert (layers[:194, 100] == Layer.INNER_TOP).all()
    assert (layers[196:, 100] == Layer.TROUSERS).all()


@pytest.mark.parametrize(("inner_colour", "expected"), [(BLUE, Layer.INNER_TOP), (RED, Layer.OUTER_TOP)])
def test_jacket_is_open_only_if_its_middle_has_another_colour(inner_colour, expected):
    layers = compute_layers(
        np.where(MIDDLE_STRIP, Layer.INNER_TOP, Layer.OUTER_TOP), np.where(MIDDLE_STRIP[..., None], inner_colour, RED)
    )
    assert (layers[:, SIZE // 2] == expected).all()
    assert (layers[:, 20] == Layer.OUTER_TOP).all()


def test_sleeves_alone_are_not_a_jacket():
    layers = compute_layers(
        np.where(MIDDLE_STRIP, Layer.INNER_TOP, Layer.OUTER_TOP),
        np.where(MIDDLE_STRIP[..., None], BLUE, RED),
        np.where(MIDDLE_STRIP, Limb.TORSO, Limb.LEFT_ARM),
    )
    assert (layers == Layer.INNER_TOP).all()


def test_small_patch_of_skirt_is_suppressed():
    is_patch = (abs(ROWS - 100) < 12) & (abs(COLUMNS - 100) < 12)
    assert not (compute_layers(np.where(is_patch, Layer.SKIRT, Layer.TROUSERS)) == Layer.SKIRT).any()


def test_fingers_are_labelled_over_the_face_but_not_behind_a_hat():
    body = np.zeros((33, 2))
    body[HIPS, 1] = 200
    hand = np.column_stack([np.full(21, 150), np.linspace(200, 100, 21), np.zeros(21)])
    layer = np.where(ROWS < 150, Layer.HAT, Layer.SKIN)
    limb = label_hands(np.full(ROWS.shape, Limb.HEAD, np.uint8), layer, Landmarks(body, None, None, left_hand=hand))
    assert (limb[160, 150], limb[140, 150], limb[160, 300]) == (Limb.LEFT_HAND, Limb.HEAD, Limb.HEAD)
