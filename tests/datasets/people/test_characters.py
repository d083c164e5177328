import numpy as np
import pytest
import trimesh
from PIL import Image

from exporters.asset import Mesh
from exporters.meshes import compute_area_normals
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose, get_t_pose
from toolkit.datasets.character import Character
from toolkit.datasets.clipping import clip_mesh
from toolkit.datasets.glb import load_character
from toolkit.datasets.people.example import render_example_photo
from toolkit.datasets.people.primitives import build_grid_mesh
from toolkit.datasets.rendering import DirectionalLight, Lighting, render_character
from toolkit.datasets.split import is_held_out, list_character_files
from toolkit.errors import ToolkitError
from toolkit.example import EXAMPLE_PHOTO
from toolkit.geometry.camera import Camera

FRONT = Camera.from_orbit((0, 0, 0), 2, 0, focal_px=64, width=64, height=64)


def build_square(half=0.5, z=0.0) -> Mesh:
    x, y = np.meshgrid(np.linspace(-half, half, 8), np.linspace(half, -half, 8))
    return build_grid_mesh(np.dstack([x, y, np.full_like(x, z)]))


def compute_area(mesh):
    return np.linalg.norm(compute_area_normals(mesh.positions, mesh.triangles), axis=1).sum()


def test_trimesh_glb_renders_upright_with_alpha_mask(tmp_path):
    rgba = np.zeros((64, 64, 4), np.uint8)
    rgba[:32, :32], rgba[:32, 32:], rgba[32:, :32] = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255)
    sheet = build_square()
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(rgba), alphaMode="MASK")
    visual = trimesh.visual.TextureVisuals(sheet.positions[:, :2] + 0.5, material)
    scene = trimesh.Scene()
    mesh = trimesh.Trimesh(sheet.positions - (3, 0, 0), sheet.triangles, visual=visual)
    scene.add_geometry(mesh, transform=trimesh.transformations.translation_matrix((3, 0, 0)))
    scene.export(tmp_path / "sheet.glb")

    character = load_character(tmp_path / "sheet.glb")
    image = render_character(character, FRONT)
    np.testing.assert_allclose(image[[24, 24, 40], [24, 40, 24]], np.c_[np.eye(3), np.ones(3)], atol=0.01)
    assert image[40, 40, 3] == 0
    assert compute_area(character.parts[0]) == pytest.approx(0.75, abs=0.01)
    with pytest.raises(ToolkitError, match="cannot be posed"):
        character.apply_pose(get_t_pose())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("content", [b"", b"not a model at all", b"glTF\x02\0\0\0\xff\0\0\0"])
def test_damaged_glb_is_rejected_by_name(tmp_path, content):
    (tmp_path / "broken.glb").write_bytes(content)
    with pytest.raises(ToolkitError, match=r"broken\.glb"):
        load_character(tmp_path / "broken.glb")


def test_clipping_preserves_area_and_orientation():
    sheet = build_square()
    field = sheet.positions[:, 0] + 0.3 * sheet.positions[:, 1] - 0.1
    right, left = clip_mesh(sheet, field), clip_mesh(sheet, -field)
    assert (compute_area(right), compute_area(left)) == pytest.approx((0.4, 0.6), abs=1e-5)
    assert (compute_area_normals(right.positions, right.triangles)[:, 2] >= 0).all()


def test_shadow_falls_away_from_light():
    lighting = Lighting((DirectionalLight((1, 0, 1), (1, 1, 1), 0.01),), (0.05, 0.05, 0.05), occlusion=0)
    image = render_character(Character((build_square(0.9), build_square(0.15, 0.5))), FRONT, lighting=lighting)
    assert image[32, 16, 0] < 0.5 * image[32, 48, 0]


def test_rigged_character_follows_axis_convention_and_joints(shared_data):
    character = load_character(shared_data / "characters" / "White_M_1_Casual.glb").move_to_ground()
    assert 1.6 < character.positions[:, 1].max() < 2
    assert character.frames[JOINT_INDEX["LeftToeBase"], 2, 3] > character.frames[JOINT_INDEX["LeftFoot"], 2, 3]
    posed = character.apply_pose(get_a_pose())
    shoulder, wrist = posed.frames[[JOINT_INDEX["LeftArm"], JOINT_INDEX["LeftHand"]], :3, 3]
    np.testing.assert_allclose((wrist - shoulder) / np.linalg.norm(wrist - shoulder), (0.707, -0.707, 0), atol=0.01)
    assert np.linalg.norm(posed.positions[character.positions[:, 0].argmax()] - wrist) < 0.25


def test_training_and_held_out_identities_are_disjoint(shared_data):
    training, held_out = (list_character_files(shared_data / "characters", held_out=side) for side in (False, True))
    assert (len(training), len(held_out)) == (47, 11)
    identities = [{p.stem.rpartition("_")[0] for p in paths if "Util" not in p.stem} for paths in (training, held_out)]
    assert not identities[0] & identities[1]


def test_example_photo_is_reproducible_from_held_out_character(shared_data):
    source = shared_data / "characters" / "MENA_M_3_Casual.glb"
    assert is_held_out(source)
    difference = render_example_photo(load_character(source)).astype(int) - np.asarray(Image.open(EXAMPLE_PHOTO))
    assert abs(difference).mean() < 1.5
