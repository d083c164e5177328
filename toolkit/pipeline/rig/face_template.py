"""The shipped face template: Anny's ARKit blendshapes, and the eyes and mouth interior that the body model omits."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np

TEMPLATE_FILE = Path(__file__).with_name("face_template.npz")
OFFSET_STEP = 2e-5  # metres per stored unit

# Oculus's visemes, as weights of ARKit blendshapes. A name without a side applies to both sides.
_VISEMES = {
    "PP": {"mouthPress": 0.5, "mouthRollLower": 0.25, "mouthRollUpper": 0.25},
    "FF": {"jawOpen": 0.08, "mouthRollLower": 0.6, "mouthUpperUp": 0.35},
    "TH": {"jawOpen": 0.22, "mouthUpperUp": 0.2, "tongueOut": 0.4},
    "DD": {"jawOpen": 0.18, "mouthLowerDown": 0.25, "mouthUpperUp": 0.15},
    "kk": {"jawOpen": 0.25, "mouthStretch": 0.2, "mouthLowerDown": 0.15},
    "CH": {"jawOpen": 0.06, "mouthFunnel": 0.6, "mouthUpperUp": 0.25},
    "SS": {"mouthStretch": 0.25, "mouthLowerDown": 0.45, "mouthUpperUp": 0.25},
    "nn": {"jawOpen": 0.12, "mouthLowerDown": 0.2},
    "RR": {"jawOpen": 0.1, "mouthFunnel": 0.35, "mouthPucker": 0.3},
    "aa": {"jawOpen": 0.55, "mouthUpperUp": 0.15},
    "E": {"jawOpen": 0.28, "mouthStretch": 0.3, "mouthSmile": 0.2, "mouthUpperUp": 0.2},
    "ih": {"jawOpen": 0.14, "mouthSmile": 0.35, "mouthLowerDown": 0.3, "mouthUpperUp": 0.15},
    "oh": {"jawOpen": 0.38, "mouthFunnel": 0.5, "mouthPucker": 0.3},
    "ou": {"jawOpen": 0.12, "mouthFunnel": 0.35, "mouthPucker": 0.75},
}


class FacePart(IntEnum):
    SKIN = 0  # vertices of the body model
    LEFT_EYE = 1
    RIGHT_EYE = 2
    EYE_SOCKET = 3
    MOUTH_LINING = 4
    TONGUE = 5
    TEETH = 6


EYE_PARTS = (FacePart.LEFT_EYE, FacePart.RIGHT_EYE)


@dataclass(frozen=True)
class FaceTemplate:
    """In metres, on Anny's base mesh. The skin's vertices come first."""

    positions: np.ndarray  # [V, 3]
    parts: np.ndarray  # [V] of FacePart
    body_indices: np.ndarray  # [S], the body model's vertex for each skin vertex
    cap_indices: np.ndarray  # [3], the body model's vertices that close the eye sockets and the mouth
    triangles: np.ndarray  # [F, 3], of every part but the skin
    shape_names: tuple[str, ...]
    shape_offsets: np.ndarray  # [B, V, 3]
    eye_centres: np.ndarray  # [2, 3], left and right
    jaw_position: np.ndarray  # [3], on the hinge axis
    jaw_weights: np.ndarray  # [V]


@cache
def load_face_template(path: Path = TEMPLATE_FILE) -> FaceTemplate:
    """Return the template, with the visemes appended to the 52 ARKit blendshapes."""
    with np.load(path) as stored:
        arrays = dict(stored)
    names = arrays.pop("shape_names").tolist()
    offsets = arrays.pop("shape_offsets").transpose(0, 2, 1) * np.float32(OFFSET_STEP)
    unsided = [name.removesuffix("Left").removesuffix("Right") for name in names]
    mixtures = np.array([[weights.get(name, 0) for name in unsided] for weights in _VISEMES.values()], np.float32)
    return FaceTemplate(
        shape_names=(*names, *(f"viseme_{name}" for name in _VISEMES)),
        shape_offsets=np.concatenate([offsets, np.tensordot(mixtures, offsets, 1)]),
        **arrays,
    )
