"""The whole stage, on the packaged example and on real photos."""

import json

import numpy as np
import pytest
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_iou
from toolkit.evaluate.matte import score_matte
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.preprocess import Limb, Material, detect_face, preprocess_photo
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.corrections import read_landmarks


def get_photo_landmarks(observation):
    return lm.transform_landmarks(observation.landmarks, 1 / observation.crop_scale, observation.crop_origin_xy)


def test_working_image_contains_the_whole_person(example):
    rows, columns = np.nonzero(example.matte >= 0.5)
    assert 1010 <= max(np.ptp(rows), np.ptp(columns)) <= 2060
    assert not example.matte[[0, -1]].any() and not example.matte[:, [0, -1]].any()
    assert np.array_equal(example.material == Material.BACKGROUND, example.matte < 0.5)
    assert example.colour.shape == (*example.matte.shape, 3)


def test_labels_lie_under_their_landmarks(example):
    columns, rows = example.landmarks.body.astype(int).T
    limb = example.limb[rows, columns]
    material = example.material[rows, columns]
    assert (limb[lm.NOSE], material[lm.NOSE]) == (Limb.HEAD, Material.SKIN)
    assert list(limb[lm.ELBOWS]) == [Limb.LEFT_ARM, Limb.RIGHT_ARM]
    assert list(limb[lm.ANKLES]) == [Limb.LEFT_LEG, Limb.RIGHT_LEG]


def test_face_and_hands_are_on_the_body(example):
    points = example.landmarks
    torso = lm.compute_torso_length(example.landmarks.body)
    assert np.linalg.norm(points.face[1, :2] - points.body[lm.NOSE]) < 0.06 * torso
    wrists = np.array([points.left_hand[0, :2], points.right_hand[0, :2]])
    assert np.linalg.norm(wrists - points.body[lm.WRISTS], axis=1).max() < 0.15 * torso


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_rotated_photo_gives_rotated_landmarks(example, photo, preprocess_image, quarter_turns):
    rotated = preprocess_image(photo.rotate(90 * quarter_turns, expand=True))
    x, y = get_photo_landmarks(example).body.T
    expected = (y, photo.width - x) if quarter_turns == 1 else (photo.width - x, photo.height - y)
    assert np.abs(get_photo_landmarks(rotated).body - np.transpose(expected)).mean() < 0.01 * photo.height
    assert rotated.landmarks.face is not None


@pytest.mark.parametrize("cut", ["head", "knees", "hips"])
def test_cropped_body_is_rejected(example, photo, preprocess_image, cut):
    heights = get_photo_landmarks(example).body[:, 1]
    top, bottom, cause = {
        "head": (heights[lm.MOUTH].mean() + 20, photo.height, "head is cut off"),
        "knees": (0, heights[lm.KNEES].mean() + 20, "legs are cut off"),
        "hips": (0, heights[lm.HIPS].mean(), "legs are cut off"),
    }[cut]
    with pytest.raises(ToolkitError, match=cause):
        preprocess_image(photo.crop((0, top, photo.width, bottom)))


@pytest.mark.parametrize("size", [(1, 1), (300, 400), (4000, 2)])
def test_photo_without_a_person_is_rejected(preprocess_image, size):
    noise = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    with pytest.raises(ToolkitError, match="no person"):
        preprocess_image(Image.fromarray(noise))


def test_edited_corrections_are_applied(example, corrections_directory, get_photo_matte, tmp_path):
    document = json.loads((corrections_directory / "landmarks.json").read_text())
    document["body"]["left_elbow"]["xy"][0] += 12
    document["right_hand"] = None
    (tmp_path / "edited.json").write_text(json.dumps(document), encoding="utf-8-sig")
    mask = np.array(Image.open(corrections_directory / "matte.png"))
    x, y = get_photo_landmarks(example).body[lm.KNEES[0]].astype(int)
    mask[y - 20 : y + 20, x : x + 120] = 255
    Image.fromarray(mask).convert("RGBA").save(tmp_path / "edited.png")

    edited = preprocess_photo(EXAMPLE_PHOTO, mask=tmp_path / "edited.png", landmarks=tmp_path / "edited.json")
    expected = get_photo_landmarks(example)
    expected.body[lm.ELBOWS[0], 0] += 12
    assert get_photo_landmarks(edited).body == pytest.approx(expected.body, abs=0.01)
    assert get_photo_landmarks(edited).face == pytest.approx(expected.face, abs=0.01)
    assert edited.landmarks.right_hand is None
    assert compute_iou(get_photo_matte(edited), mask >= 128) > 0.995


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda document: document["body"].pop("nose"), "lacks 'nose'"),
        (lambda document: document["body"]["nose"].update(xy=[1, "2"]), "nose's xy"),
        (lambda document: document["body"]["nose"].update(xy=[1, float("nan")]), "nose's xy"),
        (lambda document: document["body"]["nose"].update(visibility=2), "from 0 to 1"),
        (lambda document: document["face"].pop(), "468 x 3"),
        (lambda document: document.update(photo_size=[10, 10]), "10 x 10"),
        (lambda document: document.update(lefthand=None), "unknown entry 'lefthand'"),
    ],
)
def test_invalid_landmarks_error_names_the_entry(example, corrections_directory, tmp_path, edit, cause):
    document = json.loads((corrections_directory / "landmarks.json").read_text())
    edit(document)
    (tmp_path / "invalid.json").write_text(json.dumps(document))
    with pytest.raises(ToolkitError, match=cause):
        read_landmarks(tmp_path / "invalid.json", example.photo_size)


def test_every_ordinary_photo_passes(shared_data):
    photos = [path for path in sorted((shared_data / "photos").iterdir()) if not path.name.startswith("hard_")]
    observations = [preprocess_photo(path).landmarks for path in photos]
    assert len(observations) == 26
    assert sum(landmarks.face is not None for landmarks in observations) >= 21


@pytest.mark.parametrize(
    ("name", "cause"),
    [("half_body_jacket.png", "legs are cut"), ("head_cropped.jpg", "head is cut"), ("three_people.jpg", "3 people")],
)
def test_hard_photos_are_rejected_with_their_cause(shared_data, name, cause):
    with pytest.raises(ToolkitError, match=cause):
        preprocess_photo(shared_data / "photos" / f"hard_{name}")


def test_a_face_is_found_from_the_front_and_not_from_behind(shared_data):
    front, back = (Image.open(shared_data / "photos" / name) for name in ("magenta_dress.png", "hard_back_view.png"))
    assert detect_face(np.asarray(front)).shape == (468, 3)
    assert detect_face(np.asarray(back)) is None


@pytest.mark.parametrize(("name", "has_skirt"), [("floral_dress.jpg", True), ("grey_tracksuit.jpg", False)])
def test_skirts_are_distinguished_from_trousers(shared_data, name, has_skirt):
    material = preprocess_photo(shared_data / "photos" / name).material
    skirt, trousers = (material == Material.SKIRT).sum(), (material == Material.TROUSERS).sum()
    assert skirt > 10 * trousers if has_skirt else trousers > 10 * skirt


def test_the_matte_matches_reference_cut_outs(shared_data):
    names = ("beard_brown_tee", "leather_jacket_bag", "wedding_gown", "white_sweater")
    scores = [score_matte(shared_data / "photos" / f"{name}.png") for name in names]
    assert min(min(score.values()) for score in scores) >= 0.95
