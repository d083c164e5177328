"""Manifests as spreadsheets and scripts save them."""

import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.batch.fakes import FakeBuilder
from toolkit import BuildOptions, ToolkitError
from toolkit.batch import Job, manifest, read_jobs
from toolkit.batch.cache_keys import CacheKeyStore

CLEAN = (
    "photo,name,height,splats,pose,motion,export\n"
    'day 1/Zoë.jpg,hero,1.75,50000,t,idle|clips/run.bvh,"glb,ply"\n'
    "#2.png,,,,poses/sit.json,,\n"
)
SAVED_AS = {
    "clean": CLEAN.encode(),
    "Excel's CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("glb\tply", "glb,ply").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "German": ("sep=;\n" + CLEAN.replace(",", ";").replace("1.75", "1,75").replace("50000", "50.000")).encode(),
    "formatted numbers": CLEAN.replace("50000", '"50,000"').encode(),
    "scientific": CLEAN.replace("50000", "5.00E+04").encode(),
    "title and empty rows": ("Photo,,\nCast list, day 1\n,,,\n\n" + CLEAN + ",,,,,,\n\n").encode(),
    "typed": CLEAN.replace("photo,name,height", " Photo, NAME, Height (m)").replace(",t,", ", T ,").encode(),
    "Windows paths": CLEAN.replace("/", "\\").encode(),
    "spare columns": ("," + CLEAN.replace("\n", ",,\n,").replace("export,", "export,Notes")).encode(),
}


def read_manifest(directory, content, name="cast.csv", **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_jobs(directory / name, BuildOptions(**options))


def get_expected_jobs(directory):
    hero = BuildOptions(height=1.75, splats=50_000, pose="t", motion=("idle", directory / "clips" / "run.bvh"), seed=7)
    return [
        Job(directory / "day 1" / "Zoë.jpg", "hero", hero, ("glb", "ply")),
        Job(directory / "#2.png", "#2.png", BuildOptions(height=2.0, pose=directory / "poses" / "sit.json", seed=7)),
    ]


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_of_a_table_gives_the_same_jobs(tmp_path, form):
    assert read_manifest(tmp_path, SAVED_AS[form], height=2.0, seed=7) == get_expected_jobs(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_give_the_same_jobs(tmp_path, encoding):
    hero = {"name": "hero", "height": 1.75, "splats": 5e4, "pose": "t", "motion": ["idle", "clips/run.bvh"]}
    rows = [
        {"photo": "day 1/Zoë.jpg", "export": ["glb", "ply"], **hero},
        {"photo": "#2.png", "pose": "poses/sit.json", "height": None},
    ]
    text = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert read_manifest(tmp_path, text.encode(encoding), "cast.JSONL", height=2.0, seed=7) == get_expected_jobs(
        tmp_path
    )


@pytest.mark.parametrize("name", ["é.jpg", "写真.jpg", "Ñ×Þ¿.jpg", "фото.jpg", "😀.jpg"])  # noqa: RUF001
def test_short_utf_8_is_decoded(tmp_path, name):
    assert read_manifest(tmp_path, f"photo\n{name}")[0].name == name


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "shift_jis"])
def test_code_page_is_rejected_where_it_matters(tmp_path, encoding):
    row = "a.jpg," + {"cp1250": "Łukasz Dvořák", "cp1252": "Zoë", "shift_jis": "田中"}[encoding]
    with pytest.raises(ToolkitError, match=r"line 2: name .* CSV UTF-8"):
        read_manifest(tmp_path, f"photo,name\n{row}".encode(encoding))
    assert len(read_manifest(tmp_path, f"photo,notes\n{row}".encode(encoding))) == 1


@pytest.mark.parametrize(
    "title", ["weight", "Weight (kg)", "speed", "label", "emotion", "person_id", "pose-reader", ""]
)
@pytest.mark.parametrize("header", ["{},photo", "photo,{}"])
def test_unrelated_column_is_ignored_and_named_once(tmp_path, caplog, title, header):
    rows = [header.format(value).replace("photo", f"{value}.jpg") for value in ("60", "70")]
    jobs = read_manifest(tmp_path, "\n".join([header.format(title), *rows]))
    assert jobs == [Job(tmp_path / name, name) for name in ("60.jpg", "70.jpg")]
    (message,) = caplog.messages
    assert message.count(title or "unnamed") == 1


def test_skipped_rows_are_named(tmp_path, caplog):
    assert len(read_manifest(tmp_path, 'photo,notes\na.jpg,"tall,\nsee b.jpg"\na.jpg,\n,total: 2')) == 1
    assert "skipped line 4: a duplicate" in caplog.text
    assert "skipped line 5: it names no photo" in caplog.text


def test_every_build_option_is_a_column_and_changes_the_cache_key(tmp_path):
    cells = {
        "quality": "Standard" if BuildOptions.quality == "draft" else "Draft",
        "pose": "t",
        "motion": "walk",
        "person": "2",
        "skeleton": "unreal",
        "rig": "full",
    }
    cells |= {"height": "1,8", "splats": "20 000", "body": "smpl", "backend": "torch", "device": "cpu", "seed": "3"}
    cells |= {"shape": "weight=0,5|Head size=-1", "texture_size": "1024", "allow_partial": "TRUE"}
    for name in ("a.jpg", "file.png"):
        (tmp_path / name).write_text(name)
    keys = CacheKeyStore(FakeBuilder(tmp_path), tmp_path / "digests.json")
    digests = {keys.compute_key(Job(tmp_path / "a.jpg", "a")).digest}
    for column in BuildOptions.__annotations__:
        row = {"photo": "a.jpg", column: cells.get(column, "file.png")}
        required = {
            "model": {"quality": "standard"},
            "backend": {"quality": "standard"},
            "body_model": {"body": "smpl"},
        }
        row |= required.get(column, {})
        (job,) = read_manifest(tmp_path, "\t".join(row) + "\n" + "\t".join(row.values()))
        assert keys.compute_key(job).digest not in digests, column
        digests.add(keys.compute_key(job).digest)


