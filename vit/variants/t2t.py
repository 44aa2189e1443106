"""T2T-ViT (Yuan et al., 2021): tokens are built up in steps, instead of being cut out in one.

Each step gathers overlapping windows into fewer, wider tokens, and a small attention layer works on
them before the next. Edges and lines survive that a hard cut into 16×16 patches would break.
"""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_counts
from vit.model import ViT, ViTConfig
from vit.model.block import Block
from vit.model.config import NO_GRID, Grid
from vit.model.patches import PatchEmbedding, to_image
from vit.model.recorder import SILENT, Recorder
from vit.variants.stages import minis
from vit_kernels.layers import Linear


@dataclass(frozen=True)
class T2TConfig(ViTConfig):
    strides: tuple[int, ...] = (4, 2, 2)
    token_dim: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(self, len(self.strides) if isinstance(self.strides, tuple | list) else 3, "strides")
        if math.prod(self.strides) != self.patch_size or self.patch_overlap:
            raise ValueError(f"strides {self.strides} must multiply to patch_size, with no patch_overlap")


def gather(image: Tensor, stride: int) -> Tensor:
    """Overlapping windows as tokens: 7×7 at stride 4, 3×3 at stride 2."""
    return F.unfold(image, 2 * stride - 1, padding=stride // 2, stride=stride).mT


class TokenBlock(Block):
    """One head that narrows the tokens. The input is too wide for a residual connection, so V stands in."""

    def __init__(self, width: int, config: T2TConfig) -> None:
        super().__init__(replace(config, dim=config.token_dim, heads=1, mlp="gelu", mlp_ratio=1))
        self.norm1 = nn.LayerNorm(width, eps=config.norm_eps)
        self.attn.qkv, self.attn.scale = Linear(width, 3 * config.token_dim, bias=False), width**-0.5

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT, keep: int | None = None) -> Tensor:
        inside = record.inside("attn")
        qkv = self.attn.project(record("norm1", self.norm1(x)), inside)  # (batch, 3136, 3, 1, 64)
        branch = inside("proj", self.attn.proj(inside("mixed", self.attn.attend(qkv, grid, inside))))
        return self.feed_forward(record("after_attn", qkv[:, :, 2, 0] + self.drop(branch)), NO_GRID, record)


class TokensToToken(PatchEmbedding):
    def __init__(self, config: T2TConfig) -> None:
        super().__init__(config)
        del self.proj
        self.strides = config.strides
        depths = [config.channels] + [config.token_dim] * (len(self.strides) - 1)
        *widths, last = (depth * (2 * stride - 1) ** 2 for depth, stride in zip(depths, self.strides))
        self.layers = nn.ModuleList(TokenBlock(width, config) for width in widths)
        self.project = Linear(last, config.dim)

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:  # (batch, 3, 224, 224)
        for index, (layer, stride) in enumerate(zip(self.layers, self.strides)):
            grid = images.shape[2] // stride, images.shape[3] // stride
            x = record(
                f"t2t.{index}.windows", gather(images, stride)
            )  # (batch, 3136, 147), (batch, 784, 576)
            images = to_image(layer(x, grid, record.inside(f"t2t.{index}")), grid)  # (batch, 64, 56, 56), …
        x = record("patches", gather(images, self.strides[-1]))  # (batch, 196, 576)
        return record("patch_embed", self.project(x))


class T2T(ViT):
    def __init__(self, config: T2TConfig) -> None:
        super().__init__(config)
        self.patch_embed = TokensToToken(config)
        del self.pos_embed
        for block in self.blocks:
            block.get_submodule("attn.qkv").register_parameter("bias", None)

    def positions(self, grid: Grid) -> Tensor:
        """The language transformer's fixed waves, along the sequence: sin, cos, sin, cos, ever slower."""
        dim, device = self.config.dim, self.cls_token.device
        speeds = 10000 ** (-torch.arange(0, dim, 2, device=device) / dim)
        angles = torch.arange(1 + grid[0] * grid[1], device=device)[:, None] * speeds
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[None, :, :dim].to(self.cls_token)


NAMED = minis("t2t_vit", T2TConfig, depth=3, strides=(2, 2), token_dim=32) | {
    "t2t_vit_t_14": T2TConfig(224, dim=384, depth=14, heads=6, mlp_ratio=3, norm_eps=1e-5)
}
