"""Measurements, as a table and as JSON."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from statistics import median

from toolkit.markdown import format_table


@dataclass(frozen=True)
class Measurement:
    name: str
    unit: str
    samples: list[float]  # empty if it is unavailable on this machine; `note` gives the reason
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def value(self) -> float | None:
        return median(self.samples) if self.samples else None

    @property
    def met(self) -> bool | None:
        if self.value is None:
            return None
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least


def compare_seconds(other: str, seconds: list[float], other_seconds: list[float], at_least: float) -> Measurement:
    """Return the speed-up over the program `other`, from interleaved runs."""
    ratios = [slow / fast for slow, fast in zip(other_seconds, seconds, strict=True)]
    return Measurement(f"Speed-up over {other}", "x", ratios, None, at_least, f"it takes {median(other_seconds):.3g} s")


@dataclass(frozen=True)
class PhotoResult:
    photo: str
    outcome: str  # "built", "refused" (exit code 1 with an error message) or "crashed"
    seconds: float
    peak_gigabytes: float | None
    message: str


def _describe_machine() -> dict[str, str | int | None]:
    return {"system": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()}


@dataclass(frozen=True)
class Report:
    measurements: list[Measurement]
    photos: list[PhotoResult]
    machine: dict[str, str | int | None] = field(default_factory=_describe_machine)

    def as_json(self) -> str:
        measurements = [asdict(each) | {"value": each.value, "met": each.met} for each in self.measurements]
        return json.dumps(asdict(self) | {"measurements": measurements}, indent=2) + "\n"

    def as_markdown(self) -> str:
        return f"{self.format_machine()}\n\n{self.format_tables()}"

    def format_machine(self) -> str:
        return "{system}, {cores} cores, Python {python}".format(**self.machine)

    def format_tables(self) -> str:
        blocks = []
        if self.photos:
            rows = [[each.photo, each.outcome, f"{each.seconds:.1f}", each.message] for each in self.photos]
            blocks.append(format_table([["Photo", "Outcome", "Seconds", "Message"], *rows]))
        header = ["Measure", "Median", "Range", "Target", "Note"]
        blocks.append(format_table([header, *map(_format_row, self.measurements)]))
        return "\n\n".join(blocks)


def _format_number(value: float) -> str:
    return f"{value:.3g}" if value < 999 else f"{value:.0f}"


def _format_row(each: Measurement) -> list[str]:
    limits = (("at most", each.at_most), ("at least", each.at_least))
    target = "".join(f"{label} {_format_number(limit)}" for label, limit in limits if limit is not None)
    return [
        each.name,
        "not measured" if each.value is None else f"{_format_number(each.value)} {each.unit}".strip(),
        f"{_format_number(min(each.samples))} to {_format_number(max(each.samples))}" if len(each.samples) > 1 else "",
        target + {True: ": met", False: ": MISSED", None: ""}[each.met],
        each.note,
    ]
