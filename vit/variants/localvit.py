"""LocalViT (Li et al., 2021): the MLP is replaced by a mobile network's block, which works on the grid.

This is the paper behind the textbook's depthwise MLP. It also has BatchNorm in place of LayerNorm,
h-swish in place of GELU, and squeeze-excite. The class token goes round all of it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice, checked_grid
from vit.classifier import Grid
from vit.model import ViT, ViTConfig
from vit.model.attention import Attention
from vit.model.block import branch_dropout, drop_paths
from vit.model.patches import split_prefix, to_image, to_tokens
from vit.recording import record
from vit.variants.minis import minis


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


class LocalBlock(nn.Module):
    def __init__(self, config: LocalViTConfig, drop_path: float) -> None:
        super().__init__()
        dim, wide = config.dim, config.hidden_dim
        self.norm1 = nn.LayerNorm(dim, eps=config.norm_eps)
        self.attn = Attention(config)
        self.drop = branch_dropout(drop_path, config.dropout)
        self.local = nn.Sequential(
            nn.Conv2d(dim, wide, 1, bias=False),
            nn.BatchNorm2d(wide),
            nn.Hardswish(),
            nn.Conv2d(wide, wide, 3, padding=1, groups=wide, bias=False),
            nn.BatchNorm2d(wide),
            nn.Hardswish(),
            SqueezeExcite(wide, config.squeeze),
            nn.Conv2d(wide, dim, 1, bias=False),
            nn.BatchNorm2d(dim),
        )

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        grid = checked_grid(self, grid, tokens=x.shape[1])
        x = x + self.drop(self.attn(self.norm1(x), mask))
        record(self, after_attn=x)
        return self.feed_forward(x, grid)

    def feed_forward(self, x: Tensor, grid: Grid) -> Tensor:
        prefix, patches = split_prefix(x, grid)
        branch = to_tokens(self.local(to_image(patches, grid)))
        record(self, local=branch)
        return torch.cat([prefix, patches + branch], dim=1)


class LocalViT(ViT):
    def __init__(self, config: LocalViTConfig) -> None:
        blocks = [LocalBlock(config, rate) for rate in drop_paths(config.drop_path, config.depth)]
        super().__init__(config, blocks=blocks)
        # The last feed-forward changes only patches, so it learns only if something reads them. Its final
        # BatchNorm starts with a factor of 0, so that until then it adds nothing to them.
        last = blocks[-1].local
        nn.init.zeros_(last[-1].get_parameter("weight"))
        if config.num_classes:  # The model's own head reads the class token alone.
            last.requires_grad_(False)


NAMED = minis("localvit", LocalViTConfig) | {
    "localvit_tiny": LocalViTConfig(224, dim=192, heads=4),
    "localvit_tiny_se4": LocalViTConfig(224, dim=192, heads=4, squeeze=192),
    "localvit_small": LocalViTConfig(224, dim=384, heads=8),
}
