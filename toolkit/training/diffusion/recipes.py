"""Training schedules."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from toolkit.options import LOCAL_PARTS

_FULL_BODY = ("full",)


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    steps: int
    networks: tuple[str, ...] = ("unet", "generator")
    parts: tuple[str, ...] = ("full", *LOCAL_PARTS)
    reposing_fraction: float = 0.0
    use_pose_maps: bool = True
    use_clean_views: bool = False  # the generator receives ground-truth views instead of the U-Net's
    # The fraction of steps from pure noise. If it is nonzero, only those steps train the generator: in the others the
    # noisy views leak the ground truth, which sampling never provides.
    pure_noise_fraction: float = 0.0
    use_crops: bool = False  # a vertical strip of two target views
    reference_count: int = 0  # extra views for the rendering loss; 0 disables that loss


@dataclass(frozen=True, kw_only=True)
class Recipe:
    stages: tuple[Stage, ...]
    batch_size: int  # examples per step, over all processes
    micro_batch_size: int  # the maximum in one forward pass
    learning_rate: float
    perceptual: str  # the default perceptual distance
    use_muon: bool = False
    warm_up_steps: int = 100
    decay_fraction: float = 0.0  # of the steps, at the end, over which the learning rate falls to zero
    ema_decay: float = 0.9999
    condition_dropout: float = 0.0  # the fraction of examples without their photo, for classifier-free guidance
    use_augmentation: bool = False  # mirroring and colour jitter
    mse_weight: float = 1.0
    perceptual_weight: float = 1.0
    surface_weight: float = 0.0

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    @property
    def reference_count(self) -> int:
        """The number of reference views that each example needs."""
        return max(stage.reference_count for stage in self.stages)

    def get_stage(self, step: int) -> Stage:
        ends = accumulate(stage.steps for stage in self.stages)
        return next(stage for stage, end in zip(self.stages, ends, strict=True) if step < end)

    def get_learning_rate(self, step: int) -> float:
        decay = (self.steps - step) / max(self.decay_fraction * self.steps, 1)
        return self.learning_rate * min((step + 1) / self.warm_up_steps, 1, decay)

    def scale_to_steps(self, steps: int) -> Self:
        """Return the recipe with every stage scaled by the same factor, to a total of `steps`."""
        ends = [round(end * steps / self.steps) for end in accumulate((s.steps for s in self.stages), initial=0)]
        stages = (replace(s, steps=end - start) for s, start, end in zip(self.stages, ends, ends[1:], strict=False))
        return replace(self, stages=tuple(stages))


PAPER = Recipe(
    stages=(
        Stage(
            name="adapt",
            steps=2_000,
            networks=("generator",),
            parts=_FULL_BODY,
            use_clean_views=True,
            reference_count=12,
        ),
        Stage(name="full body", steps=20_000, parts=_FULL_BODY, use_pose_maps=False, reference_count=12),
        Stage(name="local parts", steps=20_000, use_pose_maps=False, reference_count=12),
        Stage(name="local parts, U-Net only", steps=10_000, networks=("unet",), use_pose_maps=False),
        Stage(name="reposing", steps=10_000, reposing_fraction=0.5, reference_count=12),
    ),
    batch_size=128,
    micro_batch_size=1,
    learning_rate=5e-5,
    perceptual="lpips",
    condition_dropout=0.1,
    surface_weight=1.0,
)

_REPOSING = Stage(name="reposing", steps=900, reposing_fraction=0.55, pure_noise_fraction=0.85, use_crops=True)
COMPACT = Recipe(
    stages=(
        Stage(name="full body", steps=25, parts=_FULL_BODY, pure_noise_fraction=1.0, use_crops=True),
        Stage(name="local parts", steps=75, pure_noise_fraction=1.0, use_crops=True),
        _REPOSING,
        replace(_REPOSING, name="generator only", steps=3_000, networks=("generator",), pure_noise_fraction=1.0),
        replace(_REPOSING, name="both networks", steps=440),
        replace(_REPOSING, name="rendering", steps=60, use_crops=False, reference_count=1),
    ),
    batch_size=12,
    micro_batch_size=64,
    learning_rate=2e-3,
    perceptual="mobilenet",
    use_muon=True,
    warm_up_steps=50,
    decay_fraction=0.6,
    ema_decay=0.995,
    use_augmentation=True,
    mse_weight=2.0,
    perceptual_weight=0.3,
)

RECIPES = {"paper": PAPER, "compact": COMPACT}
