"""Build options. Importing this module loads no third-party library."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from toolkit.errors import ToolkitError

Quality = Literal["draft", "standard"]
Backend = Literal["auto", "torch", "onnxruntime", "tensorrt"]
SkeletonName = Literal["mixamo", "smpl", "smplh", "unreal"]
BodyName = Literal["anny", "smpl", "smplh", "smplx"]
RigName = Literal["body", "full"]
Device = Literal["auto", "cpu", "cuda"]

CHOICES: dict[str, tuple[str, ...]] = {
    "quality": get_args(Quality),
    "backend": get_args(Backend),
    "skeleton": get_args(SkeletonName),
    "body": get_args(BodyName),
    "rig": get_args(RigName),
    "device": get_args(Device),
}
NAMED_POSES = ("a", "t", "input")
DEFAULT_FORMATS = ("glb", "usd")
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif")
SHAPE_CONTROLS = (
    *("weight", "muscle", "shoulder-width", "hip-width"),
    *("torso-length", "arm-length", "leg-length", "head-size"),
)
_MAX_SHAPE_VALUE = 2
LOCAL_PARTS = ("upper", "lower", "head")
# A fit is rejected beyond these scores. They are here because the review sheet must not import the pipeline.
MIN_BODY_IN_MATTE = 0.8
MIN_MATTE_ON_BODY = 0.4
MAX_LANDMARK_ERROR_CM = 7.0
# For each numeric option: its minimum, its maximum, and how an error describes it.
_RANGES = {
    "person": (1, None, "an integer of at least 1"),
    "height": (0.3, 3.0, "from 0.3 to 3 metres"),
    "splats": (10_000, 2_000_000, "an integer from 10,000 to 2,000,000"),
    "texture_size": (512, 4096, "512, 1024, 2048 or 4096"),
    "seed": (0, None, "an integer of at least 0"),
}


@dataclass(frozen=True, kw_only=True)
class AblationConfig:
    """The switches of the paper's table 4. Only `toolkit evaluate` changes them."""

    parts: tuple[str, ...] = LOCAL_PARTS
    joint_diffusion: bool = True
    visibility_aware: bool = True


