"""Groups as patches, as in Point-BERT (Yu et al., 2022) and Point-MAE (Pang et al., 2022).

A ViT needs only tokens, and to know where each one is. Here a token is a small group of neighbouring points,
and its position is the group's centre. The blocks are the textbook's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit import checks
from vit.explain.look import rollout
from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.block import Block, drop_paths
from vit.model.positions import learned_tokens, prepend
from vit.tasks.points.models.base import Groups, PointClassifier, PointConfig
from vit.tasks.points.models.parts import layer, maximum, mlp_head
from vit.tasks.points.sampling import centres_and_offsets, groups_of, take


@dataclass(frozen=True, kw_only=True)
class PointViTConfig(PointConfig):
    groups: int = 64
    neighbours: int = 32  # the points in a group
    width: int = 128  # of the first layer on a point
    dim: int = 384
    depth: int = 12
    heads: int = 6
    mlp_ratio: float = 4.0
    drop_path: float = 0.1

    @property
    def of_blocks(self) -> ViTConfig:
        return ViTConfig(dim=self.dim, depth=self.depth, heads=self.heads, mlp_ratio=self.mlp_ratio)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_at_least(1, self, "groups", "neighbours", "width")
        checks.check_fraction(self, "drop_path")
        self.check_enough_points(self.groups)
        _ = self.of_blocks  # Making it checks the other sizes.


class PointNet(nn.Module):
    """The same layers on each point, and then a maximum, in which their order is lost (Qi et al., 2017)."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.alone = nn.Sequential(layer(3, width, bias=True), nn.Linear(width, 2 * width))
        self.in_context = nn.Sequential(layer(4 * width, 4 * width, bias=True), nn.Linear(4 * width, dim))

    def forward(self, offsets: Tensor) -> Tensor:  # (batch, 64, 32, 3)
        x = self.alone(offsets)  # (batch, 64, 32, 256)
        whole_group = maximum(x)[:, :, None].expand_as(x)
        x = self.in_context(torch.cat([whole_group, x], dim=-1))  # (batch, 64, 32, 384)
        return maximum(x)  # (batch, 64, 384)


class PointViT(PointClassifier):
    config: PointViTConfig

    def __init__(self, config: PointViTConfig) -> None:
        super().__init__(config)
        dim, width = config.dim, config.width
        self.group_embed = PointNet(width, dim)
        self.pos_embed = nn.Sequential(nn.Linear(3, width), nn.GELU(), nn.Linear(width, dim))
        self.cls_token = learned_tokens(1, dim)
        self.cls_position = learned_tokens(1, dim)
        rates = drop_paths(config.drop_path, config.depth)
        self.blocks = nn.ModuleList(_block(config.of_blocks, rate) for rate in rates)
        self.norm = nn.LayerNorm(dim)
        self.head = mlp_head((2 * dim, 2 * width, 2 * width), config.num_classes, config.dropout)

    def group(self, points: Tensor) -> Groups:
        return [groups_of(points, self.config.groups, self.config.neighbours)]

    def read(self, points: Tensor, groups: Groups) -> Tensor:
        centres, offsets = centres_and_offsets(points, groups[0])  # (batch, 64, 3), (batch, 64, 32, 3)
        x = prepend(self.cls_token, self.group_embed(offsets))  # (batch, 65, 384)
        positions = prepend(self.cls_position, self.pos_embed(centres))  # (batch, 65, 384)
        for block in self.blocks:
            x = block(x + positions)  # A ViT adds the positions only once.
        x = self.norm(x)
        return torch.cat([x[:, 0], maximum(x[:, 1:])], dim=-1)  # (batch, 768)

    def attention_received(
        self, points: Tensor, groups: Groups, weights: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """How much of each group reaches the class token through all the blocks."""
        return take(points, groups[0][:, :, 0]), flow_between_tokens(weights)[:, 0, 1:]


def flow_between_tokens(weights: list[Tensor]) -> Tensor:
    """Each cloud's attention rollout, from every block's weights: (batch, tokens, tokens)."""
    by_cloud = torch.stack(weights, dim=1).mean(dim=2)  # (batch, blocks, tokens, tokens)
    return torch.stack([rollout(blocks) for blocks in by_cloud])


def _block(config: ViTConfig, drop_path: float) -> Block:
    qkv = nn.Linear(config.dim, 3 * config.dim, bias=False)
    return Block(config, drop_path, attn=Attention(config, qkv))


NAMED = {"point_vit": PointViTConfig()}
