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
from vit.classifier import Grid
from vit.model import ViT, ViTConfig
from vit.model.attention import Attention
from vit.model.block import Block, drop_paths
from vit.model.mlp import MLP
from vit.model.patches import to_image
from vit.model.positions import learned_tokens
from vit.variants.minis import minis
from vit.variants.parts import AttentionWithQKV


@dataclass(frozen=True)
class T2TConfig(ViTConfig):
    strides: tuple[int, ...] = (4, 2, 2)
    token_dim: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(self, len(self.strides) if isinstance(self.strides, tuple | list) else 3, "strides")
        if math.prod(self.strides) != self.patch_size or self.patch_overlap:
            raise ValueError(f"strides {self.strides} must multiply to patch_size, with no patch_overlap")


def window(stride: int) -> int:
    """The side of a window: 7 at stride 4, and 3 at stride 2."""
    return 2 * stride - 1


def gather(image: Tensor, stride: int) -> Tensor:
    """Overlapping windows as tokens."""
    return F.unfold(image, window(stride), padding=stride // 2, stride=stride).transpose(-2, -1)


class TokenBlock(nn.Module):
    """One head that narrows the tokens. The input is too wide for a residual connection, so V stands in."""

    def __init__(self, width: int, config: T2TConfig) -> None:
        super().__init__()
        narrow = replace(config, dim=config.token_dim, heads=1, mlp_ratio=1)
        self.norm1 = nn.LayerNorm(width, eps=config.norm_eps)
        self.attn = AttentionWithQKV(narrow, qkv=nn.Linear(width, 3 * narrow.dim, bias=False))
        self.attn.scale = width**-0.5  # The paper's code takes the input's width, and not the head's.
        self.norm2 = nn.LayerNorm(narrow.dim, eps=config.norm_eps)
        self.mlp = MLP(narrow)
        self.drop = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:  # (batch, 3136, 147)
        branch, qkv = self.attn(self.norm1(x))  # (batch, 3136, 64), (batch, 3136, 3, 1, 64)
        values = qkv[:, :, 2, 0]
        x = values + self.drop(branch)
        return x + self.drop(self.mlp(self.norm2(x)))


class TokensToToken(nn.Module):
    def __init__(self, config: T2TConfig) -> None:
        super().__init__()
        self.strides = config.strides
        self.layers = nn.ModuleList()
        channels = config.channels
        for stride in self.strides[:-1]:
            self.layers.append(TokenBlock(channels * window(stride) ** 2, config))
            channels = config.token_dim
        self.project = nn.Linear(channels * window(self.strides[-1]) ** 2, config.dim)

    def forward(self, images: Tensor) -> Tensor:  # (batch, 3, 224, 224)
        for layer, stride in zip(self.layers, self.strides):
            grid = images.shape[2] // stride, images.shape[3] // stride
            x = gather(images, stride)  # (batch, 3136, 147), then (batch, 784, 576)
            images = to_image(layer(x), grid)  # (batch, 64, 56, 56), then (batch, 64, 28, 28)
        x = gather(images, self.strides[-1])  # (batch, 196, 576)
        return self.project(x)


class T2T(ViT):
    def __init__(self, config: T2TConfig) -> None:
        blocks = []
        for rate in drop_paths(config.drop_path, config.depth):
            qkv = nn.Linear(config.dim, 3 * config.dim, bias=False)
            blocks.append(Block(config, rate, Attention(config, qkv)))
        super().__init__(config, TokensToToken(config), blocks)

    def add_learned_tokens(self) -> None:
        self.cls_token = learned_tokens(1, self.config.dim)

    def positions(self, grid: Grid) -> Tensor:
        """The language transformer's fixed waves, along the sequence: sin, cos, sin, cos, ever slower."""
        dim, device = self.config.dim, self.cls_token.device
        speeds = 10000 ** (-torch.arange(0, dim, 2, device=device) / dim)
        angles = torch.arange(1 + grid[0] * grid[1], device=device)[:, None] * speeds
        waves = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        return waves[None, :, :dim].to(self.cls_token)  # An odd dim has no room for the last cosine.


NAMED = minis("t2t_vit", T2TConfig, depth=3, strides=(2, 2), token_dim=32) | {
    "t2t_vit_t_14": T2TConfig(224, dim=384, depth=14, heads=6, mlp_ratio=3, norm_eps=1e-5)
}
