"""Scores many subjects into one output directory."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from exporters.asset import AssetError
from safeio import OutputGuard, hash_file, hash_json
from toolkit.datasets.scans.loading import load_scan
from toolkit.datasets.scans.orientation import Orientation
from toolkit.device import resolve_device
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.evaluate.input_photos import PHOTO_FILES
from toolkit.evaluate.perceptual import PerceptualMetrics
from toolkit.evaluate.photos import score_photo
from toolkit.evaluate.protocol import Protocol
from toolkit.evaluate.scans import score_scan
from toolkit.evaluate.subjects import Subject
from toolkit.evaluate.table import SECTIONS, average_scores, format_comparison, format_report

IMAGE_FILES = (*PHOTO_FILES, "sheet.png", "reposing.png")
JSON_FILE = "scores.json"
MARKDOWN_FILE = "scores.md"
COMPARISON_FILE = "comparison.md"

_logger = logging.getLogger(__name__)


@convert_os_errors()
def evaluate(
    subjects: Iterable[Subject],
    output_directory: str | Path,
    protocol: Protocol | None = None,
    *,
    orientations: Mapping[str, Orientation] | None = None,
    download_weights: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Build and score each subject. One that cannot be read or built is reported under the key "refused".

    Args:
        subjects: From `find_subjects`.
        output_directory: Receives scores.json, scores.md and a directory of images per subject.
        protocol: The settings; by default, the paper's.
        orientations: By subject name. The default is +Y up and facing +Z.
        download_weights: Whether the perceptual metrics may download their networks.
        overwrite: Whether to replace files other than this function's unmodified output for the same subjects.

    Returns:
        The contents of scores.json.

    Raises:
        ToolkitError: The device is unavailable, or an output cannot be written.
    """
    directory = Path(output_directory)
    protocol = protocol or Protocol()
    device = resolve_device(protocol.device)
    report_guard, subject_guards = _create_guards(list(subjects), directory, overwrite)
    _check_outputs(report_guard, subject_guards, directory)
    has_scans = not all(subject.is_photo for subject in subject_guards)
    metrics = PerceptualMetrics(download_weights=download_weights, device=device) if has_scans else None

    scores: dict[str, dict[str, Any]] = {}
    for number, (subject, guard) in enumerate(subject_guards.items(), 1):
        _logger.info("[%d/%d] %s", number, len(subject_guards), subject.name)
        image_directory = directory / subject.name
        with guard.write_files(image_directory) as staging:
            orientation = (orientations or {}).get(subject.name, Orientation())
            scores[subject.name] = _score_subject(subject, orientation, staging, protocol, metrics)
            stale_paths = [image_directory / name for name in IMAGE_FILES if not (staging / name).exists()]
        guard.delete_outputs(stale_paths)

    sections = {section: [entry[section] for entry in scores.values() if section in entry] for section in SECTIONS}
    report = {
        "protocol": {
            field.name: getattr(protocol, field.name) for field in fields(protocol) if field.name != "builder"
        },
        "means": {section: average_scores(entries) for section, entries in sections.items() if entries},
        "fid": metrics.compute_fid() if metrics else None,
        "left_out": metrics.unavailable_reasons if metrics else {},
        "subjects": scores,
    }
    with report_guard.write_files(directory) as staging:
        (staging / JSON_FILE).write_text(json.dumps(report, indent=2, default=str) + "\n", encoding="utf-8")
        (staging / MARKDOWN_FILE).write_text(format_report(report), encoding="utf-8")
    return report


@convert_os_errors()
def compare(
    subjects: Iterable[Subject],
    output_directory: str | Path,
    protocol: Protocol,
    variants: Iterable[str],
    *,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Run `evaluate` with `settings` into a subdirectory per variant, and write their means to comparison.md.

    Returns:
        The reports, by variant.
    """
    subjects = list(subjects)
    directory = Path(output_directory)
    protocols = {variant: replace(protocol, variant=variant) for variant in variants}
    report_guard, subject_guards = _create_guards(subjects, directory, overwrite)
    report_guard.check_paths([directory / COMPARISON_FILE])
    for variant in protocols:
        _check_outputs(report_guard, subject_guards, directory / variant)
    reports = {}
    for variant, variant_protocol in protocols.items():
        _logger.info("%s:", variant)
        reports[variant] = evaluate(subjects, directory / variant, variant_protocol, overwrite=overwrite, **settings)
    with report_guard.write_file(directory / COMPARISON_FILE) as path:
        path.write_text(format_comparison(reports), encoding="utf-8")
    return reports


def _create_guards(
    subjects: list[Subject], directory: Path, overwrite: bool
) -> tuple[OutputGuard, dict[Subject, OutputGuard]]:
    """Return the guard of the reports, whose input is the set of subjects, and that of each subject's images."""
    root = directory.resolve()
    inputs = [subject.path for subject in subjects if subject.path.resolve().is_relative_to(root)]
    digests = {subject: hash_file(subject.path) if os.access(subject.path, os.R_OK) else "" for subject in subjects}
    guard = OutputGuard("evaluate", hash_json(sorted(digests.values())), overwrite=overwrite, inputs=inputs)
    return guard, {subject: replace(guard, input_digest=digest) for subject, digest in digests.items()}


def _check_outputs(report_guard: OutputGuard, subject_guards: dict[Subject, OutputGuard], directory: Path) -> None:
    report_guard.check_paths([directory / JSON_FILE, directory / MARKDOWN_FILE])
    for subject, guard in subject_guards.items():
        names = ("sheet.png",) if subject.is_photo else IMAGE_FILES
        guard.check_paths(directory / subject.name / name for name in names)


def _score_subject(
    subject: Subject, orientation: Orientation, directory: Path, protocol: Protocol, metrics: PerceptualMetrics | None
) -> dict[str, Any]:
    try:
        if subject.is_photo or metrics is None:
            scores = score_photo(subject.path, directory, protocol)
        else:
            scores = score_scan(load_scan(subject.path, orientation), subject.name, directory, protocol, metrics)
    except (ToolkitError, AssetError) as error:
        _logger.warning("rejected: %s", error)
        scores = {"refused": str(error)}
    return {"file": str(subject.path)} | scores
