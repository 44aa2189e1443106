"""The default decoder: the tokens say what is there, and skips from the image say where its edges are."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vit.classifier import MapSize
from vit.tasks.segment.models.parts import Decoder, conv_bn_relu, resized


class SkipDecoder(Decoder):
    """A small U-Net, with the backbone's maps at the bottom of the U."""

    default_width = 32

    def __init__(self, sizes: Sequence[MapSize], width: int, classes: int, channels: int) -> None:
        super().__init__()
        self.to_half = conv_bn_relu(channels, width, kernel=4, stride=2)
        self.read_tokens = conv_bn_relu(sum(size.dim for size in sizes), width, kernel=1)
        self.join = conv_bn_relu(2 * width, width)
        self.classify = nn.Conv2d(width, classes, 1)

    def forward(self, maps: Sequence[Tensor], images: Tensor) -> Tensor:
        half = self.to_half(images)
        x = self.read_tokens(torch.cat([resized(each, maps[0].shape[2:]) for each in maps], dim=1))
        return self.classify(self.join(torch.cat([resized(x, half.shape[2:]), half], dim=1)))
