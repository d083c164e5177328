"""Whole evaluations, with builders whose correct scores are known."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

pytest.importorskip("trimesh")
pytest.importorskip("skimage")

from exporters import write_asset
from exporters.asset import Asset, Mesh, Skeleton, Skin
from toolkit.body.skeleton import JOINT_NAMES, PARENTS
from toolkit.cli import main
from toolkit.datasets.character import Character
from toolkit.datasets.scans.geometry import render_colour, rotate_geometry, scale_and_translate
from toolkit.datasets.scans.loading import load_scan
from toolkit.datasets.scans.orientation import UP_AXIS_ROTATIONS, Orientation
from toolkit.datasets.split import is_held_out
from toolkit.errors import ToolkitError
from toolkit.evaluate import perceptual
from toolkit.evaluate.protocol import Protocol
from toolkit.evaluate.run import evaluate
from toolkit.evaluate.subjects import find_subjects, read_orientations
from toolkit.geometry.camera import Camera
from toolkit.splats import render


@pytest.fixture(autouse=True)
def no_perceptual_packages(monkeypatch):
    monkeypatch.setattr(perceptual, "TORCHMETRICS_MODULES", ("no_such_package",))
    monkeypatch.setattr(perceptual, "TIMM_MODULES", ("no_such_package",))


def merge_parts(character):
    """One mesh, with the first part's texture."""
    parts = character.parts
    normals, uvs = (np.concatenate([getattr(part, name) for part in parts]) for name in ("normals", "uvs"))
    skin = parts[0].skin and Skin(*(np.concatenate([getattr(p.skin, n) for p in parts]) for n in ("joints", "weights")))
    return Mesh(character.positions, normals, uvs, character.triangles, parts[0].texture, skin)


def write_obj(character, path):
    mesh = merge_parts(character)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mesh.texture).save(path.with_name("colour.png"))
    path.with_name("m.mtl").write_text("newmtl m\nmap_Kd colour.png\n")
    lines = ["mtllib m.mtl", "usemtl m", *(f"v {x} {y} {z}" for x, y, z in mesh.positions)]
    lines += [f"vt {u} {1 - v}" for u, v in mesh.uvs]
    path.write_text("\n".join(lines + [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in mesh.triangles + 1]))
    return path


def make_fake_builder(asset, calls=None):
    def build_fake(photo, options):
        if calls is not None:
            calls.append((photo, options))
        return SimpleNamespace(asset=asset, photo_asset=asset, report={})

    return build_fake


def test_a_subject_scores_near_perfectly_against_itself(character, tmp_path):
    orientation, calls = Orientation("z", 200), []
    stored = scale_and_translate(
        rotate_geometry(character, orientation.as_rotation().inv()), np.array([50, 0, 900]), 1000
    )
    write_obj(stored, tmp_path / "in" / "snow" / "model.obj")
    oracle = make_fake_builder(Asset(mesh=merge_parts(scale_and_translate(character, np.array([1, 2, 3]), 0.9))), calls)
    protocol = Protocol(views=4, size=256, back=True, builder=oracle)
    report = evaluate(find_subjects([tmp_path / "in"]), tmp_path / "out", protocol, orientations={"snow": orientation})

    scores = report["subjects"]["snow"]["reconstruction"]
    assert scores["psnr"] > 45
    assert min(scores["ssim"], scores["f_score"], scores["normal_consistency"]) > 0.995
    assert scores["chamfer_cm"] < 0.1
    assert [view["azimuth"] for view in report["subjects"]["snow"]["views"]] == [0, 90, 180, 270]
    assert json.loads((tmp_path / "out" / "scores.json").read_text()) == report
    assert "LPIPS skipped: the metric needs no_such_package" in (tmp_path / "out" / "scores.md").read_text()
    assert (tmp_path / "out" / "snow" / "sheet.png").is_file()

    ((photo, options),) = calls
    front, back = (
        np.asarray(Image.open(path))
        for path in (tmp_path / "out" / "snow" / each.name for each in (photo, options.back))
    )
    assert (front.shape, options.height, options.mask) == ((256, 256, 3), None, None)
    assert np.ptp(np.flatnonzero((front < 250).any(axis=(1, 2)))) == pytest.approx(256 * 1.7 * 1.75 / 3.5, abs=4)
    assert front[0, 0, 0] == 255 > back[0, 0, 0]
    front_mass, back_mass = (np.nonzero(image[..., 2] < 100)[1].mean() for image in (front, back))
    assert front_mass < 118 < 138 < back_mass  # the body is on the side away from the arm


