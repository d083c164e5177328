"""Finds an avatar's likely defects from its scores and warnings, each with the command that corrects it."""

import shlex
from dataclasses import dataclass

from toolkit.avatar_directory import CORRECTION_OPTIONS
from toolkit.batch.results import Result
from toolkit.options import MAX_LANDMARK_ERROR_CM, MIN_BODY_IN_MATTE, MIN_MATTE_ON_BODY

DEFECT_THRESHOLD = 0.5  # of a normalised score; a warning ranks as this value


@dataclass(frozen=True)
class Score:
    label: str
    template: str
    best: float
    worst: float
    explanation: str
    advice: str  # for a score beyond DEFECT_THRESHOLD
    correction: str  # a file in the avatar's directory to edit, or options


@dataclass(frozen=True)
class Defect:
    description: str
    command: str = ""


SCORES = {
    "body_in_matte": Score(
        "Body inside the outline",
        "{:.1%}",
        1.0,
        MIN_BODY_IN_MATTE,
        "How much of the fitted body lies inside the cut-out.",
        "The cut-out may lack a limb: paint it white in matte.png.",
        "matte.png",
    ),
    "matte_on_body": Score(
        "Outline filled",
        "{:.1%}",
        1.0,
        MIN_MATTE_ON_BODY,
        "How much of the cut-out the body covers. Loose clothes lower it too.",
        "An object or a second person may be in the cut-out: paint it black in matte.png.",
        "matte.png",
    ),
    "landmark_error_cm": Score(
        "Landmark error",
        "{:.1f} cm",
        0.0,
        MAX_LANDMARK_ERROR_CM,
        "The mean distance from the body's joints to those detected in the photo.",
        "The pose may be wrong: move the misplaced joints in landmarks.json.",
        "landmarks.json",
    ),
    "colour_error": Score(
        "Colour error",
        "{:.1f} ΔE",
        0.0,
        15.0,
        "The colour difference between the photo and the avatar in the same pose.",
        "Colours are misplaced, as when a garment has the wrong type: repaint it in labels.png.",
        "labels.png",
    ),
    "front_from_photo": Score(
        "Front from the photo",
        "{:.0%}",
        0.85,
        0.4,
        "How much of the avatar's front the photo shows. The rest is mirrored or inferred.",
        "The person is turned away, or a limb hides the body: use a photo from the front.",
        "",
    ),
}
# The correction for a warning that contains the key.
_WARNING_CORRECTIONS = {"no face was found": "--face CLOSE_UP.jpg", "the person carries": "labels.png"}


def normalise_scores(result: Result) -> dict[str, float]:
    """Map each score to 0 at its best value and 1 at its worst."""
    return {
        name: (result.fit[name] - score.best) / (score.worst - score.best)
        for name, score in SCORES.items()
        if name in result.fit
    }


def compute_severity(result: Result) -> tuple[bool, float]:
    """Return a sort key: whether there is a defect, then the mean of the worst normalised score and of all of them."""
    errors = list(normalise_scores(result).values()) or [0.0]
    worst_error = max(*errors, DEFECT_THRESHOLD if result.warnings else 0.0)
    return worst_error >= DEFECT_THRESHOLD, (worst_error + sum(errors) / len(errors)) / 2


def find_defects(result: Result) -> list[Defect]:
    """Return a defect for each poor score, worst first, and for each warning."""
    errors = normalise_scores(result)
    poor_scores = [
        SCORES[name] for name in sorted(errors, key=lambda name: -errors[name]) if errors[name] >= DEFECT_THRESHOLD
    ]
    defects = [Defect(score.advice, _format_command(result, score.correction)) for score in poor_scores]
    for warning in result.warnings:
        correction = next((value for key, value in _WARNING_CORRECTIONS.items() if key in warning), "")
        defects.append(Defect(warning, _format_command(result, correction)))
    return defects


def _format_command(result: Result, correction: str) -> str:
    """Return a command for a POSIX shell in the batch's directory. `./` keeps a name from being read as an option."""
    if correction in result.files:
        options = [f"--{CORRECTION_OPTIONS[correction]}", f"./{result.name}/{correction}"]
    elif correction.startswith("--"):
        options = correction.split()
    else:
        return ""
    photo = f"PATH/{result.photo}"
    return shlex.join(["toolkit", "build-avatar", photo, *options, "--out", f"./{result.name}-corrected"])
