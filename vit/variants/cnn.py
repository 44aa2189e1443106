"""A small convolutional network, to hold the ViT against.

It is built knowing what a ViT must learn from data: that neighbouring pixels belong together,
and that an edge is an edge wherever it lies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from vit.checks import check_at_least, check_size
from vit.classifier import Classifier, Config, Grid, MapSize, linear_head
from vit.model.patches import to_tokens
from vit.recording import record


@dataclass(frozen=True)
class CNNConfig(Config):
    image_size: int | tuple[int, int] = 32
    channels: int = 3
    dim: int = 24  # the first stage's width; each later stage doubles it and halves the image
    depth: int = 3  # how many stages
    num_classes: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "image_size")
        check_at_least(1, self, "channels", "dim", "depth")
        check_at_least(0, self, "num_classes")


def convolution(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class CNN(Classifier):
    no_attention_maps = "it has no attention"

    def __init__(self, config: CNNConfig) -> None:
        super().__init__(config)
        widths = [size.dim for size in self.map_sizes]
        self.stem = convolution(config.channels, config.dim, stride=2)
        self.blocks = nn.ModuleList([convolution(config.dim, config.dim, stride=1)])
        for narrow, wide in pairwise(widths):
            self.blocks.append(convolution(narrow, wide, stride=2) + convolution(wide, wide, stride=1))
        self.head = linear_head(widths[-1], config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return [MapSize(self.config.dim * 2**stage, 2 * 2**stage) for stage in range(self.config.depth)]

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:  # (batch, 3, 32, 32)
        x = self.stem(images.contiguous(memory_format=torch.channels_last))  # (batch, 24, 16, 16)
        record(self, stem=x)
        for index, block in enumerate(self.blocks):
            x = block(x)  # … (batch, 96, 4, 4)
            record(self, **{f"stage{index}": x})
            yield to_tokens(x), (x.shape[2], x.shape[3])

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)


NAMED = {"cnn": CNNConfig()}
