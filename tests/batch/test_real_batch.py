"""The command with the real pipeline, starting as a farm node does: nothing compiled, and nowhere to write but /tmp."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from exporters import read_asset
from toolkit.cli import main
from toolkit.example import EXAMPLE_PHOTO

REPOSITORY = Path(__file__).parents[2]
SECRET = "Hotel Room 101"
DRAFT = ("--quality", "draft")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions and bash")


def save_photo(path, mirrored=False):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = SECRET
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = SECRET
    with Image.open(EXAMPLE_PHOTO) as photo:
        (photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else photo).save(path, exif=exif, quality=95)


class Node:
    def __init__(self, root):
        self.root = root
        self.photos = root / SECRET / "photos"
        self.output = root / "out"
        for name in ("home", "tmp", self.photos):
            (root / name).mkdir(parents=True)
        for package in ("toolkit", "exporters", "safeio", "trt"):
            if (REPOSITORY / package).exists():
                shutil.copytree(
                    REPOSITORY / package, root / "site" / package, ignore=shutil.ignore_patterns("__pycache__")
                )
        self.read_only_directories = [root / "home", root / "site", *filter(Path.is_dir, (root / "site").rglob("*"))]
        self.environment = {"HOME": root / "home", "TMPDIR": root / "tmp", "PYTHONPATH": root / "site"}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_command(self, *command, **environment):
        # Permissions apply to root only without this capability.
        drop_capability = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
        return subprocess.run(
            [*drop_capability, *command],
            env=self.environment | environment,
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def read_statuses(self):
        lines = map(json.loads, (self.output / "results.jsonl").read_bytes().splitlines())
        return {line["name"]: line["status"] for line in lines}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("node"))
    save_photo(node.photos / "Zoë.JPG")
    save_photo(node.photos / "b.jpg", mirrored=True)
    Image.new("RGB", (64, 96)).save(node.photos / "nobody.png")
    for directory in node.read_only_directories:
        directory.chmod(0o555)
    node.first_run = node.run_command("toolkit", "batch", node.photos, "--out", node.output, "--workers", "2", *DRAFT)
    node.first_outputs = {path: path.read_bytes() for path in node.output.rglob("*") if path.is_file()}
    (node.photos / "nobody.png").unlink()
    yield node
    for directory in node.read_only_directories:
        directory.chmod(0o755)


def test_first_use_by_two_workers_with_a_read_only_home_and_package(node):
    *progress, summary = node.first_run.stderr.splitlines()
    assert summary.startswith("2 built, 0 up to date, 1 failed"), node.first_run.stderr
    assert (node.first_run.returncode, node.first_run.stdout, len(progress)) == (1, "", 3)
    assert "left] failed nobody.png: no person found" in node.first_run.stderr
    assert len(read_asset(node.output / "Zoë.JPG" / "avatar.glb").splats) > 100_000
    fit = json.loads((node.output / "b.jpg" / "report.json").read_text())["fit"]
    assert fit["colour_error"] < 4 and fit["front_from_photo"] > 0.7
    assert not list((node.root / "home").iterdir()) and not list((node.root / "site").rglob("__pycache__"))
    assert list((node.root / "tmp").rglob("*.nbc"))  # Numba's kernels, for the next run


def test_no_output_holds_exif_or_a_directory_of_the_input(node):
    contents = list(node.first_outputs.values())
    with zipfile.ZipFile(node.output / "b.jpg" / "avatar.usdz") as package:
        contents += map(package.read, package.namelist())
    from pxr import Usd

    stage = Usd.Stage.Open(str(node.output / "b.jpg" / "avatar.usdz"))  # its strings are compressed in the file
    contents.append(repr([prim.GetAllMetadata() for prim in (stage.GetPseudoRoot(), *stage.Traverse())]).encode())
    assert {"results.jsonl", "review.html", "report.json", "photo.jpg"} <= {path.name for path in node.first_outputs}
    for secret in (SECRET, str(node.root), "Exif\0\0"):
        assert not any(secret.encode() in content for content in contents)


def test_a_recheck_does_not_import_the_pipeline(node):
    command = "toolkit", "batch", node.photos, "--out", node.output, *DRAFT
    node.run_command(*command)  # the package had only just been copied when the first run looked at it
    process = node.run_command(*command, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "0 built, 2 up to date" in process.stderr
    assert "toolkit.batch" in imported
    assert not imported & {"toolkit.pipeline.build", "numba", "cv2", "torch", "scipy", "ray"}


def test_the_slurm_script_runs_its_shard(node):
    script = REPOSITORY / "farm" / "slurm.sbatch"
    process = node.run_command("bash", script, node.photos, "--out", node.output, *DRAFT, SLURM_ARRAY_TASK_ID="2")
    assert process.returncode == 0 and "0 built, 1 up to date" in process.stderr


def test_the_open_job_description_template_builds_what_is_missing(node, require_module):
    require_module("openjd", "openjd-cli")
    shutil.copy(node.photos / "b.jpg", node.photos / "c.jpg")
    parameters = {"Photos": node.photos, "Out": node.output, "Shards": 2, "Quality": "draft"}
    arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}={value}")]
    process = node.run_command("openjd", "run", REPOSITORY / "farm" / "openjd.yaml", *arguments)
    assert process.returncode == 0, process.stdout + process.stderr
    assert node.read_statuses() == {"Zoë.JPG": "skipped", "b.jpg": "skipped", "c.jpg": "built"}
    # Another worker, with another number of threads, makes the same file.
    assert (node.output / "c.jpg" / "avatar.glb").read_bytes() == (node.output / "b.jpg" / "avatar.glb").read_bytes()


@pytest.mark.parametrize("option", ["--shard=3/2", "--shard=1/0", "--shard=2", "--workers=0", "--height=9"])
def test_wrong_usage_exits_with_2(option, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        main(["batch", str(tmp_path), "--out", str(tmp_path / "out"), option])
