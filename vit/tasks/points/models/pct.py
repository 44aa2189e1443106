"""PCT, the Point Cloud Transformer (Guo et al., 2021).

Two rounds of grouping leave a few centres, each with the features of its surroundings. Then all attend to all.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit import checks
from vit.recording import record
from vit.tasks.points.models.base import Groups, PointClassifier, PointConfig
from vit.tasks.points.models.parts import BatchNorm, layer, layers, maximum, mlp_head
from vit.tasks.points.sampling import groups_of, take


@dataclass(frozen=True, kw_only=True)
class PCTConfig(PointConfig):
    centres: tuple[int, int] = (512, 256)  # after each round of grouping
    neighbours: int = 32
    width: int = 64  # of a single point's features. Each round doubles it.
    depth: int = 4  # how many attentions

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_counts(self, 2, "centres")
        checks.check_at_least(1, self, "neighbours", "width", "depth")
        self.check_enough_points(self.centres[0])
        if self.centres[1] > self.centres[0]:
            raise ValueError(f"centres cannot grow from one round to the next, as in {self.centres}")


class NeighbourEmbedding(nn.Module):
    """Each centre learns how its neighbours' features differ from its own."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.mlp = layers(2 * dim, 2 * dim, 2 * dim)

    def forward(self, x: Tensor, groups: Tensor) -> Tensor:  # (batch, 1024, 64), (batch, 512, 32)
        neighbours = take(x, groups)  # (batch, 512, 32, 64)
        centre = neighbours[:, :, :1].expand_as(neighbours)
        pairs = torch.cat([neighbours - centre, centre], dim=-1)  # (batch, 512, 32, 128)
        return maximum(self.mlp(pairs))  # (batch, 512, 128)


class OffsetAttention(nn.Module):
    """x + ReLU(BatchNorm(Linear(x − AᵀV))): what is passed on is how a point differs from what it gathers.

    A is normalised twice. First each point shares itself out among the others, and then each point takes the
    weighted mean of what it is offered. No fused kernel computes that, so the weights are written out.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.qk = nn.Linear(dim, dim // 4, bias=False)  # A point's query is its key too.
        self.v = nn.Linear(dim, dim)
        self.proj = layer(dim, dim, bias=True)

    def forward(self, x: Tensor) -> Tensor:  # (batch, 256, 256)
        qk = self.qk(x)  # (batch, 256, 64)
        scores = qk @ qk.mT  # (batch, 256, 256), from one head, and with no √d
        offered = scores.float().softmax(dim=2)  # In fp16, the 1e-9 below would be 0.
        weights = (offered / (1e-9 + offered.sum(dim=1, keepdim=True))).mT  # Aᵀ, whose rows add up to 1
        record(self, weights=weights)
        gathered = weights.to(x.dtype) @ self.v(x)  # (batch, 256, 256)
        return x + self.proj(x - gathered)


class PCT(PointClassifier):
    config: PCTConfig

    def __init__(self, config: PCTConfig) -> None:
        super().__init__(config)
        width = config.width
        dim = 4 * width
        self.point_embed = layers(3, width, width)
        self.stages = nn.ModuleList([NeighbourEmbedding(width), NeighbourEmbedding(2 * width)])
        self.centre_embed = layers(dim, dim, dim)
        self.blocks = nn.ModuleList(OffsetAttention(dim) for _ in range(config.depth))
        joined = (1 + config.depth) * dim
        self.fuse = nn.Sequential(
            nn.Linear(joined, 4 * dim, bias=False), BatchNorm(4 * dim), nn.LeakyReLU(0.2)
        )
        self.head = mlp_head((4 * dim, 2 * dim, dim), config.num_classes, config.dropout, first_bias=False)

    def group(self, points: Tensor) -> Groups:
        groups = []
        for count in self.config.centres:
            groups.append(groups_of(points, count, self.config.neighbours))
            points = take(points, groups[-1][:, :, 0])
        return groups

    def read(self, points: Tensor, groups: Groups) -> Tensor:
        x = self.point_embed(points)  # (batch, 1024, 64)
        for stage, members in zip(self.stages, groups):
            x = stage(x, members)  # (batch, 512, 128), and then (batch, 256, 256)
        outputs = [x]
        x = self.centre_embed(x)
        for block in self.blocks:
            x = block(x)
            outputs.append(x)
        return maximum(self.fuse(torch.cat(outputs, dim=-1)))  # (batch, 1024)

    def attention_received(
        self, points: Tensor, groups: Groups, weights: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each centre's weight in the others' means, averaged over them and over the attentions."""
        for members in groups:
            points = take(points, members[:, :, 0])
        return points, torch.stack(weights).mean(dim=(0, 2))


NAMED = {
    "pct": PCTConfig(),
    "pct_mini": PCTConfig(points=512, centres=(64, 32), neighbours=8, width=16, dropout=0.1),
}
