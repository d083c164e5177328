"""The review sheet: one page with no script, which loads only images from its own directory."""

import os
from collections.abc import Collection, Sequence
from html import escape
from urllib.parse import quote

from safeio import OutputGuard, has_record
from toolkit.avatar_directory import PREVIEW_FILE, REPORT_FILE
from toolkit.batch.builder import ALTERNATIVE_THUMBNAIL_FILE, LABELS_THUMBNAIL_FILE, THUMBNAIL_FILE
from toolkit.batch.defects import SCORES, Defect, compute_severity, find_defects, normalise_scores
from toolkit.batch.job import LOG_FILE, SHEET_FILE
from toolkit.batch.results import Result
from toolkit.batch.store import Store

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src 'self' file:; style-src 'unsafe-inline'">
<title>Batch review</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #1d2024; background: #f1f2f4; max-width: 1400px; margin: auto;
  padding: 8px 20px 40px; }
h1 { margin-bottom: 4px; } h2 { margin: 28px 0 8px; } h3 { margin: 0; font-size: 17px; } p { margin: 6px 0; }
article { display: flex; flex-wrap: wrap; gap: 8px 12px; background: white; border-radius: 6px; padding: 12px;
  margin: 8px 0; overflow-wrap: anywhere; content-visibility: auto; contain-intrinsic-size: auto 300px; }
article > header { flex: 1 0 100%; display: flex; gap: 12px; align-items: baseline; } header span { color: #5b616a; }
article > div { flex: 1 1 300px; } article > a { max-width: 100%; }
img { display: block; object-fit: contain; max-width: 100%; }
.failed { border-left: 4px solid #b3261e; } .error { color: #b3261e; }
.defect { flex: 1 0 100%; margin: 0; color: #7a4f00; }
.defect code { display: table; margin-top: 2px; padding: 2px 6px; color: #1d2024; background: #f1f2f4;
  user-select: all; }
table { width: 100%; max-width: 380px; } td:last-child { text-align: right; white-space: nowrap; }
meter { width: 56px; } a { color: #1558b0; } p a { margin-right: 8px; white-space: nowrap; }
summary { cursor: pointer; } dl { display: grid; grid-template-columns: auto 1fr; gap: 4px 16px; }
dt { font-weight: 600; } dd { margin: 0; }
</style>
<h1>Batch review</h1>
"""
_LEGEND = f"""<details open><summary>What the scores mean</summary>
<dl>{"".join(f"<dt>{score.label}<dd>{escape(score.explanation)}" for score in SCORES.values())}</dl>
<p>A full green bar is best. To correct avatars in this batch, edit their matte.png, labels.png or landmarks.json, and
run the batch again with <code>--use-corrections</code>. The command under each defect tries one photo by itself: run
it in this page's directory, with the photo's path. Its options are also manifest columns.</p></details>
"""


def check_sheet(store: Store) -> None:
    """Raise OutputError if the sheet's path holds a file that must be kept. Needs the log's lock."""
    _create_guard(store).check_paths([store.directory / SHEET_FILE])


def write_sheet(store: Store, results: Sequence[Result], job_names: Collection[str]) -> None:
    """Write the failures, then the avatars from worst to best. Needs the log's lock."""
    failed = [result for result in results if result.status == "failed"]
    built = sorted((result for result in results if result.status != "failed"), key=compute_severity, reverse=True)
    pending_count = len(set(job_names) - {result.name for result in results})
    defect_count = sum(bool(find_defects(result)) for result in built)
    counts = f"{len(built)} built, {defect_count} with likely defects; {len(failed)} failed"
    page = [_HEAD, f"<p>{counts}{f'; {pending_count} still to do' * bool(pending_count)}.</p>\n"]
    if failed:
        page += ["<h2>Failures</h2>\n", *(_format_failure(result, store) for result in failed)]
    if built:
        page += ["<h2>Avatars, likely defects first</h2>\n", _LEGEND, *map(_format_avatar, built)]
    with _create_guard(store).write_file(store.directory / SHEET_FILE) as staged_path:
        staged_path.write_text("".join(page), encoding="utf-8", errors="replace")


def _create_guard(store: Store) -> OutputGuard:
    """A sheet with no record, from version 0.2.0 or a copy without hidden files, is recognised by its title."""
    path = store.directory / SHEET_FILE
    is_unrecorded_sheet = path.is_file() and not has_record(path) and b"<title>Batch review<" in path.read_bytes()
    return OutputGuard("batch", LOG_FILE, overwrite=store.overwrite or is_unrecorded_sheet)


def _format_failure(result: Result, store: Store) -> str:
    thumbnail = store.get_failure_thumbnail(result.name, result.photo_sha256)
    image = _format_image(thumbnail.relative_to(store.directory).as_posix(), "The photo", 180, 150) * thumbnail.exists()
    note = "<p>The avatar of an earlier run is still in its directory.</p>" * bool(store.read_report(result.name))
    error = f'<p class="error">{escape(result.error or "")}</p>'
    return f'<article class="failed">{_format_header(result)}{image}<div>{error}{note}</div></article>\n'


def _format_avatar(result: Result) -> str:
    thumbnail = ALTERNATIVE_THUMBNAIL_FILE if ALTERNATIVE_THUMBNAIL_FILE in result.files else THUMBNAIL_FILE
    descriptions = {thumbnail: "The cut-out", LABELS_THUMBNAIL_FILE: "The labels", PREVIEW_FILE: "The avatar"}
    images = "".join(
        _format_image(f"{result.name}/{file}", description, 690 if file == PREVIEW_FILE else 150, 240)
        for file, description in descriptions.items()
        if file in result.files
    )
    scores = "".join(
        f'<tr><td>{SCORES[name].label}<td><meter value="{max(1 - error, 0.05):.2f}" low="0.33" high="0.6" optimum="1">'
        f"</meter><td>{SCORES[name].template.format(result.fit[name])}"
        for name, error in normalise_scores(result).items()
    )
    files = [file for file in (*result.files, REPORT_FILE) if file not in descriptions]
    links = " ".join(f'<a href="{_quote_path(f"{result.name}/{file}")}">{escape(file)}</a>' for file in files)
    defects = "".join(map(_format_defect, find_defects(result)))
    details = f"<table>{scores}</table><p>{links}</p>"
    return f"<article>{_format_header(result)}{images}<div>{details}</div>{defects}</article>\n"


def _format_defect(defect: Defect) -> str:
    command = f"<code>{escape(defect.command)}</code>" * bool(defect.command)
    return f'<p class="defect">{escape(defect.description)} {command}</p>'


def _format_header(result: Result) -> str:
    origin = ", ".join(filter(None, (result.source, result.photo * (not result.name.endswith(result.photo)))))
    return f"<header><h3>{escape(result.name)}</h3><span>{'from ' * bool(origin)}{escape(origin)}</span></header>"


def _format_image(path: str, description: str, width: int, height: int) -> str:
    url = _quote_path(path)
    return f'<a href="{url}"><img src="{url}" alt="{description}" width="{width}" height="{height}" loading="lazy"></a>'


def _quote_path(path: str) -> str:
    return quote(os.fsencode(path))