def test_rejected_subjects_are_reported_and_the_rest_are_scored(character, tmp_path):
    write_obj(character, tmp_path / "in" / "fine.obj")
    write_obj(character, tmp_path / "in" / "declined.obj")
    errors = [ToolkitError("no person found")]  # for the first subject, in name order
    write_obj(rotate_geometry(character, Rotation.from_euler("x", 90, degrees=True)), tmp_path / "in" / "lying.obj")
    write_obj(character, tmp_path / "in" / "more" / "bare.obj").with_name("colour.png").unlink()
    for name in ("junk.glb", "junk.obj", "junk.ply"):
        (tmp_path / "in" / name).write_bytes(b"\xff\x00junk")
    wider = Character(tuple(replace(p, positions=p.positions * np.float32([1.3, 1, 1])) for p in character.parts))

    def build_fake(photo, options):
        if errors:
            raise errors.pop()
        return make_fake_builder(Asset(mesh=merge_parts(wider)))(photo, options)

    report = evaluate(
        find_subjects([tmp_path / "in"]), tmp_path / "out", Protocol(views=1, size=128, builder=build_fake)
    )
    reasons = {name: entry["refused"] for name, entry in report["subjects"].items() if "refused" in entry}
    assert set(reasons) == {"declined", "lying", "bare", "junk", "junk-2", "junk-3"}
    assert "up axis" in reasons["lying"] and "texture" in reasons["bare"]
    assert (tmp_path / "out" / "declined" / "input.png").is_file()
    assert report["means"]["reconstruction"] == report["subjects"]["fine"]["reconstruction"]
    assert report["means"]["reconstruction"]["chamfer_cm"] > 0.7
    assert "declined rejected: no person found" in (tmp_path / "out" / "scores.md").read_text()


@pytest.fixture
def run_evaluation(character, tmp_path):
    """Evaluates in/statue.obj into out/, with a fake builder."""
    path = write_obj(character, tmp_path / "in" / "statue.obj")
    builder = make_fake_builder(Asset(mesh=merge_parts(character)))

    def run(back=False, **settings):
        protocol = Protocol(views=1, size=128, back=back, builder=builder)
        return evaluate(find_subjects([path]), tmp_path / "out", protocol, **settings)

    return run


def test_rerun_replaces_its_own_outputs_and_keeps_other_files(run_evaluation, tmp_path):
    run_evaluation(back=True)
    (tmp_path / "out" / "statue" / "notes.txt").touch()
    run_evaluation()
    assert {path.name for path in (tmp_path / "out" / "statue").glob("[!.]*")} == {
        "input.png",
        "sheet.png",
        "notes.txt",
    }


@pytest.mark.parametrize("name", ["out/scores.md", "out/statue/sheet.png", "in/statue.obj"])
def test_edited_output_or_changed_subject_needs_overwrite(run_evaluation, tmp_path, name):
    run_evaluation()
    with (tmp_path / name).open("ab") as file:
        file.write(b"\n# edited")
    contents = {path: path.read_bytes() for path in tmp_path.glob("out/**/*.*") if path.is_file()}
    with pytest.raises(ToolkitError, match="--overwrite"):
        run_evaluation()
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert run_evaluation(overwrite=True)["means"]


def test_reposing_rewards_the_true_skin(shared_data, tmp_path):
    subjects = find_subjects([shared_data / "characters" / "White_M_1_Casual.glb"])
    character = load_scan(subjects[0].path, Orientation())
    asset = Asset(mesh=merge_parts(character), skeleton=Skeleton(JOINT_NAMES, PARENTS, character.frames))
    rigid = replace(asset, mesh=replace(asset.mesh, skin=None))
    skinned, unskinned = (
        evaluate(subjects, tmp_path, Protocol(views=2, size=128, target_poses=2, builder=make_fake_builder(each)))
        for each in (asset, rigid)
    )
    assert len(skinned["subjects"]["White_M_1_Casual"]["poses"]) == 2
    assert skinned["means"]["reposing"]["psnr"] > unskinned["means"]["reposing"]["psnr"] + 3
    assert (tmp_path / "White_M_1_Casual" / "reposing.png").is_file()


def test_photo_is_scored_in_its_own_view(make_splat_sphere, tmp_path):
    splats, camera = (
        make_splat_sphere(0.3, 3000),
        Camera.from_orbit((0, 0, 0), 2, 0, focal_px=400, width=160, height=200),
    )
    rgba = render(splats, camera).as_rgba()
    Image.fromarray(rgba[..., :3]).save(tmp_path / "ball.jpg")
    observation = SimpleNamespace(
        colour=rgba[..., :3], matte=rgba[..., 3] / np.float32(255), crop_origin_xy=(0, 0), crop_scale=1
    )

    def score_splats(candidate):
        avatar = SimpleNamespace(
            asset=Asset(candidate),
            photo_asset=Asset(candidate),
            photo_camera=camera,
            observation=observation,
            report={},
        )
        report = evaluate(find_subjects([tmp_path / "ball.jpg"]), tmp_path, Protocol(builder=lambda *_: avatar))
        return report["means"]["input_view"]

    exact, small = score_splats(splats), score_splats(scale_and_translate(splats, np.zeros(3), 0.8))
    assert (exact["iou"], exact["faces_in_back_views"]) == (pytest.approx(1, abs=1e-3), 0)
    assert exact["psnr"] > exact["person_psnr"] > 50
    assert small["iou"] == pytest.approx(0.64, abs=0.02)
    assert (tmp_path / "ball" / "sheet.png").is_file()


