"""Stage 1: from a photo to one person's colours, matte, landmarks and part labels."""

from toolkit.pipeline.preprocess.close_up import apply_close_up
from toolkit.pipeline.preprocess.corrections import write_corrections
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.label_file import apply_labels
from toolkit.pipeline.preprocess.observation import JointEstimate, Landmarks, Layer, Limb, Material, Observation
from toolkit.pipeline.preprocess.stage import preprocess_photo

__all__ = [
    "JointEstimate",
    "Landmarks",
    "Layer",
    "Limb",
    "Material",
    "Observation",
    "apply_close_up",
    "apply_labels",
    "detect_face",
    "preprocess_photo",
    "write_corrections",
]
