"""The diffusion stage from end to end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import ClassVar, cast

import numpy as np

from exporters.threads import run_concurrently
from toolkit.models.arrays import Array, get_namespace, to_numpy
from toolkit.models.config import CompactConfig, ModelConfig
from toolkit.options import AblationConfig
from toolkit.pipeline.diffusion.composition import PartSplats, SurfacePartSplats, compose_parts, find_floaters
from toolkit.pipeline.diffusion.gaussians import GaussianDecoder, ResidualDecoder, create_decoder
from toolkit.pipeline.diffusion.orbit import AZIMUTHS
from toolkit.pipeline.diffusion.residual_blending import PartResiduals, blend_residuals
from toolkit.pipeline.diffusion.residuals import apply_residuals
from toolkit.pipeline.diffusion.rigging import merge_generated_splats
from toolkit.pipeline.diffusion.sampler import COARSE, LOCAL, DenoisingTask, Sampler, TimestepRange, sample_noise
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.diffusion.views import Views, create_target_cameras
from toolkit.pipeline.texture import CoarseAvatar

Progress = Callable[[int, int], None]  # receives the number of completed steps, and the total


@dataclass(frozen=True)
class PartInputs:
    name: str
    views: Views
    decoder: GaussianDecoder


@dataclass(frozen=True)
class GeneratedPart:
    splats: PartSplats
    maps: Array  # [V, C, H, W]
    views: Views


def refine_avatar(
    source: Scene,
    target_frames: np.ndarray | None,
    sampler: Sampler,
    *,
    splat_count: int,
    seed: int = 0,
    method: AblationConfig = AblationConfig(),  # noqa: B008
    progress: Progress = lambda done, total: None,
) -> CoarseAvatar:
    """Return the draft, refined by joint diffusion.

    Args:
        source: The draft in the photo's pose, with the refiner's `working_splat_count`.
        target_frames: Joint-to-world transforms [52, 4, 4] of the pose to generate in, or None for the photo's.
        sampler: Runs the networks.
        splat_count: The number of splats to sample on the surface. Those that `paper` generates are added to them.
        seed: Seeds the initial noise.
        method: Ablation switches.
        progress: Called after each denoising step.
    """
    target = source if target_frames is None else replace(source, target_frames=target_frames)
    refiner = get_refiner_class(sampler.config)(source, target, sampler, method)
    parts = refiner.generate_parts(seed, progress)
    return refiner.merge_parts(parts, refiner.select_splats(parts), splat_count)


@dataclass(frozen=True)
class Refiner(ABC):
    """Generates, composes and merges the body's parts. The architectures differ in the last two steps."""

    working_splat_count: ClassVar[int]  # of the draft during this stage; the avatar's splats are sampled afterwards

    source: Scene
    target: Scene
    sampler: Sampler
    ablation: AblationConfig

    def generate_parts(self, seed: int = 0, progress: Progress = lambda done, total: None) -> list[GeneratedPart]:
        """Return the coarse avatar, followed by the local parts, which are edited from its renders as one batch."""
        rng = np.random.default_rng(seed)
        ranges = [COARSE, LOCAL] if self.ablation.parts else [COARSE]
        step_count = sum(len(each.list_timesteps(self.sampler.config)) for each in ranges)
        steps = count(1)

        def on_step() -> None:
            progress(next(steps), step_count)

        full_body = self._prepare_part("full")
        parts, *local_inputs = run_concurrently(
            partial(self._generate_batch, [full_body], COARSE, [None], rng, on_step),
            *(partial(self._prepare_part, name) for name in self.ablation.parts),
        )
        if local_inputs:
            images = [to_numpy(full_body.decoder.create_renderer(p.views)(parts[0].maps)) for p in local_inputs]
            parts += self._generate_batch(local_inputs, LOCAL, images, rng, on_step)
        return parts

    def select_splats(self, parts: Sequence[GeneratedPart]) -> list[np.ndarray]:
        """Return bool [N] for each part. The paper's direct composition ablation takes every local splat."""
        splats = [part.splats for part in parts]
        if self.ablation.visibility_aware:
            return self._compose_splats(splats)
        return [np.full(len(each.gaussians), each.part != "full" or len(splats) == 1) for each in splats]

    @abstractmethod
    def merge_parts(self, parts: Sequence[GeneratedPart], masks: list[np.ndarray], splat_count: int) -> CoarseAvatar:
        """Return the draft, updated with the splats that `masks` select."""

    def _compose_splats(self, parts: Sequence[PartSplats]) -> list[np.ndarray]:
        return compose_parts(parts)

    def _create_part_splats(self, inputs: PartInputs, gaussians: Array) -> PartSplats:
        size = self.sampler.config.view_size
        return PartSplats(
            inputs.name, gaussians, [self.target.orbit.create_camera(inputs.name, a, size) for a in AZIMUTHS]
        )

    def _prepare_part(self, name: str) -> PartInputs:
        target = self.target
        config = self.sampler.config
        cameras = create_target_cameras(target, name, config.view_size)
        views = Views.from_scenes(self.source, target, name, cameras, with_condition_maps=config.needs_condition_maps)
        return PartInputs(
            name, views, create_decoder(views, target.splats, target.splat_normals, self.sampler.to_array)
        )

    def _generate_batch(
        self,
        parts: Sequence[PartInputs],
        timestep_range: TimestepRange,
        images: Sequence[np.ndarray | None],
        rng: np.random.Generator,
        on_step: Callable[[], None],
    ) -> list[GeneratedPart]:
        tasks = [
            DenoisingTask(part.views, part.decoder, sample_noise(self.sampler.config, part.views, rng), part_images)
            for part, part_images in zip(parts, images, strict=True)
        ]
        if not self.ablation.joint_diffusion:
            timestep_range = replace(timestep_range, joint_until=0)
        maps = self.sampler.denoise_views(tasks, timestep_range, on_step)
        return [
            GeneratedPart(self._create_part_splats(part, part.decoder.decode(part_maps)), part_maps, part.views)
            for part, part_maps in zip(parts, maps, strict=True)
        ]


