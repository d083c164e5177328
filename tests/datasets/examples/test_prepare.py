"""Examples from a rigged mesh and from a capture, both made from the example photo's avatar."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from exporters import write_asset
from exporters.asset import Mesh
from toolkit import BuildOptions, build_avatar
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.cli import main
from toolkit.datasets.character import Character
from toolkit.datasets.examples.alignment import remove_occluded_hair
from toolkit.datasets.examples.example import MODES, read_example, read_index
from toolkit.datasets.examples.prepare import ExampleSettings, prepare_examples
from toolkit.datasets.examples.sources import list_capture_subjects, list_model_subjects
from toolkit.datasets.sampling import RandomSampler
from toolkit.example import EXAMPLE_PHOTO
from toolkit.geometry.camera import Camera
from toolkit.pipeline.diffusion.rendering import render_rgba_views
from toolkit.pipeline.diffusion.scene import ALPHA, COLOUR, Scene
from toolkit.splats.meshes import render_mesh
from toolkit.splats.packed import pack_gaussians
from toolkit.training.diffusion.augmentation import crop_example, jitter_colours, mirror_example

SETTINGS = ExampleSettings(view_size=64, reference_count=2, with_condition_maps=True)


@pytest.fixture(scope="module")
def avatar():
    return build_avatar(EXAMPLE_PHOTO, BuildOptions(quality="draft", splats=10_000, pose="input", motion=()))


@pytest.fixture(scope="module")
def model_examples(avatar, tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    write_asset(replace(avatar.postprocessed.at_rest.asset, splats=None), directory / "person.glb")
    assert prepare_examples(list_model_subjects(directory, 1, seed=1), directory / "out", SETTINGS) == 1
    return directory / "out" / "models" / "person.glb.0.npz"


def test_model_views_align_with_draft_in_both_poses(model_examples):
    keys, _ = read_index(model_examples)
    assert len(keys) == 8
    assert min(read_example(model_examples, *key).silhouette_ious.mean() for key in keys) > 0.8


def test_existing_file_is_kept(tmp_path):
    (tmp_path / "a.npz").write_text("edited")
    assert prepare_examples({"a": pytest.fail}, tmp_path, SETTINGS) == 1
    assert (tmp_path / "a.npz").read_text() == "edited"


def test_captured_views_align_with_draft_in_both_poses(avatar, tmp_path):
    """The stage is in millimetres, with Z up and the person off its centre."""
    take = tmp_path / "person" / "take1"
    stage_to_world = np.array([[1, 0, 0, 300], [0, 0, 1, 0], [0, -1, 0, 900], [0, 0, 0, 1000]]) / 1000
    intrinsics = {"focal_px": 900, "width": 600, "height": 640}
    cameras = {f"c{n}": Camera.from_orbit((0, 0.9, 0), 3, 45 * n + 3, 5, **intrinsics) for n in range(8)}
    for frame, mesh in enumerate((avatar.asset.mesh, avatar.postprocessed.at_rest.asset.mesh)):
        (take / f"{frame:04}").mkdir(parents=True)
        for name, camera in cameras.items():
            Image.fromarray(render_mesh(mesh, camera).as_rgba()).save(take / f"{frame:04}" / f"{name}.png")
    entries = {
        name: {
            "K": (camera.as_intrinsic_matrix() - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]).tolist(),
            "world_to_camera": camera.change_frame(stage_to_world).world_to_camera.tolist(),
            "size": [600, 640],
        }
        for name, camera in cameras.items()
    }
    (take / "cameras.json").write_text(json.dumps({"front": "c0", "cameras": entries}))
    first_subject = dict([next(iter(list_capture_subjects(tmp_path).items()))])
    assert prepare_examples(first_subject, tmp_path / "out", SETTINGS) == 1
    (path,) = (tmp_path / "out").rglob("*.npz")
    assert min(read_example(path, mode, "full").silhouette_ious.mean() for mode in MODES) > 0.65


def test_invalid_calibration_is_rejected_first(tmp_path, capsys):
    (tmp_path / "cameras.json").write_text('{"front": "a", "cameras": {"a": {"K": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}}}')
    assert main(["train", "examples", "--captures", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert "it lacks 'world_to_camera'" in capsys.readouterr().err


def test_augmented_splats_cameras_and_maps_stay_consistent(model_examples):
    example = jitter_colours(mirror_example(read_example(model_examples, "reposing", "upper")), RandomSampler(2))
    gaussians = pack_gaussians(example.splats)
    images = render_rgba_views(gaussians, example.views.target_cameras).transpose(0, 2, 3, 1)
    assert abs(images[..., COLOUR] - example.views.condition_maps[1:, ..., COLOUR] / 255).mean() < 0.02
    strip = crop_example(example, RandomSampler(3))
    assert strip.views.condition_maps.shape[:3] == (3, 64, 32)
    assert strip.silhouette_ious.min() > 0.75
    alphas = render_rgba_views(gaussians, strip.views.target_cameras)[:, ALPHA]
    assert abs(alphas - strip.views.condition_maps[1:, ..., ALPHA] / 255).mean() < 0.05


def test_ground_truth_hair_is_removed_where_draft_has_none(avatar):
    scene = Scene(avatar.coarse_avatar, avatar.fit, avatar.observation)
    head, back = (scene.fit.joint_to_world[JOINT_INDEX[name], :3, 3] + (0, 0.05, -0.12) for name in ("Head", "Spine1"))
    points = np.concatenate([head + 0.01 * np.eye(3), back + 0.01 * np.eye(3)]).astype(np.float32)
    mesh = Mesh(points, points, points[:, :2], np.arange(6, dtype=np.int32).reshape(2, 3), np.zeros((1, 1, 3), "u1"))
    hair, cloth = remove_occluded_hair(Character((mesh, mesh)), (0,), scene).parts
    assert hair.triangles.tolist() == [[0, 1, 2]] and len(cloth.triangles) == 2
