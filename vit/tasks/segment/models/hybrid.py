"""TransUNet's backbone: a ResNet shrinks the image 16 times, and each pixel of its map is a token of a ViT.

On the way the ResNet leaves maps at strides 2, 4 and 8. They hold the detail that a token has no room for.
Shapes in comments are those of R50-ViT-B/16 on 224×224 images.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from vit import checks
from vit.classifier import Grid, MapSize
from vit.model.patches import PatchEmbedding, patch_grid, to_tokens
from vit.tasks.segment.models.patch_vit import PatchViT, PatchViTConfig


@dataclass(frozen=True)
class HybridConfig(PatchViTConfig):
    image_size: int | tuple[int, int] = 224
    resnet_width: int = 64  # of its first convolution
    resnet_depths: tuple[int, ...] = (3, 4, 9)  # how many bottlenecks there are at strides 4, 8 and 16

    @property
    def resnet_sizes(self) -> list[MapSize]:
        width = self.resnet_width
        return [MapSize(width, 2), MapSize(4 * width, 4), MapSize(8 * width, 8), MapSize(16 * width, 16)]

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_at_least(2, self, "resnet_width")
        checks.check_counts(self, 3, "resnet_depths")
        if self.resnet_width % 2:
            raise ValueError(f"resnet_width must be even, not {self.resnet_width}")
        if self.patch_size != 16 or self.patch_overlap:
            raise ValueError("the ResNet's stride is 16, so it needs that patch_size, and no patch_overlap")


class StandardisedConv(nn.Conv2d):
    """Each filter is brought to mean 0 and variance 1 before it is used (Qiao et al., 2019).

    With GroupNorm after it, this trains as steadily as BatchNorm does, however small the batch is.
    """

    def forward(self, x: Tensor) -> Tensor:
        filters = F.layer_norm(self.weight, self.weight.shape[1:])
        return F.conv2d(x, filters, None, self.stride, self.padding)


def _conv_norm(inputs: int, outputs: int, kernel: int, groups: int, stride: int = 1) -> nn.Sequential:
    conv = StandardisedConv(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.GroupNorm(groups, outputs, eps=1e-6))


class Bottleneck(nn.Module):
    """A residual block whose 3×3 convolution works at a quarter of the width."""

    def __init__(self, inputs: int, outputs: int, groups: int, stride: int = 1) -> None:
        super().__init__()
        narrow = outputs // 4
        self.narrow = _conv_norm(inputs, narrow, 1, groups)
        self.mix = _conv_norm(narrow, narrow, 3, groups, stride)
        self.widen = _conv_norm(narrow, outputs, 1, groups)
        keeps_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else _conv_norm(inputs, outputs, 1, groups, stride)

    def forward(self, x: Tensor) -> Tensor:
        branch = F.relu(self.narrow(x))
        branch = F.relu(self.mix(branch))
        return F.relu(self.shortcut(x) + self.widen(branch))


def _resnet(config: HybridConfig) -> nn.ModuleList:
    """Four stages, each of which halves both sides."""
    groups = config.resnet_width // 2
    widths = [size.dim for size in config.resnet_sizes]
    stages = [nn.Sequential(_conv_norm(config.channels, widths[0], 7, groups, stride=2), nn.ReLU())]
    for index, depth in enumerate(config.resnet_depths):
        inputs, outputs = widths[index : index + 2]
        if index == 0:
            stage = nn.Sequential(nn.MaxPool2d(3, stride=2, padding=1), Bottleneck(inputs, outputs, groups))
        else:
            stage = nn.Sequential(Bottleneck(inputs, outputs, groups, stride=2))
        stage.extend(Bottleneck(outputs, outputs, groups) for _ in range(depth - 1))
        stages.append(stage)
    return nn.ModuleList(stages)


class Hybrid(PatchViT):
    config: HybridConfig

    def __init__(self, config: HybridConfig) -> None:
        to_dim = nn.Conv2d(config.resnet_sizes[-1].dim, config.dim, kernel_size=1)
        super().__init__(config, PatchEmbedding(config, to_dim))
        self.resnet = _resnet(config)

    @property
    def map_sizes(self) -> list[MapSize]:
        return [*self.config.resnet_sizes[:-1], MapSize(self.config.dim, 16)]

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        """Three maps of the ResNet's, and then the ViT's last."""
        grid = patch_grid(images, self.config)  # (14, 14)
        *finer, coarsest = self.resnet
        x = images
        for stage in finer:
            x = stage(x)  # (batch, 64, 112, 112), (batch, 256, 56, 56), (batch, 512, 28, 28)
            yield to_tokens(x), (x.shape[2], x.shape[3])
        x = self.embed(coarsest(x), grid)  # (batch, 196, 768)
        for block in self.blocks:
            x = block(x, grid=grid)
        yield self.norm(x), grid

    def encode(self, images: Tensor) -> Tensor:
        tokens, _ = self.last_level(images)
        return tokens
