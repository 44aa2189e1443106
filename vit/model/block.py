"""A transformer block: attention, then an MLP, each adding its result to the tokens."""

import torch.nn.functional as F
from torch import Tensor, nn

from vit.classifier import Grid
from vit.model.attention import Attention
from vit.model.config import ViTConfig
from vit.model.mlp import MLPS


class Block(nn.Module):
    """Pre-norm: LayerNorm sits inside each branch, so the path from input to output is a plain sum."""

    def __init__(
        self,
        config: ViTConfig,
        drop_path: float = 0.0,
        attn: nn.Module | None = None,
        mlp: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.attn = attn or Attention(config)
        self.norm2 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.mlp = mlp or MLPS[config.mlp](config)
        self.drop = branch_dropout(drop_path, config.dropout)

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        """`grid` is for the depthwise MLP, and `mask` hides tokens from attention. A plain ViT needs neither."""
        x = x + self.drop(self.attn(self.norm1(x), mask))  # (batch, 50, 768)
        x = x + self.drop(self.mlp(self.norm2(x), grid))  # (batch, 50, 768)
        return x


def branch_dropout(drop_path: float, dropout: float) -> nn.Sequential:
    """Two guards against overfitting, which act only in training. Both rates are 0 by default."""
    return nn.Sequential(StochasticDepth(drop_path), nn.Dropout(dropout))


class StochasticDepth(nn.Module):
    """Also called drop-path. In training, each image skips the whole branch with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return branch
        # Each image gets a factor of 0 or of 1 / (1 - p), so that the mean stays the same.
        return branch * F.dropout(branch.new_ones(branch.shape[0], 1, 1), self.p)


def drop_paths(most: float, depth: int) -> list[float]:
    """Each block's rate of stochastic depth. Early blocks are dropped least, since later ones build on them."""
    return [most * index / max(1, depth - 1) for index in range(depth)]
