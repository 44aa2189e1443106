"""LocalViT (Li et al., 2021): the MLP is replaced by a mobile network's block, which works on the grid.

This is the paper behind the textbook's depthwise MLP. It also has BatchNorm in place of LayerNorm,
h-swish in place of GELU, and squeeze-excite. The class token goes round all of it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice
from vit.model import ViT, ViTConfig
from vit.model.block import Block, Stack, drop_paths
from vit.model.config import NO_GRID, Grid
from vit.model.patches import to_image, to_tokens
from vit.model.positions import split_prefix
from vit.model.recorder import Recorder
from vit.variants.stages import minis


@dataclass(frozen=True)
class LocalViTConfig(ViTConfig):
    squeeze: int = 4  # the width to which squeeze-excite narrows

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(1, self, "squeeze")
        check_choice(self, mlp=["gelu"], activation=["gelu"])  # It has no MLP for these to change.


class SqueezeExcite(nn.Module):
    """Look at the whole image, then turn each channel up or down."""

    def __init__(self, width: int, squeeze: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(width, squeeze), nn.ReLU(), nn.Linear(squeeze, width), nn.Hardsigmoid()
        )

    def forward(self, image: Tensor) -> Tensor:
        return image * self.gate(image.mean(dim=(2, 3)))[..., None, None]


class LocalBlock(Block):
    def __init__(self, config: LocalViTConfig, drop_path: float) -> None:
        super().__init__(config, drop_path)
        del self.norm2, self.mlp
        dim, wide = config.dim, config.hidden_dim
        self.local = nn.Sequential(
            nn.Conv2d(dim, wide, 1, bias=False), nn.BatchNorm2d(wide), nn.Hardswish(),
            nn.Conv2d(wide, wide, 3, padding=1, groups=wide, bias=False), nn.BatchNorm2d(wide), nn.Hardswish(),
            SqueezeExcite(wide, config.squeeze),
            nn.Conv2d(wide, dim, 1, bias=False), nn.BatchNorm2d(dim),
        )  # fmt: skip

    def feed_forward(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:
        if grid == NO_GRID:
            return x
        prefix, patches = split_prefix(x, grid)
        branch = record("local", to_tokens(self.local(to_image(patches.contiguous(), grid))))
        return record("after_mlp", torch.cat([prefix, patches + branch], dim=1))


class LocalViT(ViT):
    def __init__(self, config: LocalViTConfig) -> None:
        super().__init__(config)
        self.blocks = Stack(LocalBlock(config, rate) for rate in drop_paths(config.drop_path, config.depth))
        # The last one changes only patches, which the head does not read, so it has nothing to learn from.
        self.blocks[-1].get_submodule("local").requires_grad_(False)


NAMED = minis("localvit", LocalViTConfig) | {
    "localvit_tiny": LocalViTConfig(224, dim=192, heads=4),
    "localvit_tiny_se4": LocalViTConfig(224, dim=192, heads=4, squeeze=192),
    "localvit_small": LocalViTConfig(224, dim=384, heads=8),
}
