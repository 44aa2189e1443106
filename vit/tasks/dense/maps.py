"""Choosing, resizing and mixing a backbone's feature maps."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from vit import checks
from vit.classifier import MapSize
from vit.model import ViTConfig
from vit.variants.catalogue import find_family


def settle_backbone(config: Any) -> None:
    """For the `__post_init__` of a config that has a `backbone`, its `family` and a `zoom`."""
    checks.check_number(config, "zoom")
    if not config.zoom:
        raise ValueError("zoom must be above 0")
    read_backbone(config)


def read_backbone(config: Any) -> None:
    """JSON gives a config's `backbone` back as a dictionary."""
    if isinstance(config.backbone, dict):
        config_type, _ = find_family(config.family)
        object.__setattr__(config, "backbone", config_type(**config.backbone))


def stage_ends(sizes: Sequence[MapSize]) -> tuple[int, ...]:
    """The last level at each stride. A plain ViT has only one."""
    return tuple({size.stride: index for index, size in enumerate(sizes)}.values())


def four_levels(sizes: Sequence[MapSize]) -> tuple[int, ...]:
    """The ends of a pyramid's last four stages, or of the quarters of a plain ViT. A short one repeats levels."""
    ends = stage_ends(sizes)
    if len(ends) >= 4:
        return ends[-4:]
    return tuple(max(0, round(len(sizes) * quarter / 4) - 1) for quarter in (1, 2, 3, 4))


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear interpolation to (rows, columns)."""
    if tuple(maps.shape[2:]) == tuple(size):
        return maps
    return F.interpolate(maps, tuple(size), mode="bilinear", align_corners=False)


def takes_any_size(config: Any) -> bool:
    """Our plain ViTs do, since they resize their positions."""
    return isinstance(config, ViTConfig)


def zoomed(images: Tensor, zoom: float, backbone: Any) -> Tensor:
    """The images as a backbone with this config sees them. A plain ViT gets whole patches, whatever their size."""
    if zoom == 1:
        return images
    patch = backbone.patch_size if takes_any_size(backbone) else 1
    return resized(images, [patch * max(1, round(side * zoom / patch)) for side in images.shape[2:]])


def projection(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    """A backbone's levels differ greatly in scale, so each channel is standardised first."""
    return nn.Sequential(
        nn.BatchNorm2d(inputs, affine=False),
        nn.Dropout2d(dropout),
        nn.Conv2d(inputs, outputs, 1, bias=False),
    )
