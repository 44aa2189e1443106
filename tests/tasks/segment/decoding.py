"""Shared by the tests of the decoders."""

import torch

from vit.classifier import MapSize
from vit.tasks.segment.models.decoders import DECODERS
from vit.variants import named_config, skeleton


def decoder_and_inputs(name, strides, shape, classes=3):
    """The decoder that reads its choice of a backbone's levels, and random maps and images for it."""
    sizes = [MapSize(8 + stride, stride) for stride in strides]
    sizes = [sizes[index] for index in DECODERS[name].choose_levels(sizes)]
    maps = [torch.randn(2, dim, -(-shape[0] // stride), -(-shape[1] // stride)) for dim, stride in sizes]
    return DECODERS[name](sizes, 8, classes, 3), maps, torch.randn(2, 3, *shape)


def size_of(name):
    return sum(parameter.numel() for parameter in skeleton(named_config(name)).parameters())
