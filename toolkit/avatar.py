"""A built avatar."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image

from exporters.asset import Asset
from exporters.files import import_writers, write_asset_file
from exporters.meshes import map_meshes
from exporters.texture import encode_textures
from exporters.threads import run_concurrently
from safeio import stage_directory
from toolkit.avatar_directory import PREVIEW_FILE, REPORT_FILE, AvatarDirectory, Report, get_asset_names
from toolkit.errors import convert_os_errors
from toolkit.export import convert_for_format
from toolkit.geometry.camera import Camera
from toolkit.options import DEFAULT_FORMATS
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.postprocess import PostprocessResult
from toolkit.pipeline.preprocess import Observation, write_corrections
from toolkit.pipeline.texture import CoarseAvatar
from toolkit.splats.sheets import preview

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Avatar:
    """The result of `build_avatar`: the asset, its report, and the output of each stage."""

    asset: Asset  # in the requested pose, on the requested skeleton
    report: Report
    inputs: tuple[Path, ...]  # the files that the build read; `save` never replaces them
    observation: Observation
    fit: BodyFit
    coarse_avatar: CoarseAvatar  # before diffusion
    postprocessed: PostprocessResult

    @property
    def photo_asset(self) -> Asset:
        """The avatar in the photo's pose, on the native skeleton."""
        return self.postprocessed.in_photo_pose.asset

    @property
    def photo_camera(self) -> Camera:
        """The camera under which `photo_asset` matches the observation's working image."""
        return self.postprocessed.photo_camera

    @convert_os_errors()
    def save(
        self, folder: str | Path, formats: Iterable[str] = DEFAULT_FORMATS, *, overwrite: bool = False
    ) -> list[Path]:
        """Write avatar.* in each format, preview.png, the corrections and report.json, and return their paths.

        No file reaches `folder` until all are written. An earlier build of the same photo is replaced, in all of its
        formats. Edited corrections and unrelated files are kept.

        Raises:
            ToolkitError: A write failed, or would replace any other file and `overwrite` is not set.
        """
        photo_digest = self.report["photo"]["sha256"]
        person = self.report["options"]["person"]
        directory = AvatarDirectory.from_photo(Path(folder), photo_digest, person, self.inputs, overwrite=overwrite)
        formats = directory.add_existing_formats(formats)
        directory.check_formats(formats)
        with stage_directory(directory.path, directory.path) as staging:
            self.write_files(staging, formats)
            report = directory.complete_report(staging, self.report)
            directory.commit_build(staging, report)
        for warning in report["warnings"][len(self.report["warnings"]) :]:
            _log.warning("warning: %s", warning)
        return [directory.path / name for name in (*report["files"], REPORT_FILE)]

    def write_files(self, staging: Path, formats: Iterable[str]) -> None:
        """Write every file but the report into an empty directory, with no overwrite check and not atomically."""
        paths = [staging / name for name in get_asset_names(formats)]
        import_writers(paths)

        def write_preview() -> None:
            image = Image.fromarray(preview(self.asset, device="cpu"))
            image.save(staging / PREVIEW_FILE, compress_level=1)

        def write_assets() -> None:
            asset = map_meshes(self.asset, encode_textures)
            run_concurrently(*(partial(write_asset_file, convert_for_format(asset, path), path) for path in paths))

        run_concurrently(write_assets, write_preview, partial(write_corrections, self.observation, staging))
