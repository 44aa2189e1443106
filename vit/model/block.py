"""A transformer block: attention, then an MLP, each adding its result to the tokens."""

import torch.nn.functional as F
from torch import Tensor, nn

from vit.model.attention import Attention
from vit.model.config import NO_GRID, Grid, ViTConfig
from vit.model.mlp import MLP, DepthwiseMLP
from vit.model.recorder import SILENT, Recorder


class Block(nn.Module):
    """Pre-norm: LayerNorm sits inside each branch, so the path from input to output is a plain sum."""

    def __init__(self, config: ViTConfig, drop_path: float = 0.0) -> None:
        super().__init__()
        self.dropout, self.drop_path = config.dropout, drop_path
        self.norm1 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.attn = Attention(config)
        self.norm2 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.mlp = DepthwiseMLP(config) if config.mlp == "depthwise" else MLP(config)

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT, keep: int | None = None) -> Tensor:
        """(batch, 50, 768) -> (batch, 50, 768), or only the first `keep` tokens, which still read the rest."""
        branch = self.attn(record("norm1", self.norm1(x)), grid, record.inside("attn"), keep)
        x = record("after_attn", x[:, :keep] + self.drop(branch))
        return self.feed_forward(x, NO_GRID if keep else grid, record)

    def feed_forward(self, x: Tensor, grid: Grid, record: Recorder) -> Tensor:
        branch = self.mlp(record("norm2", self.norm2(x)), grid, record.inside("mlp"))
        return record("after_mlp", x + self.drop(branch))

    def drop(self, branch: Tensor) -> Tensor:
        """In training, dropout zeroes single values, and drop-path the whole branch for some images."""
        if self.training and self.drop_path:
            branch = branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)
        return F.dropout(branch, self.dropout, self.training)


class Stack(nn.ModuleList):
    """Blocks, one after another."""

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT, keep: int | None = None) -> Tensor:
        for index, block in enumerate(self):
            x = block(x, grid, record.inside(str(index)), keep if index == len(self) - 1 else None)
        return x


def drop_paths(most: float, depth: int) -> list[float]:
    """Early blocks are dropped least, since all later ones build on them."""
    return [most * index / max(1, depth - 1) for index in range(depth)]
