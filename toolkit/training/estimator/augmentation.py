"""Turns a batch of samples into photos, on the training device: framing, background, occluders, light and sensor."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.training.estimator.samples import Sample


@dataclass(frozen=True)
class TrainingPhoto:
    """An sRGB image in 0..1, and its targets with `Sample`'s meanings."""

    image: Tensor
    matte: Tensor
    surface: Tensor
    labels: Tensor
    is_photographic: Tensor


class Augmenter:
    """Random numbers come from torch's global generator for `device`."""

    def __init__(self, batch_size: int, device: torch.device) -> None:
        self._batch_size = batch_size
        self._device = device
        self._is_x = torch.tensor([True, False], device=device)

    def augment_samples(self, samples: Sample[Tensor]) -> list[TrainingPhoto]:
        """Return one photo for each of a batch of `samples`."""
        height, width = samples.matte.shape[2:]
        size = height, width
        mirrored = self._sample_flags(0.5)
        scale, shift = self._sample_framing(mirrored)
        planes = torch.cat([samples.foreground, samples.shadow, samples.matte], dim=1)
        planes = _resample_planes(planes, scale, shift, size, "bilinear", "border") / 255
        surface, labels = (
            _resample_planes(maps, scale, shift, (height // 2, width // 2), "nearest", "border")
            for maps in (samples.surface, samples.labels)
        )
        # Outside the source the border repeats; it is background, as the person never touches it.
        labels = labels.long()
        surface[:, :1] *= 1 - 2 * mirrored.float()

        size_xy = torch.where(self._is_x, width, height)
        head_xy = (2 * samples.joint_pixels[:, JOINT_INDEX["Head"]] / size_xy - 1 - shift) / scale
        head_xy = (head_xy + 1) / 2 * size_xy

        foreground, shadow, matte = planes.split((4, 1, 1), dim=1)
        log_gain = self._sample_illumination(size)
        foreground = torch.cat([foreground[:, :3] * log_gain.exp(), foreground[:, 3:]], dim=1)
        image, occluded = self._composite_photo(foreground, self._sample_backgrounds(samples) * shadow, head_xy)
        occluded = F.avg_pool2d(occluded, 2) > 0.5
        labels[:, :1].masked_fill_(occluded, 1 << Layer.OBJECT)
        labels[:, 1:].masked_fill_(occluded, 0)
        image, gamma = self._simulate_camera(image)
        surface[:, 3:6] = (surface[:, 3:6] + F.avg_pool2d(log_gain, 2)) * gamma

        return list(map(TrainingPhoto, image, matte, surface, labels, samples.is_photographic))

    def _sample_framing(self, mirrored: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scale [B, 2] and shift [B, 2] from the photo's normalised coordinates to the sample's."""
        upper_body = self._sample_flags(0.08)
        zoom = torch.where(self._sample_flags(0.85), self._sample_uniform(0.96, 1.12), self._sample_uniform(1.1, 1.5))
        zoom = torch.where(upper_body, self._sample_uniform(0.55, 0.9), zoom)
        shift_x = self._sample_uniform(-0.06, 0.06) * zoom
        shift_y = self._sample_uniform(-0.035, 0.035) * zoom + upper_body * (zoom - 1)
        scale_x = torch.where(mirrored, -zoom, zoom)
        return torch.cat([scale_x, zoom], dim=1).flatten(1), torch.cat([shift_x, shift_y], dim=1).flatten(1)

    def _sample_illumination(self, size: tuple[int, int]) -> Tensor:
        """Return a log gain [B, 1, H, W]: light that falls off across the person, and shadows cast from off frame."""
        falloff = self._sample_field((3, 2), size) * self._sample_uniform(0, 0.14) * self._sample_flags(0.6)
        pattern = (self._sample_field((7, 4), size) - 0.5) * self._sample_uniform(3, 25)
        return falloff - pattern.sigmoid() * self._sample_uniform(0.15, 0.55) * self._sample_flags(0.07)

    def _sample_backgrounds(self, samples: Sample[Tensor]) -> Tensor:
        backgrounds = torch.where(self._sample_flags(0.25), samples.background, samples.background.roll(1, 0))
        return torch.where(self._sample_flags(0.1), 1.0, backgrounds / 255)

    def _composite_photo(self, foreground: Tensor, background: Tensor, head_xy: Tensor) -> tuple[Tensor, Tensor]:
        """Return the photo, with bystanders and objects, and the coverage [B, 1, H, W] of what is in front."""
        height, width = background.shape[2:]
        is_child = self._sample_flags(0.3)
        zoom = torch.where(is_child, self._sample_uniform(1.5, 2.2), self._sample_uniform(0.9, 1.2))
        offset_px = torch.where(is_child, self._sample_uniform(0, 90), self._sample_uniform(65, 210))
        shift_x = offset_px * (2 / width) * zoom * (1 - 2 * self._sample_flags(0.5).float())
        shift = torch.cat([shift_x, (1 - zoom) * self._sample_uniform(0.8, 1)], dim=1).flatten(1)
        scale = zoom.flatten(1).expand(-1, 2)
        bystander = _resample_planes(foreground.roll(2, 0), scale, shift, (height, width), "bilinear", "zeros")
        behind = bystander * self._sample_flags(0.11)
        in_front = bystander * self._sample_flags(0.05)

        # A box over the face, or anywhere.
        on_face = self._sample_flags(0.5)
        face = head_xy[..., None, None] + self._sample_uniform(-16, 8, 2)
        anywhere = self._sample_uniform(0.25, 0.9, 2) * height - (height - width) / 2 * self._is_x[:, None, None]
        half_extent = torch.where(on_face, self._sample_uniform(7, 20, 2), self._sample_uniform(8, 45, 2))
        x, y = torch.meshgrid(*(torch.arange(n, device=self._device) for n in (width, height)), indexing="xy")
        offsets = (torch.stack([x, y]) - torch.where(on_face, face, anywhere)).abs()
        alpha = (half_extent - offsets).amin(dim=1, keepdim=True).clamp(0, 1) * self._sample_flags(0.06)
        colour = torch.lerp(
            background.roll(3, 0).flip(2), self._sample_uniform(0, 1, 3) ** 2, self._sample_uniform(0, 1)
        )
        in_front = _composite_over(torch.cat([colour * alpha, alpha], dim=1), in_front)

        people = _composite_over(in_front, _composite_over(foreground, behind))
        return people[:, :3] + (1 - people[:, 3:]) * background, in_front[:, 3:]

    def _simulate_camera(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Apply a tone curve, a colour cast, blur or sharpening, and noise. Also returns the curve's exponent."""
        gamma = self._sample_uniform(-0.25, 0.3).exp()
        grey = image.mean(dim=1, keepdim=True)
        saturation = self._sample_uniform(0.65, 1.3) * ~self._sample_flags(0.03)
        image = (grey + saturation * (image - grey)).clamp(1e-4) ** gamma
        image = image * self._sample_uniform(0.85, 1.2) * self._sample_uniform(0.94, 1.06, 3)
        image = torch.lerp(image, torch.ones_like(image), self._sample_uniform(-0.04, 0.06))
        blurred = F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
        image = torch.lerp(image, blurred, self._sample_uniform(-0.9, 0.9) * self._sample_flags(0.6))
        return (image + torch.randn_like(image) * 0.03 * self._sample_uniform(0, 1) ** 3).clamp(0, 1), gamma

    def _sample_field(self, cell_counts: tuple[int, int], size: tuple[int, int]) -> Tensor:
        return F.interpolate(torch.randn(self._batch_size, 1, *cell_counts, device=self._device), size, mode="bicubic")

    def _sample_uniform(self, low: float, high: float, channel_count: int = 1) -> Tensor:
        """Return [B, channel_count, 1, 1]."""
        return low + (high - low) * torch.rand(self._batch_size, channel_count, 1, 1, device=self._device)

    def _sample_flags(self, probability: float) -> Tensor:
        return self._sample_uniform(0, 1) < probability


def _resample_planes(
    planes: Tensor, scale: Tensor, shift: Tensor, size: tuple[int, int], mode: str, padding: str
) -> Tensor:
    rows, columns = ((torch.arange(count, device=planes.device) + 0.5) * (2 / count) - 1 for count in size)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)
    return F.grid_sample(planes.float(), grid * scale[:, None, None] + shift[:, None, None], mode, padding, False)


def _composite_over(upper: Tensor, lower: Tensor) -> Tensor:
    """Both are premultiplied RGBA."""
    return upper + (1 - upper[:, 3:]) * lower
