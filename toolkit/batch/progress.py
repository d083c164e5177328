"""Progress on standard error: a bar on a terminal, and a line for each photo in a farm's log."""

import sys
import time

from tqdm import tqdm

from toolkit.batch.results import Progress

_BAR_FORMAT = "{n}/{total} |{bar}| {elapsed}, {remaining} left"


class ProgressBar:
    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._bar: tqdm | None = None

    def show_progress(self, progress: Progress) -> None:
        if (result := progress.result) is None:
            self._start_time = time.monotonic()
            if progress.total and sys.stderr.isatty():
                self._bar = tqdm(total=progress.total, bar_format=_BAR_FORMAT, smoothing=0, dynamic_ncols=True)
            return
        line = f"{result.status} {result.name}{f': {result.error}' if result.error else ''}"
        line = "".join(character if character.isprintable() else "?" for character in line)
        if self._bar is None:
            remaining = tqdm.format_interval(
                (time.monotonic() - self._start_time) * (progress.total / progress.done - 1)
            )
            print(f"[{progress.done}/{progress.total}, {remaining} left] {line}", file=sys.stderr)
            return
        if result.error:
            self._bar.write(line, file=sys.stderr)
        self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
