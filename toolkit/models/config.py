"""The contents of a checkpoint's config.json, and the two presets."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
TIMESTEP_COUNT = 1000
RAY_OCTAVES = 8
UNET_CONDITION_CHANNELS = 12 * RAY_OCTAVES + 3 + 1  # ray map, pose map, input-view mask
GENERATOR_CONDITION_CHANNELS = 6 + 3 + 1  # Plücker map, pose map, input-view mask
PATCH_SIZE = 4  # pixels along each side of a latent cell of the lossless codec
# The compact networks' further inputs, which describe the draft.
PIXEL_FEATURE_COUNT = 13
PATCH_FEATURE_COUNT = 29
CANDIDATE_FEATURE_COUNT = 7  # the last of the patch features
# Channels of the compact generator's residual maps. A colour c becomes c * (1 + gain) + bias.
GAIN = slice(0, 1)
BIAS = slice(1, 4)
COLOUR_RESIDUALS = slice(GAIN.start, BIAS.stop)
OFFSET = slice(4, 5)  # along the normal, in orbit units
CANDIDATE_WEIGHTS = slice(5, 8)  # of the draft's candidates, from -1, which removes one, to 1, which doubles it
_SUPPORTED_SCHEDULER_VALUES = {
    "beta_schedule": ("scaled_linear",),
    "clip_sample": (False,),
    "timestep_spacing": (None, "leading", "trailing"),
}


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """The shape of LGM's U-Net. The defaults are LGM-big's."""

    size: int = 256  # pixels along each side of an input image
    down_widths: tuple[int, ...] = (64, 128, 256, 512, 1024, 1024)
    up_widths: tuple[int, ...] = (1024, 1024, 512, 256, 128)
    attention_levels: int = 3  # counted from the coarsest
    blocks_per_level: int = 2  # in the encoder; the decoder has one more
    heads: int = 16
    groups: int = 32


@dataclass(frozen=True, kw_only=True)
class SamplingConfig:
    steps: int = 50
    guidance: float = 3.0  # classifier-free guidance scale on the input view; 1 disables it
    temperature: float = 1.0  # scales the initial noise
    colour_limit: float = 1.0  # compact only: the maximum colour residual
    offset_gain: float = 1.0  # compact only: scales the surface offsets that the last step predicts

    def __post_init__(self) -> None:
        if not (isinstance(self.steps, int) and 2 <= self.steps < TIMESTEP_COUNT):
            raise ValueError(f"sampling.steps is {self.steps!r}; expected an integer from 2 to {TIMESTEP_COUNT - 1}")


@dataclass(frozen=True, kw_only=True)
class ModelConfig(ABC):
    """The settings that both architectures share."""

    preset: ClassVar[str]
    needs_condition_maps: ClassVar[bool]  # whether the inputs include renders of the draft
    max_batch_size: ClassVar[int]  # the parts, of any photos, that a GPU denoises at once

    view_size: int  # pixels
    unet: dict[str, Any]  # for diffusers' UNet2DConditionModel, without its channel counts
    vae: dict[str, Any] | None  # for diffusers' AutoencoderKL; None for the lossless codec
    scheduler: dict[str, Any]  # as diffusers' DDIMScheduler's arguments; see `NoiseSchedule`
    prediction_type: str  # "epsilon" or "sample"
    context_tokens: int
    generator: GeneratorConfig = field(default_factory=GeneratorConfig)
    sampling: SamplingConfig = field(default_factory=SamplingConfig)
    trained_steps: dict[str, int] = field(default_factory=lambda: {"unet": 0, "generator": 0})

    def __post_init__(self) -> None:
        for key, expected in _SUPPORTED_SCHEDULER_VALUES.items():
            if (value := self.scheduler.get(key)) not in expected:
                raise ValueError(f"scheduler.{key} is {value!r}; expected one of {expected}")

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "ModelConfig":
        """Return a `CompactConfig` or a `PaperConfig`, as the stored key `anchored` selects."""
        values = dict(stored)
        config_class = CompactConfig if values.pop("anchored") else PaperConfig
        shape: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in values["generator"].items()}
        values["generator"] = GeneratorConfig(**shape)
        values["sampling"] = SamplingConfig(**values["sampling"])
        values["prediction_type"] = values.pop("predicts")
        return config_class(**values)

    def to_json(self) -> dict[str, Any]:
        values = asdict(self)
        return {"anchored": isinstance(self, CompactConfig), "predicts": values.pop("prediction_type"), **values}

    @property
    def latent_channels(self) -> int:
        return 3 * PATCH_SIZE**2 if self.vae is None else self.vae["latent_channels"]

    @property
    def latent_size(self) -> int:
        return self.view_size // (PATCH_SIZE if self.vae is None else 2 ** (len(self.vae["block_out_channels"]) - 1))

    @property
    @abstractmethod
    def generator_condition_size(self) -> int:
        """The height of the generator's condition tensor."""


class CompactConfig(ModelConfig):
    """Networks that predict residuals on the draft's splats."""

    preset = "compact"
    needs_condition_maps = True
    max_batch_size = 12

    @property
    def generator_condition_size(self) -> int:
        return self.latent_size


class PaperConfig(ModelConfig):
    """Networks that generate new splats, as in the paper."""

    preset = "paper"
    needs_condition_maps = False
    max_batch_size = 3

    @property
    def generator_condition_size(self) -> int:
        return self.generator.size


_SD_SCHEDULER = {
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "clip_sample": False,
    "set_alpha_to_one": False,
}

PAPER = PaperConfig(
    view_size=512,
    unet={"cross_attention_dim": 768},  # diffusers' other defaults are SD 1.5's
    vae={
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
        "latent_channels": 4,
        "scaling_factor": 0.18215,
    },
    scheduler=_SD_SCHEDULER | {"steps_offset": 1},
    prediction_type="epsilon",
    context_tokens=77,
)

COMPACT = CompactConfig(
    view_size=128,
    unet={
        "block_out_channels": [24, 32, 64],
        "down_block_types": ["DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["UpBlock2D", "UpBlock2D", "UpBlock2D"],
        "layers_per_block": 1,
        "norm_num_groups": 8,
        "attention_head_dim": 4,  # diffusers reads this as the head count
        "cross_attention_dim": 16,
        "use_linear_projection": True,
        "conv_in_kernel": 1,
        "conv_out_kernel": 3,
        "time_embedding_dim": 64,
    },
    vae=None,
    scheduler=_SD_SCHEDULER | {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"},
    prediction_type="sample",
    context_tokens=1,
    generator=GeneratorConfig(
        size=128,
        down_widths=(32, 40, 64),
        up_widths=(64, 40, 32),
        attention_levels=1,
        blocks_per_level=1,
        heads=4,
        groups=8,
    ),
    sampling=SamplingConfig(steps=3, guidance=1.0, temperature=0.1, colour_limit=0.25, offset_gain=0.5),
)

PRESETS: dict[str, ModelConfig] = {"paper": PAPER, "compact": COMPACT}