def test_splat_scans_are_rotated_like_meshes(make_splat_sphere, tmp_path):
    orientation, upright = Orientation("-y", -90), make_splat_sphere(0.875, 5000)
    write_asset(
        Asset(scale_and_translate(rotate_geometry(upright, orientation.as_rotation().inv()), np.ones(3), 3)),
        tmp_path / "scan.ply",
    )
    camera = Protocol(size=128).create_camera(40)
    loaded = load_scan(tmp_path / "scan.ply", orientation)
    assert abs(render_colour(loaded, camera).astype(int) - render_colour(upright, camera)).mean() < 1


@pytest.mark.parametrize("up", UP_AXIS_ROTATIONS)
def test_each_up_axis_goes_to_y(up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)
    np.testing.assert_allclose(Orientation(up, 33).as_rotation().apply(axis), (0, 1, 0), atol=1e-12)


def test_directories_yield_models_and_photos_but_no_textures_or_results(tmp_path):
    for name in ("a/model.obj", "a/skin.png", "a/maps/n.png", "b/A.JPG", "b/notes.txt", "c.png", "out/a/sheet.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = find_subjects([tmp_path, tmp_path / "c.png"], ignore=tmp_path / "out")
    assert [(subject.name, subject.is_photo) for subject in found] == [("c", True), ("a", False), ("A-2", True)]


def test_only_held_out_characters_are_scored_by_default(shared_data):
    held_out, training, every = (
        {subject.path for subject in find_subjects([shared_data / "characters"], *split)}
        for split in ((), ("training",), ("all",))
    )
    assert held_out == set(filter(is_held_out, every)) == every - training != set()


@pytest.mark.parametrize("text", ["{", "[]", '{"a": {"spin": 3}}', '{"a": {"up": "w"}}', '{"a": {"turn": "left"}}'])
def test_bad_orientation_files_are_rejected(tmp_path, text):
    (tmp_path / "o.json").write_text(text)
    with pytest.raises(ToolkitError):
        read_orientations(tmp_path / "o.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere", "does not exist"),
        (".", "no model"),
        (". --views 0", "views must be"),
        (". --size 99999", "size must"),
    ],
)
def test_bad_commands_get_one_line_and_no_output(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_command_fails_when_every_subject_is_rejected(tmp_path, capsys):
    (tmp_path / "junk.glb").write_text("junk")
    assert main(["evaluate", str(tmp_path / "junk.glb"), "--out", str(tmp_path / "out")]) == 1
    assert "junk rejected" in capsys.readouterr().out


def test_a_face_on_the_back_is_counted(shared_data, tmp_path):
    scan = load_scan(shared_data / "scans" / "waistcoat" / "model.obj", Orientation(turn=20))
    asset, camera = Asset(mesh=merge_parts(scan)), Protocol(size=128).create_camera(0)
    image = render_colour(scan, camera)
    Image.fromarray(image).save(tmp_path / "photo.png")
    matte = np.float32(image.min(axis=2) < 250)
    observation = SimpleNamespace(colour=image, matte=matte, crop_origin_xy=(0, 0), crop_scale=1)
    avatar = SimpleNamespace(asset=asset, photo_asset=asset, photo_camera=camera, observation=observation, report={})
    report = evaluate(find_subjects([tmp_path / "photo.png"]), tmp_path, Protocol(builder=lambda *_: avatar))
    assert report["means"]["input_view"]["faces_in_back_views"] >= 1


def test_command_scores_the_real_builder(shared_data, tmp_path, capsys):
    (tmp_path / "o.json").write_text('{"waistcoat": {"turn": 200}}')
    options = ["--orientations", str(tmp_path / "o.json"), "--views", "2", "--out", str(tmp_path)]
    assert main(["evaluate", str(shared_data / "scans" / "waistcoat"), *options]) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())["subjects"]["waistcoat"]["reconstruction"]
    assert 0.3 < scores["chamfer_cm"] < 3.5
    assert f"{scores['chamfer_cm']:.2f}" in capsys.readouterr().out
