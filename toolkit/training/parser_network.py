"""The parser: MobileNetV3-Large's features under a light decoder that also sees the cues and the skeleton."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolkit.models.config import IMAGENET_MEAN, IMAGENET_STD
from toolkit.pipeline.preprocess.observation import Limb, Material
from toolkit.pipeline.preprocess.parser_inputs import CUE_CHANNELS, SKELETON_CHANNELS

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
# Blocks by their names in timm, grouped by the stride of their output: 4, 8, 16, 32. Each group's first one strides.
STAGES = (("1.0", "1.1"), ("2.0", "2.1", "2.2"), ("3.0", "3.1", "3.2", "3.3", "4.0", "4.1"), ("5.0", "5.1"))
FROZEN_STAGES = 2  # early features stay as real photos made them, which also halves the cost of a step


class FoldedConv(nn.Module):
    """A pretrained convolution with its batch norm folded in. The norm's gain stays apart to keep steps in scale."""

    gain: Tensor

    def __init__(self, weights: Mapping[str, Tensor], conv: str, norm: str, stride: int = 1) -> None:
        super().__init__()
        gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
        self.register_buffer("gain", gain[:, None, None, None])
        self.weight = nn.Parameter(weights[f"{conv}.weight"].clone())
        self.bias = nn.Parameter(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain)
        self.stride, self.padding = stride, self.weight.shape[-1] // 2
        self.groups = len(self.weight) if self.weight.shape[1] == 1 else 1

    def forward(self, x: Tensor) -> Tensor:
        # On a CPU, a strided depthwise convolution's gradient is ten times slower than a full one's.
        stride, skip = (1, self.stride) if x.requires_grad else (self.stride, 1)
        y = functional.conv2d(x, self.weight * self.gain, self.bias, stride, self.padding, 1, self.groups)
        return y if skip == 1 else functional.max_pool2d(y, 1, skip)

    def as_plain(self) -> nn.Conv2d:
        outputs, inputs, size, _ = self.weight.shape
        conv = nn.Conv2d(inputs * self.groups, outputs, size, self.stride, self.padding, groups=self.groups)
        conv.load_state_dict({"weight": self.weight * self.gain, "bias": self.bias})
        return conv


class InvertedResidual(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], name: str, stride: int, activation: nn.Module) -> None:
        super().__init__()
        self.expand = FoldedConv(weights, f"{name}.conv_pw", f"{name}.bn1")
        self.depthwise = FoldedConv(weights, f"{name}.conv_dw", f"{name}.bn2", stride)
        self.project = FoldedConv(weights, f"{name}.conv_pwl", f"{name}.bn3")
        self.activation = activation
        self.excite = None
        if f"{name}.se.conv_reduce.weight" in weights:
            reduce, expand = (_pretrained_pointwise(weights, f"{name}.se.conv_{end}") for end in ("reduce", "expand"))
            self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), reduce, nn.ReLU(), expand, nn.Hardsigmoid())
        self.has_skip = stride == 1 and self.expand.weight.shape[1] == self.project.weight.shape[0]

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.depthwise(self.activation(self.expand(x))))
        y = self.project(y * self.excite(y) if self.excite else y)
        return x + y if self.has_skip else y


class Encoder(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.stem = FoldedConv(weights, "conv_stem", "bn1", 2)
        self.depthwise = FoldedConv(weights, "blocks.0.0.conv_dw", "blocks.0.0.bn1")
        self.project = FoldedConv(weights, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
        self.requires_grad_(False)
        self.stages = nn.ModuleList()
        for index, names in enumerate(STAGES):
            activation = nn.ReLU() if index < 2 else nn.Hardswish()
            blocks = [InvertedResidual(weights, f"blocks.{name}", 1 + (name == names[0]), activation) for name in names]
            self.stages.append(nn.Sequential(*blocks).requires_grad_(index >= FROZEN_STAGES))
            for block in blocks:
                block.depthwise.requires_grad_(False)  # on a CPU their gradients cost as much as all the rest

    def forward(self, image: Tensor) -> list[Tensor]:
        """Features at strides 2 to 32, with 16, 24, 40, 112 and 160 channels."""
        mean, deviation = (image.new_tensor(values).view(1, 3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
        stem = functional.hardswish(self.stem((image - mean) / deviation))
        features = [stem + self.project(functional.relu(self.depthwise(stem)))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features


class ParserNetwork(nn.Module):
    """Takes batches of `network_inputs`. Gives logits: foreground at full size, material and limb at a quarter."""

    def __init__(self, backbone_weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.encoder = Encoder(backbone_weights)
        self.cues4 = _make_convolution(CUE_CHANNELS, 12, 3, stride=2)
        self.guide8 = _make_convolution(12 + SKELETON_CHANNELS, 32, 3, stride=2)
        self.guide16 = _make_convolution(32, 48, 3, stride=2)
        self.guide32 = _make_convolution(48, 32, 3, stride=2)
        self.decode32 = nn.Sequential(
            _make_convolution(160 + 32, 64, 1), _make_convolution(64, 64, 3), _make_convolution(64, 64, 3)
        )
        self.decode16 = nn.Sequential(
            _make_convolution(64 + 112 + 48, 96, 1), _make_convolution(96, 96, 3), _make_convolution(96, 64, 3)
        )
        self.decode8 = nn.Sequential(_make_convolution(64 + 40 + 32, 64, 1), _make_convolution(64, 48, 3))
        self.decode4 = nn.Sequential(
            _make_convolution(48 + 24 + 12 + SKELETON_CHANNELS, 32, 1), _make_convolution(32, 32, 3)
        )
        self.labels = nn.Conv2d(32, len(Material) + len(Limb) - 2, 1)
        self.narrow = nn.Conv2d(32, 16 - CUE_CHANNELS, 1)
        self.decode2 = _make_convolution(32, 16, 3)
        self.foreground = nn.Conv2d(16, 4, 1)

    def forward(self, image: Tensor, cues: Tensor, skeleton: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at2, at4, at8, at16, at32 = self.encoder(image)
        cues, skeleton = cues.to(at2.dtype), skeleton.to(at2.dtype)
        guide4 = torch.cat([self.cues4(cues), skeleton], 1)
        guide8 = self.guide8(guide4)
        guide16 = self.guide16(guide8)
        # The pretrained features run to about 10; these factors bring them level with the guides.
        x = self.decode32(torch.cat([at32 * 0.2, self.guide32(guide16)], 1))
        x = self.decode16(torch.cat([_upsample_twice(x), at16 * 0.2, guide16], 1))
        x = self.decode8(torch.cat([_upsample_twice(x), at8 * 0.2, guide8], 1))
        x = self.decode4(torch.cat([_upsample_twice(x), at4 * 0.2, guide4], 1))
        fine = self.decode2(torch.cat([_upsample_twice(self.narrow(x)), at2 * 0.2, cues], 1))
        labels, materials = self.labels(x), len(Material) - 1
        return functional.pixel_shuffle(self.foreground(fine), 2), labels[:, :materials], labels[:, materials:]


def _make_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _upsample_twice(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


def _pretrained_pointwise(weights: Mapping[str, Tensor], name: str) -> nn.Conv2d:
    outputs, inputs = weights[f"{name}.weight"].shape[:2]
    conv = nn.Conv2d(inputs, outputs, 1)
    conv.load_state_dict({"weight": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]})
    return conv
