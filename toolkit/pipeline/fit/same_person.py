"""Checks that a back or side view shows the same person as the front view, by the colours of their body parts."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import Material, Observation

# The left and right landmarks at each end of a part.
_PART_LANDMARKS = {
    "head": (lm.EARS, lm.EARS[::-1]),
    "trunk": (lm.SHOULDERS, lm.HIPS[::-1]),
    "upper arms": (lm.SHOULDERS, lm.ELBOWS),
    "forearms": (lm.ELBOWS, lm.WRISTS),
    "thighs": (lm.HIPS, lm.KNEES),
    "lower legs": (lm.KNEES, lm.ANKLES),
    "feet": (lm.HEELS, lm.TOES),
}
_BONE_FRACTIONS = np.linspace(0.15, 0.85, 6)  # along a part: the points to which pixels are assigned
_SAMPLE_SPACING = 0.04  # torso lengths
_MIN_SAMPLE_COUNT = 10  # a part with fewer is occluded
_MIN_MATCH_FRACTION = 0.05  # of a part's front, which must have the colour of its back, as an open jacket's edges do
# The gains [G, 3] on sRGB values by which the photos may differ, likeliest first: exposure (1.6 stops), white balance.
_EXPOSURE_GAINS = 1.136 ** np.array([0, 1, -1, 2, -2, 3, -3, 4, -4])
_GAINS = np.kron(_EXPOSURE_GAINS[:, None], [(1, 1, 1), (0.92, 1, 1.08), (1.08, 1, 0.92)])
_LAB_WEIGHTS = np.array([0.5, 1, 1])  # shading changes lightness more than chroma
_MAX_COLOUR_DISTANCE = 8.0  # in weighted CIELAB units
_MAX_MISMATCH_COUNT = 1  # one part may differ, as under a backpack or an apron


def check_same_person(front: Observation, back: Observation) -> None:
    """Raise ToolkitError, naming the parts, if no exposure and white balance makes `back` match `front`."""
    front_colours = _sample_part_colours(front)
    back_colours = _sample_part_colours(back)
    mismatches = []
    for gain in _GAINS:
        parts = [
            part
            for part, colours in front_colours.items()
            if part in back_colours and _compute_distance(colours, back_colours[part], gain) > _MAX_COLOUR_DISTANCE
        ]
        if len(parts) <= _MAX_MISMATCH_COUNT:
            return
        mismatches.append(parts)
    *parts, last_part = min(mismatches, key=len)
    raise ToolkitError(
        f"the colours of the {', '.join(parts)} and {last_part} differ from the front photo's: "
        "it must show the same person, in the same clothes and similar light"
    )


def _sample_part_colours(observation: Observation) -> dict[str, np.ndarray]:
    """Return sRGB samples [N, 3] in 0..1 for each visible part."""
    body = observation.landmarks.body
    step = max(round(_SAMPLE_SPACING * lm.compute_torso_length(body)), 1)
    is_person = ~np.isin(observation.material[::step, ::step], (Material.BACKGROUND, Material.CARRIED))
    colours = cv2.blur(observation.colour, (step, step))[::step, ::step][is_person] / 255
    fractions = _BONE_FRACTIONS[:, None, None]
    bones = [(1 - fractions) * body[start] + fractions * body[end] for start, end in _PART_LANDMARKS.values()]
    _, nearest = KDTree(np.reshape(bones, (-1, 2))).query(np.argwhere(is_person)[:, ::-1] * step)
    samples = {part: colours[nearest // (2 * len(fractions)) == index] for index, part in enumerate(_PART_LANDMARKS)}
    return {part: values for part, values in samples.items() if len(values) >= _MIN_SAMPLE_COUNT}


def _compute_distance(front_colours: np.ndarray, back_colours: np.ndarray, gain: np.ndarray) -> float:
    """Return the median distance from `back_colours` [M, 3], multiplied by `gain` [3], to `front_colours` [N, 3]."""
    neighbour_rank = max(round(_MIN_MATCH_FRACTION * len(front_colours)), 1)
    half_gain = np.sqrt(gain)  # applied to both views, so that no gain is favoured for darkening them
    tree = KDTree(_convert_to_lab(front_colours / half_gain))
    return float(np.median(tree.query(_convert_to_lab(back_colours * half_gain), [neighbour_rank])[0]))


def _convert_to_lab(colours: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(colours.clip(0, 1).astype(np.float32)[None], cv2.COLOR_RGB2Lab)[0] * _LAB_WEIGHTS
