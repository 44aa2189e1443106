"""A transformer block: attention, then an MLP, each adding its result to the tokens."""

import torch.nn.functional as F
from torch import Tensor, nn

from vit.model.attention import Attention
from vit.model.config import Grid, ViTConfig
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

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT, cls_only: bool = False) -> Tensor:
        """(batch, 50, 768) -> (batch, 50, 768). With `cls_only`, the patches are read but not updated."""
        branch = self.attn(
            record("norm1", self.norm1(x)), record.inside("attn"), keep=1 if cls_only else None
        )
        if cls_only:
            x, grid = x[:, :1], (0, 0)
        x = record("after_attn", x + self.drop(branch))
        branch = self.mlp(record("norm2", self.norm2(x)), grid, record.inside("mlp"))
        return record("after_mlp", x + self.drop(branch))

    def drop(self, branch: Tensor) -> Tensor:
        """In training, dropout zeroes single values, and drop-path the whole branch for some images."""
        if self.training and self.drop_path:
            branch = branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)
        return F.dropout(branch, self.dropout, self.training)
