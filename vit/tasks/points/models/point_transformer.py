"""Point Transformer (Zhao et al., 2021), as its reference code builds it.

It is laid out like a CNN. A point attends only to its nearest neighbours, and each stage has a quarter of the
points of the one before, with twice the channels.
"""

from dataclasses import dataclass
from itertools import batched

import torch
from einops import rearrange
from torch import Tensor, nn

from vit import checks
from vit.recording import record
from vit.tasks.points.models.base import Groups, PointClassifier, PointConfig
from vit.tasks.points.models.parts import BatchNorm, layer, maximum, mlp_head
from vit.tasks.points.sampling import centres_and_offsets, groups_of, nearest_neighbours, take

SHARING = 8  # This many channels share each weight.
THINNING = 4  # A stage keeps one in this many points.


@dataclass(frozen=True, kw_only=True)
class PointTransformerConfig(PointConfig):
    neighbours: tuple[int, ...] = (8, 16, 16, 16, 16)  # in each stage
    width: int = 32  # of the first stage

    @property
    def widths(self) -> list[int]:
        return [self.width * 2**stage for stage in range(len(self.neighbours))]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.neighbours, tuple) or not self.neighbours:
            raise ValueError(
                f"neighbours must be a list with a number for each stage, not {self.neighbours!r}"
            )
        checks.check_counts(self, len(self.neighbours), "neighbours")
        checks.check_at_least(SHARING, self, "width")
        if self.width % SHARING:
            raise ValueError(f"width must be a multiple of {SHARING}, not {self.width}")


class VectorAttention(nn.Module):
    """yᵢ = Σⱼ softmaxⱼ(γ(qᵢ − kⱼ + δ)) ⊙ (vⱼ + δ) over point i's neighbours j, where δ = θ(pⱼ − pᵢ).

    A dot product gives one score for each pair of points. The MLP γ gives a vector of scores, so different
    channels can gather from different neighbours. That is why the fused kernels do not apply.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        scores = dim // SHARING
        self.q = nn.Linear(dim, dim)
        self.k = nn.Linear(dim, dim)
        self.v = nn.Linear(dim, dim)
        self.theta = nn.Sequential(layer(3, 3, bias=True), nn.Linear(3, dim))
        self.gamma = nn.Sequential(
            BatchNorm(dim), nn.ReLU(), layer(dim, scores, bias=True), nn.Linear(scores, scores)
        )

    def forward(self, x: Tensor, points: Tensor, neighbours: Tensor) -> Tensor:  # (batch, n, dim)
        _, offsets = centres_and_offsets(points, neighbours)  # (batch, n, 16, 3)
        delta = self.theta(offsets)  # (batch, n, 16, dim)
        q = self.q(x)[:, :, None]  # (batch, n, 1, dim)
        k = take(self.k(x), neighbours)  # (batch, n, 16, dim)
        v = take(self.v(x), neighbours)  # (batch, n, 16, dim)

        weights = self.gamma(q - k + delta).softmax(dim=2)  # (batch, n, 16, dim / 8)
        record(self, weights=weights)

        values = rearrange(v + delta, "b n j (sharing w) -> b n j sharing w", sharing=SHARING)
        return (weights[:, :, :, None] * values).sum(dim=2).flatten(2)  # (batch, n, dim)


class VectorBlock(nn.Module):
    """Linear → attention → linear, added to its input, like a ResNet's bottleneck."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.before = layer(dim, dim)
        self.attn = VectorAttention(dim)
        self.after = nn.Sequential(BatchNorm(dim), nn.ReLU(), nn.Linear(dim, dim, bias=False), BatchNorm(dim))

    def forward(self, x: Tensor, points: Tensor, neighbours: Tensor) -> Tensor:
        mixed = self.attn(self.before(x), points, neighbours)
        return (x + self.after(mixed)).relu()


class TransitionDown(nn.Module):
    """Pooling without a grid: each centre takes the maximum over its group, and the other points are dropped."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.mlp = layer(3 + dim, 2 * dim)

    def forward(self, x: Tensor, points: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        centres, offsets = centres_and_offsets(points, groups)  # (batch, n / 4, 3), (batch, n / 4, 16, 3)
        members = torch.cat([offsets, take(x, groups)], dim=-1)  # (batch, n / 4, 16, 3 + dim)
        return maximum(self.mlp(members)), centres  # (batch, n / 4, 2 · dim)


class PointTransformer(PointClassifier):
    config: PointTransformerConfig

    def __init__(self, config: PointTransformerConfig) -> None:
        super().__init__(config)
        *earlier, last = config.widths
        self.point_embed = layer(3, config.width)
        self.blocks = nn.ModuleList(VectorBlock(width) for width in config.widths)
        self.down_stages = nn.ModuleList(TransitionDown(width) for width in earlier)
        self.head = mlp_head((last, last // 2, last // 4), config.num_classes, config.dropout)

    def group(self, points: Tensor) -> Groups:
        """Each point's neighbours. Then, for each later stage, the groups that lead to it and its own neighbours."""
        first, *later = self.config.neighbours
        groups = [nearest_neighbours(points, points, first)]
        for k in later:
            members = groups_of(points, max(1, points.shape[1] // THINNING), k)
            points = take(points, members[:, :, 0])
            groups += [members, nearest_neighbours(points, points, k)]
        return groups

    def read(self, points: Tensor, groups: Groups) -> Tensor:
        first, *later = self.blocks
        x = first(self.point_embed(points), points, groups[0])  # (batch, 1024, 32)
        for down, block, (members, neighbours) in zip(self.down_stages, later, batched(groups[1:], 2)):
            x, points = down(x, points, members)
            x = block(x, points, neighbours)  # (batch, 256, 64), and at last (batch, 4, 512)
        return x.mean(dim=1)  # (batch, 512)

    def attention_received(
        self, points: Tensor, groups: Groups, weights: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The last stage's points count equally. Each share is handed back through every stage to the cloud."""
        share = torch.ones_like(weights[-1][:, :, 0, 0]) / weights[-1].shape[1]
        for stage in reversed(range(len(weights))):
            share = _handed_back(share, groups[2 * stage], weights[stage].mean(dim=3), share.shape[1])
            if stage:  # A centre's share goes to the members of its group in equal parts.
                members = groups[2 * stage - 1]
                equal = torch.ones_like(members) / members.shape[2]
                share = _handed_back(share, members, equal, weights[stage - 1].shape[1])
        return points, share


def _handed_back(share: Tensor, neighbours: Tensor, weights: Tensor, count: int) -> Tensor:
    """Each point's share is divided among its neighbours, of whom there are `count` in all: (batch, count)."""
    parts = share[:, :, None] * weights  # (batch, n, 16)
    return share.new_zeros(len(share), count).scatter_add(1, neighbours.flatten(1), parts.flatten(1))


NAMED = {
    "point_transformer": PointTransformerConfig(),
    "point_transformer_mini": PointTransformerConfig(
        points=256, neighbours=(8, 8, 8, 8), width=16, dropout=0.1
    ),
}
