from pathlib import Path

import numpy as np
import pytest

from exporters import read_asset
from toolkit.body.model import get_mean_joints, load_body
from toolkit.body.skeleton import JOINT_INDEX, get_t_pose, pose_joints
from toolkit.cli import main
from toolkit.datasets.character import Character
from toolkit.datasets.glb import load_character
from toolkit.datasets.people.drape import drape_skirt
from toolkit.datasets.people.outfits import sample_person
from toolkit.datasets.people.poses import ACTIVITIES, BodyProportions, sample_pose
from toolkit.datasets.people.rocketbox import load_rocketbox_person
from toolkit.datasets.people.scene import PosedScene
from toolkit.datasets.rendering import rasterise_character
from toolkit.datasets.sampling import RandomSampler
from toolkit.datasets.split import HELD_OUT_ROCKETBOX, HELD_OUT_WARDROBE, is_held_out, list_character_files
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess.observation import Layer


def sample_joints(activity, seed):
    body = load_body()
    pose = sample_pose(BodyProportions(get_mean_joints()), activity, RandomSampler(seed))
    return pose, pose_joints(body.compute_bind_transforms(np.zeros(body.shape_count)), pose)[:, :3, 3]


@pytest.fixture(scope="module")
def sampled_people(population):
    """Twenty people, and the names of the items that they wear."""
    names = set()
    load_item = population.garments.load_item
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(population.garments, "load_item", lambda name: names.add(name) or load_item(name))
        return [sample_person(population.garments, RandomSampler(seed)) for seed in range(20)], names


@pytest.mark.parametrize("activity", ACTIVITIES)
def test_poses_are_rotations_without_knee_hyperextension(activity):
    for seed in range(25):
        pose, _ = sample_joints(activity, seed)
        np.testing.assert_allclose(pose @ pose.mT, get_t_pose(), atol=1e-6)
        np.testing.assert_allclose(np.linalg.det(pose), 1, atol=1e-6)
        assert (pose[[JOINT_INDEX["LeftLeg"], JOINT_INDEX["RightLeg"]], 2, 1] > -0.2).all()


def test_standing_poses_are_balanced_over_level_feet():
    joints = np.array([sample_joints("stand", seed)[1] for seed in range(100)])
    toes, ankles = (
        joints[:, [JOINT_INDEX[f"Left{name}"], JOINT_INDEX[f"Right{name}"]]] for name in ("ToeBase", "Foot")
    )
    assert np.quantile(np.ptp(toes[..., 1], axis=1), 0.95) < 0.04
    assert np.linalg.norm((joints[:, JOINT_INDEX["Head"]] - ankles.mean(axis=1))[:, ::2], axis=1).mean() < 0.12


def test_people_are_clothed_in_front_and_behind(sampled_people):
    for index, person in enumerate(sampled_people[0]):
        skirt = [drape_skirt(person, person.skirt, person.character)] if person.skirt else []
        character = Character((*person.character.parts, *skirt))
        for azimuth, joint_names in ((0, ("LeftUpLeg", "Spine2")), (180, ("LeftUpLeg",))):
            camera = Camera.from_orbit((0, 1, 0), 4, azimuth, focal_px=500, width=128, height=256)
            visible = rasterise_character(character, camera)
            x, y, _ = visible.interpolate_vertices(character.positions).T
            for name in joint_names:
                band = (abs(x) < 0.11) & (abs(y - person.joint_to_world[JOINT_INDEX[name], 1, 3] + 0.03) < 0.025)
                if name == "Spine2":
                    band &= abs(x) > 0.07  # beside a deep neckline
                assert band[visible.spans[0]].sum() < 0.15 * band.sum(), (index, azimuth, name)


def test_training_people_use_no_held_out_asset(shared_data, population, sampled_people):
    garments = population.garments
    names = sampled_people[1]
    assert len(names) > 30
    assert not names & HELD_OUT_WARDROBE
    assert not any(map(is_held_out, garments.list_skins(True) + garments.list_skins(False)))
    assert {path.stem for path in shared_data.glob("wardrobe*/*/*")} >= HELD_OUT_WARDROBE
    assert {path.stem for path in list_character_files(shared_data / "rocketbox", held_out=True)} == HELD_OUT_ROCKETBOX
    assert not any(is_held_out(Path(path.stem)) for path in population.textures.garment_normal_maps)


def test_seats_are_objects_below_the_hips(population, sampled_people):
    scenes = [
        PosedScene.sample_from_person(person, population.recorded_poses, RandomSampler(seed), "sit")
        for seed, person in enumerate(sampled_people[0][:6])
    ]
    seated = [scene for scene in scenes if scene.seat_count]
    assert seated
    for scene in seated:
        assert {piece.layer for piece in scene.pieces[scene.worn_count :]} == {Layer.OBJECT}
        assert (
            0.05
            < scene.character.frames[1, 1, 3] - scene.character.parts[-scene.seat_count].positions[:, 1].max()
            < 0.2
        )


def test_rocketbox_regions_allow_a_skirt_only_where_cloth_joins_the_legs(shared_data):
    def allows_skirt_at_knees(name):
        person = load_rocketbox_person(shared_data / "rocketbox" / f"{name}.glb")
        assert any(piece.normal_map is not None for piece in person.pieces)
        return any(Layer.SKIRT in piece.alternatives for piece in person.pieces if piece.layer is Layer.TROUSERS)

    assert allows_skirt_at_knees("female-adult-10")
    assert not allows_skirt_at_knees("business-male-01")


def test_held_out_people_are_written_as_rigged_characters(shared_data, tmp_path):
    assert main(["train", "people", str(shared_data), "--out", str(tmp_path), "--count", "1"]) == 0
    assert read_asset(tmp_path / "dressed_00.glb").skeleton is not None
    width, height, _ = np.ptp(load_character(tmp_path / "dressed_00.glb").apply_pose(get_t_pose()).positions, axis=0)
    assert 1.4 < height < 2.1
    assert width == pytest.approx(height, rel=0.15)


def test_missing_data_is_rejected_without_output(tmp_path, capsys):
    assert main(["train", "people", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert f"{tmp_path} lacks characters" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
