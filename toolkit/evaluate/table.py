"""Mean scores, and reports as Markdown tables."""

from statistics import fmean
from typing import Any

from toolkit.markdown import format_table, join_lines

SECTIONS = {
    "reconstruction": "Reconstruction",
    "reposing": "Reposing",
    "unseen": "Unseen regions, pose-aligned",
    "unseen_reposed": "Unseen regions, A-pose",
    "input_view": "Input view",
    "matte": "Estimated matte, against the photo's alpha",
}
# Heading and decimal places, in column order.
COLUMNS = {
    "iou": ("IoU", 3),
    "psnr": ("PSNR", 2),
    "front_psnr": ("Front PSNR", 2),
    "person_psnr": ("Person PSNR", 2),
    "ssim": ("SSIM", 4),
    "lpips": ("LPIPS", 4),
    "front_feature_distance": ("Front features", 3),
    "unseen_feature_distance": ("Unseen features", 3),
    "head_feature_distance": ("Head features", 3),
    "perceptual": ("Perceptual", 4),
    "perceptual_blurred": ("Perceptual if blurred", 4),
    "chamfer_cm": ("Chamfer cm", 2),
    "f_score": ("F-score", 3),
    "normal_consistency": ("Normals", 3),
    "faces_in_back_views": ("Back faces", 2),
    "iou_white": ("IoU over white", 3),
    "iou_cluttered": ("IoU over clutter", 3),
}


def average_scores(entries: list[dict[str, float]]) -> dict[str, float]:
    """Return each metric's mean over the entries that have it."""
    metrics = dict.fromkeys(metric for entry in entries for metric in entry)
    return {metric: fmean(entry[metric] for entry in entries if metric in entry) for metric in metrics}


def format_report(report: dict[str, Any]) -> str:
    """Format a report of `evaluate`: a table per section, then the skipped metrics and rejected subjects."""
    blocks = []
    for section, means in report["means"].items():
        entries = _get_section_scores(report, section)
        blocks.append(_format_section(SECTIONS[section], [*entries.items(), (f"mean of {len(entries)}", means)]))
    notes = [] if report["fid"] is None else [f"- FID: {report['fid']:.1f}"]
    notes += [f"- {metric.upper()} skipped: {reason}" for metric, reason in report["left_out"].items()]
    for name, scores in report["subjects"].items():
        for key, label in (("refused", "rejected"), ("matte_refused", "matte rejected")):
            if key in scores:
                notes.append(join_lines(f"- {name} {label}: {scores[key]}"))
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)])) + "\n"


def format_comparison(reports: dict[str, dict[str, Any]]) -> str:
    """Format each variant's means, over the subjects that every variant in the table scored."""
    blocks = []
    for section, title in SECTIONS.items():
        scores = {
            variant: _get_section_scores(report, section)
            for variant, report in reports.items()
            if section in report["means"]
        }
        if scores and (names := set.intersection(*map(set, scores.values()))):
            means = [(variant, average_scores([each[name] for name in names])) for variant, each in scores.items()]
            blocks.append(_format_section(f"{title}, mean of {len(names)}", means))
    return "\n\n".join(blocks) + "\n"


def _get_section_scores(report: dict[str, Any], section: str) -> dict[str, dict[str, float]]:
    return {name: scores[section] for name, scores in report["subjects"].items() if section in scores}


def _format_section(title: str, entries: list[tuple[str, dict[str, float]]]) -> str:
    metrics = [metric for metric in COLUMNS if metric in entries[-1][1]]
    rows = [[title, *(COLUMNS[metric][0] for metric in metrics)]]
    for name, entry in entries:
        rows.append(
            [name, *(f"{entry[metric]:.{COLUMNS[metric][1]}f}" if metric in entry else "" for metric in metrics)]
        )
    return format_table(rows, numeric=True)
