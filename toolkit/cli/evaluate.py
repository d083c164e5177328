"""`toolkit evaluate`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from toolkit.cli.arguments import enable_logging
from toolkit.dependencies import require_modules
from toolkit.device import Device
from toolkit.errors import ToolkitError
from toolkit.options import VARIANTS, BuildOptions


def run(
    inputs: list[Path],
    /,
    *,
    out: Path = Path("out/evaluation"),
    variants: Annotated[tuple[str, ...], Parameter(choices=tuple(VARIANTS), consume_multiple=1, show_default=False)] = (
        BuildOptions.quality,
    ),
    model: str | Path = BuildOptions.model,
    views: int = 20,
    size: int = 1024,
    poses: int = 6,
    back: bool = False,
    sides: bool = False,
    face: bool = False,
    unseen: bool = False,
    up: str = "y",
    turn: float = 0.0,
    orientations: Path | None = None,
    split: Literal["held-out", "training", "all"] = "held-out",
    seed: int = 0,
    download_weights: bool = False,
    device: Device = "auto",
    overwrite: bool = False,
) -> None:
    """Measure reconstruction quality on scans, characters or photos.

    Args:
        inputs: Textured meshes, rigged characters, splats, photos, or directories of them.
        out: The output directory.
        variants: Qualities and ablations to compare (default: the default build).
        model: The networks of every variant except draft.
        views: Views around each subject.
        size: Side of the input photo and of the views, in pixels.
        poses: Target poses of a rigged character; 0 for none.
        back: Also give the build a photo from behind, with another exposure.
        sides: Also give it a photo from each side.
        face: Also give it a close-up of the face.
        unseen: Also score the occluded surface, with pose errors removed.
        up: The files' up axis: x, y or z; write --up=-y for a negative one.
        turn: Degrees about +Y that make the subjects face +Z.
        orientations: A JSON file of up and turn by subject: {"name": {"up": "z", "turn": 90}}.
        split: Which of a directory of VALID characters to score.
        seed: Seed of the sampled poses.
        download_weights: Let the perceptual metrics download their networks (440 MB).
        device: auto selects CUDA where gsplat works.
        overwrite: Also replace files that are edited, or from other subjects or programs.
    """
    require_modules("trimesh", "skimage", extra="evaluate", feature="toolkit evaluate")

    from toolkit.evaluate.protocol import Protocol
    from toolkit.evaluate.run import compare, evaluate
    from toolkit.evaluate.subjects import Orientation, find_subjects, read_orientations
    from toolkit.evaluate.table import format_comparison, format_report

    protocol = Protocol(
        views=views,
        size=size,
        target_poses=poses,
        back=back,
        sides=sides,
        face=face,
        unseen=unseen,
        variant=variants[0],
        model=model,
        seed=seed,
        device=device,
    )
    subjects = find_subjects(inputs, split, ignore=out)
    subject_orientations = dict.fromkeys((subject.name for subject in subjects), Orientation(up, turn))
    if orientations:
        overrides = read_orientations(orientations)
        if unknown := overrides.keys() - subject_orientations.keys():
            print(
                f"warning: {orientations} has entries that match no subject: {', '.join(sorted(unknown))}",
                file=sys.stderr,
            )
        subject_orientations |= overrides

    enable_logging("toolkit.evaluate")
    settings: dict[str, Any] = {
        "overwrite": overwrite,
        "orientations": subject_orientations,
        "download_weights": download_weights,
    }
    if len(variants) == 1:
        reports = {protocol.variant: evaluate(subjects, out, protocol, **settings)}
        print(format_report(reports[protocol.variant]), end="")
    else:
        reports = compare(subjects, out, protocol, variants, **settings)
        print(format_comparison(reports), end="")
    print(f"wrote {out}", file=sys.stderr)
    if not any(report["means"] for report in reports.values()):
        raise ToolkitError("every subject was rejected")
