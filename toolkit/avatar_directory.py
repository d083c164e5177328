"""An avatar's output directory: which files a build replaces, refreshes and keeps. Imports none of the pipeline."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from exporters import FORMAT_SUFFIXES
from safeio import OutputGuard, hash_json
from toolkit.errors import ToolkitError

REPORT_FILE = "report.json"
PREVIEW_FILE = "preview.png"
# The option that reads each file back.
CORRECTION_OPTIONS = {"matte.png": "mask", "labels.png": "labels", "landmarks.json": "landmarks"}
Report = dict[str, Any]


@dataclass(frozen=True)
class AvatarDirectory:
    """Applies the overwrite rule to the set of files that a build writes into `path`."""

    path: Path
    guard: OutputGuard

    @classmethod
    def from_photo(
        cls, path: Path, photo_digest: str, person: int | None, inputs: Iterable[Path], *, overwrite: bool
    ) -> Self:
        """For `build-avatar`, whose input is one person in one photo."""
        input_digest = hash_json([photo_digest, person or 1])
        return cls(path, OutputGuard("build-avatar", input_digest, overwrite=overwrite, inputs=tuple(inputs)))

    def check_formats(self, formats: Iterable[str]) -> None:
        """Raise OutputError, naming the file, unless a build in these formats can be written."""
        names = [*get_asset_names(formats), PREVIEW_FILE, REPORT_FILE]
        if "avatar_albedo.png" in names:
            names += [f"avatar_{name}.png" for name in ("alpha", "normal", "roughness", "id")]
        self.guard.check_paths(self.path / name for name in names)

    def add_existing_formats(self, formats: Iterable[str]) -> tuple[str, ...]:
        """Return `formats` and those of an earlier build's unmodified files, which would otherwise become stale."""
        by_name = get_asset_names(formats)
        for name, asset_format in get_asset_names(FORMAT_SUFFIXES).items():
            path = self.path / name
            if name not in by_name and self.guard.is_own_output(path) and not self.guard.is_input(path):
                by_name[name] = asset_format
        return tuple(by_name.values())

    def complete_report(self, staging: Path, report: Report, current_files: Collection[str] = ()) -> Report:
        """Unstage the corrections that must be kept, and return `report` with its files and warnings of stale ones.

        `current_files` are files in the directory that are known to show the same avatar as those in `staging`.
        """
        warnings = []
        for name, option in CORRECTION_OPTIONS.items():
            if (staging / name).exists() and self.guard.find_conflict(self.path / name):
                (staging / name).unlink()
                if not self.guard.is_input(self.path / name):
                    warnings.append(f"the edited {name} was kept, but this build did not use it: pass it as --{option}")
        files = sorted({path.name for path in staging.iterdir()}.union(current_files) - {REPORT_FILE})
        stale = [name for name in get_asset_names(FORMAT_SUFFIXES) if name not in files and (self.path / name).exists()]
        warnings += [f"{name} was kept, but does not show this build" for name in stale]
        return report | {"warnings": [*report.get("warnings", ()), *warnings], "files": files, "outdated_files": stale}

    def commit_build(self, staging: Path, report: Report) -> None:
        """Move the staged files and `report` into the directory, the report last. Raises OutputError."""
        write_report(staging, report)
        self.guard.commit_files(staging, self.path, marker=REPORT_FILE)


def get_asset_names(formats: Iterable[str]) -> dict[str, str]:
    """Map each file name to its format, as in {"avatar.usdz": "usd"}. Raises ToolkitError if a format is unknown."""
    try:
        return {f"avatar{FORMAT_SUFFIXES[name]}": name for name in formats}
    except KeyError as error:
        raise ToolkitError(f"unknown format {error}: choose from {', '.join(FORMAT_SUFFIXES)}") from None


def read_report(directory: Path) -> Report:
    """Return the directory's report, or an empty one if it is missing or is not a JSON object."""
    try:
        report = json.loads((directory / REPORT_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    return report if isinstance(report, dict) else {}


def write_report(staging: Path, report: Report) -> None:
    (staging / REPORT_FILE).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