VARIANTS = {
    "draft": None,
    "standard": AblationConfig(),
    "coarse-only": AblationConfig(parts=()),
    "direct-composition": AblationConfig(visibility_aware=False),
    "no-joint-diffusion": AblationConfig(joint_diffusion=False),
    "middle-part": AblationConfig(parts=(*LOCAL_PARTS, "middle")),
    "true-pose": AblationConfig(),
}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The options of `toolkit build-avatar`, under the same names. Values are converted to the annotated types.

    Raises:
        ToolkitError: A value has the wrong type or is out of range, or two options contradict each other.
    """

    quality: Quality = "standard"
    """`draft` skips the diffusion stage."""
    pose: str | Path = "a"
    """The bind pose: a, t, input, or an SMPL-style .npz or .json file."""
    motion: tuple[str | Path, ...] = ("idle", "walk")
    """A clip to add: idle, walk, walk-forward, a motion file, or FILE#CLIP. Repeatable."""
    back: Path | None = None
    """A photo of the same person from behind."""
    side: tuple[Path, ...] = ()
    """A photo of the same person from one side. Repeatable."""
    face: Path | None = None
    """A close-up of the same person's head, from the front."""
    allow_partial: bool = False
    """Invent the legs if the photo cuts them off."""
    person: int | None = None
    """Which of several people, counted from 1 at the left."""
    mask: Path | None = None
    """An edited matte.png."""
    labels: Path | None = None
    """An edited labels.png."""
    landmarks: Path | None = None
    """An edited landmarks.json."""
    skeleton: SkeletonName | None = None
    """The rig (default: mixamo, or the --body model's own)."""
    rig: RigName = "body"
    """`full` adds a face with blendshapes, twist joints, spring chains for cloth and hair, and sockets."""
    height: float | None = None
    """Metres from the soles to the top of the hair (default: a 1.7 m body, plus shoes and hair)."""
    shape: tuple[str, ...] = ()
    """NAME=VALUE, from -2 to 2: weight, muscle, shoulder-width, hip-width, torso-length, arm-length, leg-length or
    head-size. Repeatable."""
    splats: int = 170_000
    """The maximum number of splats."""
    texture_size: int = 2048
    """The atlas's width and height in pixels: 512, 1024, 2048 or 4096."""
    body: BodyName = "anny"
    """The body model whose joints and skin weights to use."""
    body_model: Path | None = None
    """Your licensed SMPL-family model file."""
    model: str | Path = "compact"
    """The networks of --quality standard: compact, a checkpoint directory, or a Hub name."""
    backend: Backend = "auto"
    """What runs the networks; auto selects the fastest that works."""
    device: Device = "auto"
    """Where the networks run. auto selects a working GPU, except for one default or draft build."""
    seed: int = 0
    """Varies the detail on occluded sides."""

    def __post_init__(self) -> None:
        if isinstance(self.shape, Mapping):
            object.__setattr__(self, "shape", tuple(f"{name}={value}" for name, value in self.shape.items()))
        for field in fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                if isinstance(field.default, tuple) and isinstance(value, str | Path):
                    value = (value,)
                object.__setattr__(self, field.name, _validate_option(field.name, value))
        self.parse_shape()
        if self.texture_size.bit_count() != 1:
            raise ToolkitError(
                f"--texture-size must be {_describe_valid_values('texture_size')}, not {self.texture_size}"
            )
        if self.body == "anny" and self.body_model is not None:
            raise ToolkitError("--body-model needs --body smpl, smplh or smplx")
        if self.rig == "full" and self.body != "anny":
            raise ToolkitError(f"--rig full needs --body anny, not {self.body}")
        if self.quality == "draft" and (self.model != "compact" or self.backend != "auto"):
            raise ToolkitError("--model and --backend need --quality standard: a draft runs no diffusion")

    def parse_shape(self) -> dict[str, float]:
        """Return the values of `shape` by control name. Raises ToolkitError."""
        controls = {}
        for item in self.shape:
            name, _, text = item.partition("=")
            name = "-".join(name.lower().replace("_", " ").split())
            if name not in SHAPE_CONTROLS:
                raise ToolkitError(f"--shape must be NAME=VALUE with one of {', '.join(SHAPE_CONTROLS)}, not {item!r}")
            if name in controls:
                raise ToolkitError(f"--shape sets {name} twice")
            try:
                controls[name] = float(text.replace(",", "."))
            except ValueError:
                controls[name] = math.nan
            if not abs(controls[name]) <= _MAX_SHAPE_VALUE:
                raise ToolkitError(
                    f"--shape {name} must be from -{_MAX_SHAPE_VALUE} to {_MAX_SHAPE_VALUE}, not {text!r}"
                )
        return controls

    def list_photo_files(self, photo: Path) -> tuple[Path, ...]:
        """Return the absolute paths of `photo`, the other photos and the corrections, which no build may replace."""
        paths = photo, self.back, *self.side, self.face, self.mask, self.labels, self.landmarks
        return tuple(path.absolute() for path in paths if path)


def _validate_option(name: str, value: object) -> Any:
    if type(value) is str and value in CHOICES.get(name, ()):
        return value
    try:
        return _create_validator(name)(value)
    except ValueError as error:
        expected = _describe_valid_values(name)
        raise ToolkitError(f"--{name.replace('_', '-')} must be {expected}, not {value!r}") from error


def _describe_valid_values(name: str) -> str:
    if name in CHOICES:
        return f"one of {', '.join(CHOICES[name])}"
    if name in _RANGES:
        return _RANGES[name][2]
    if name == "shape":
        return "NAME=VALUE"
    return "true or false" if BuildOptions.__annotations__[name] is bool else "a path"


@cache
def _create_validator(name: str) -> Callable[[object], Any]:
    from pydantic import Field, TypeAdapter  # takes 0.1 s, which only a value that needs converting has to pay

    minimum, maximum, _ = _RANGES.get(name, (None, None, None))
    annotation: Any = Annotated[BuildOptions.__annotations__[name], Field(ge=minimum, le=maximum)]
    return TypeAdapter(annotation).validate_python
