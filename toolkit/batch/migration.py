"""Avatars without provenance records: those of version 0.2.0, and copies that lost their hidden files."""

import shutil
from itertools import product

from exporters import FORMAT_SUFFIXES
from safeio import has_record, hash_json, write_files_atomically
from toolkit.avatar_directory import REPORT_FILE, AvatarDirectory, Report
from toolkit.batch.cache_keys import CacheKey
from toolkit.options import BuildOptions

_VERSION_0_2_OPTIONS = (
    *("quality", "pose", "motion", "back", "person", "mask", "landmarks", "skeleton"),
    *("height", "splats", "body", "body_model", "model", "backend", "device", "seed"),
)
_VERSION_0_2_SPLAT_COUNT = 200_000  # its default, which also matches today's
_TIMESTAMP_TOLERANCE_SECONDS = 2.0  # copying a directory gives its files new times, in any order


def get_photo_digest(report: Report) -> str | None:
    """Return the digest of the photo that a batch's report, of any version, describes."""
    return report["batch"].get("photo_sha256") or report.get("photo", {}).get("sha256")


def matches_version_0_2_key(report: Report, key: CacheKey) -> bool:
    """Return whether version 0.2.0 built this avatar from the same inputs and options."""
    if "photo_sha256" in report["batch"]:
        return False
    from importlib.metadata import version

    options = {name: value for name, value in key.options.items() if name in _VERSION_0_2_OPTIONS}
    if any(key.options[name] != getattr(BuildOptions, name) for name in key.options.keys() - options.keys()):
        return False
    options["pose_reader"] = report.get("options", {}).get("pose_reader")
    if isinstance(options["model"], str):
        options["model"] = options["model"].partition("@")[0]
    versions = {"0.2.0", key.version.replace(version("avatar-toolkit"), "0.2.0", 1)}
    if options["model"] == "compact" and "model" in report:
        versions.add(report["model"])  # the digest of the weights that it shipped
    candidates = [options]
    if options["splats"] == BuildOptions.splats:
        candidates.append(options | {"splats": _VERSION_0_2_SPLAT_COUNT})
    files = report["batch"]["bytes"]
    # Its key holds the formats as they were typed, and a suffix may have several names.
    spellings = [[name for name in FORMAT_SUFFIXES if f"avatar{FORMAT_SUFFIXES[name]}" == file] for file in files]
    return any(
        hash_json([key.photo_digest, candidate, sorted(formats), model_version]) == report["batch"]["key"]
        for model_version, candidate, *formats in product(versions, candidates, *filter(None, spellings))
    )


def record_existing_avatar(directory: AvatarDirectory, report: Report) -> str | None:
    """Record as the batch's own those files of the same photo's avatar whose size and time show no edit.

    That evidence is weaker than a digest, so the files are first copied, unless the guard may overwrite them anyway.
    Returns the name of the copy's directory, if one was made.
    """
    report_path = directory.path / REPORT_FILE
    if has_record(report_path) or get_photo_digest(report) != directory.guard.input_digest:
        return None
    latest_time = report_path.stat().st_mtime + _TIMESTAMP_TOLERANCE_SECONDS
    paths = [
        path
        for path in directory.path.iterdir()
        if path.is_file() and (status := path.stat()).st_size == report["batch"]["bytes"].get(path.name)
        if status.st_mtime <= latest_time
    ]
    paths.append(report_path)
    backup_name = None if directory.guard.overwrite else f".backup-{hash_json(report)[:8]}"
    if backup_name:
        with write_files_atomically(directory.path / backup_name) as staging:
            for path in paths:
                shutil.copyfile(path, staging / path.name)
    directory.guard.record_outputs(paths)
    return backup_name
