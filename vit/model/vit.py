"""The whole Vision Transformer: patches → class token and positions → blocks → head."""

import torch
from einops import repeat
from torch import Tensor, nn

from vit.model.block import Block, Stack, drop_paths
from vit.model.classifier import Classifier, linear_head
from vit.model.config import Grid, ViTConfig
from vit.model.patches import PatchEmbedding
from vit.model.positions import resize_positions
from vit.model.recorder import SILENT, Recorder


class ViT(Classifier):
    config: ViTConfig

    def __init__(self, config: ViTConfig | None = None) -> None:
        config = config or ViTConfig()
        super().__init__(config)
        rows, columns = config.grid
        self.patch_embed = PatchEmbedding(config)
        self.cls_token = nn.Parameter(torch.empty(1, 1, config.dim))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + rows * columns, config.dim))
        self.drop = nn.Dropout(config.dropout)
        self.blocks = Stack(Block(config, rate) for rate in drop_paths(config.drop_path, config.depth))
        self.norm = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.head = linear_head(config.dim, config.num_classes)

        nn.init.normal_(self.cls_token, std=0.02)
        nn.init.normal_(self.pos_embed, std=0.02)

    def embed(self, images: Tensor, grid: Grid, record: Recorder) -> Tensor:  # (batch, 3, 112, 112)
        patches = self.patch_embed(images, record)  # (batch, 49, 768)
        # The class token belongs to no patch. It is where the blocks collect the answer.
        cls_token = repeat(self.cls_token, "1 n d -> b n d", b=images.shape[0])
        x = record("tokens", torch.cat([cls_token, patches], dim=1))  # (batch, 50, 768)
        return self.drop(record("positioned", x + self.positions(grid)))  # (batch, 50, 768)

    def positions(self, grid: Grid) -> Tensor:  # (1, 50, 768)
        return resize_positions(self.pos_embed, self.config.grid, grid, self.config.antialias_positions)

    def encode(self, images: Tensor, record: Recorder = SILENT, cls_only: bool = False) -> Tensor:
        """The tokens after the last block and the final norm: (batch, 50, 768), or the class token alone."""
        grid = self.patch_embed.grid(images)  # (7, 7)
        x = self.embed(images, grid, record)
        x = self.blocks(x, grid, record.inside("blocks"), keep=self.cls_token.shape[1] if cls_only else None)
        return record("norm", self.norm(x))

    def features(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        # Nothing reads the patches after the last block, so it skips them unless someone is watching.
        tokens = self.encode(images, record, cls_only=not record.active)
        return record("features", tokens[:, 0])  # the class token: (batch, 768)