def test_shape_may_be_a_json_object(tmp_path):
    (job,) = read_manifest(tmp_path, '{"photo": "a.jpg", "shape": {"weight": 1, "leg-length": -0.5}}', "cast.jsonl")
    assert job.options.parse_shape() == {"weight": 1, "leg-length": -0.5}


def test_clip_of_a_file_is_relative_to_the_manifest(tmp_path):
    (job,) = read_manifest(tmp_path, "photo,motion\na.jpg,clips.glb#Walk|Walk-Forward")
    assert job.options.motion == (tmp_path / "clips.glb#Walk", "walk-forward")


def test_one_photo_can_be_listed_with_several_settings_in_any_order(tmp_path):
    rows = ["a.jpg,a", "a.jpg,t", "a.jpg,t", "../other/a.jpg,a", f"{tmp_path.parent / 'b.jpg'},a"]
    jobs = read_manifest(tmp_path, "\n".join(["photo,pose", *rows]))
    assert len({job.name for job in jobs}) == 4 and jobs[-1].name == "b.jpg"
    assert set(jobs) == set(read_manifest(tmp_path, "\n".join(["photo,pose", *reversed(rows)])))
    assert jobs[1].options == replace(jobs[0].options, pose="t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no column is headed 'photo'"),
        ("a.jpg\nb.jpg", "add a header row"),
        ("photo\n", "no photos"),
        ("photo,heigth\na.jpg,1.8", "did you mean 'height'"),
        ("photo,Height (cm)\na.jpg,180", "did you mean 'height'"),
        ("photo,height\n\na.jpg,180", "line 3: --height must be from"),
        ("photo,height\na.jpg,1,8", "line 2: '8' is under no heading"),
        ("photo,person\na.jpg,1.5", "--person must be an integer"),
        ("photo,height\na.jpg,nan", "--height must be from"),
        ("photo,seed,Seed\na.jpg,1,2", "'seed' appears twice"),
        ("photo,seed\n,1", "names no photo"),
        ('photo\n"a.jpg\nb.jpg', "quotation mark"),
        ('photo,notes\na.jpg,"tall\nb.jpg,x\nc.jpg,y', "line 2: a quotation mark"),
        ('photo,notes\na.jpg,x\nb.jpg,"tall\nc.jpg,5 ft 11"\nd.jpg,y', "line 3: a quotation mark"),
        ("a.jpg,1\nphoto,seed\nb.jpg,2", "line 1: 'a.jpg' is above the header"),
        ("photo,skelton\na.jpg,unreal", "did you mean 'skeleton'"),
        ("photo,height_cm\na.jpg,180", "did you mean 'height'"),
        ("photo,export\na.jpg,fbx", "unknown format 'fbx'"),
        ("photo,name\na.jpg,../x", "the name"),
        ("photo,name\na.jpg,x\nb.jpg,X", "two avatars have the name"),
        ("photo,name\na.jpg,x\nb.jpg,x/y", "would lie inside"),
        (b"PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0\x81\x9d", "save it as CSV UTF-8"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_cause(tmp_path, content, cause):
    with pytest.raises(ToolkitError, match=cause):
        read_manifest(tmp_path, content)


@pytest.mark.parametrize(
    "line", ["[1]", '{"photo": "a.jpg"', '{"photo": ["a"]}', '{"photo": "a", "photo": "b"}', "[" * 9999]
)
def test_invalid_json_line_is_named(tmp_path, line):
    with pytest.raises(ToolkitError, match="line 2"):
        read_manifest(tmp_path, '{"photo": "a.jpg"}\n' + line, "cast.jsonl")


def test_oversized_manifest_is_rejected(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(1_000_000 * manifest.MAX_MEGABYTES + 1)
    with pytest.raises(ToolkitError, match="over 50 MB"):
        read_jobs(tmp_path / "huge.csv")


CELLS = st.one_of(
    st.text(max_size=6), st.sampled_from(["1e999", "9" * 5000, "²", "-1", "a.jpg", ".", "/", '"', "\ud800"])
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(manifest.COLUMNS), CELLS, max_size=3), st.binary(max_size=3), st.booleans())
def test_any_manifest_gives_jobs_or_a_one_line_error(tmp_path, cells, trailing_bytes, as_json):
    cells = {"photo": "a.jpg"} | cells
    text = json.dumps(cells) if as_json else ",".join(cells) + "\n" + ",".join(cells.values())
    try:
        jobs = read_manifest(
            tmp_path, text.encode(errors="replace") + trailing_bytes * (not as_json), "m.jsonl" if as_json else "m.csv"
        )
    except ToolkitError as error:
        assert "\n" not in str(error)
    else:
        assert all(tmp_path in (tmp_path / job.name).resolve().parents for job in jobs)