class CompactRefiner(Refiner):
    """Blends the parts' residuals, and applies them to the draft's surface and texture."""

    working_splat_count = 16_000  # about 11 mm apart; they only carry residuals from view to view

    def merge_parts(self, parts: Sequence[GeneratedPart], masks: list[np.ndarray], splat_count: int) -> CoarseAvatar:
        selections = [
            PartResiduals(part.views, to_numpy(part.maps[1:]), cast(SurfacePartSplats, part.splats).indices[mask])
            for part, mask in zip(parts, masks, strict=True)
        ]
        residuals = blend_residuals(self.target, selections)
        sampling = self.sampler.config.sampling
        residuals = replace(residuals, offsets=sampling.offset_gain * residuals.offsets)
        return apply_residuals(self.target, residuals, splat_count, sampling.colour_limit)

    def _create_part_splats(self, inputs: PartInputs, gaussians: Array) -> PartSplats:
        splats = super()._create_part_splats(inputs, gaussians)
        decoder = cast(ResidualDecoder, inputs.decoder)
        weights = np.zeros((len(AZIMUTHS), len(self.target.splats)), np.float32)
        weights[-len(decoder.weights) :, decoder.indices] = to_numpy(decoder.weights)  # the photo may be the first view
        return SurfacePartSplats(splats.part, gaussians, splats.cameras, decoder.indices, weights)


class PaperRefiner(Refiner):
    """Skins the generated splats, and adds them to the draft's."""

    working_splat_count = 80_000

    def merge_parts(self, parts: Sequence[GeneratedPart], masks: list[np.ndarray], splat_count: int) -> CoarseAvatar:
        gaussians = [part.splats.gaussians[np.flatnonzero(mask)] for part, mask in zip(parts, masks, strict=True)]
        return merge_generated_splats(self.target, get_namespace(gaussians[0]).concat(gaussians), splat_count)

    def _compose_splats(self, parts: Sequence[PartSplats]) -> list[np.ndarray]:
        """Floaters are removed first, or they would occlude the surface."""
        masks = [~find_floaters(part, parts[0]) for part in parts]
        cleaned = [replace(p, gaussians=p.gaussians[np.flatnonzero(m)]) for p, m in zip(parts, masks, strict=True)]
        for mask, selected in zip(masks, compose_parts(cleaned), strict=True):
            mask[mask.copy()] = selected
        return masks


def get_refiner_class(config: ModelConfig) -> type[Refiner]:
    return CompactRefiner if isinstance(config, CompactConfig) else PaperRefiner
