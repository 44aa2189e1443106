"""Groups as patches, for a CPU and a small data set. It is the default.

Nearly all the work of a small groups.py model is its PointNet, which runs on every point of every group.
Here no learned layer runs on each point: plain statistics describe each group, and the layers read those.
Training sees a random quarter of the groups. That is quicker again, and no cloud ever looks the same twice.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit import checks
from vit.model.block import Block, drop_paths
from vit.tasks.points.models.base import Groups, PointClassifier
from vit.tasks.points.models.groups import PointViTConfig, flow_between_tokens
from vit.tasks.points.models.parts import BatchNorm, layer
from vit.tasks.points.sampling import centres_and_offsets, groups_of, take

OCTAVES = 4  # of the waves that describe a position
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
LEAST_RADIUS = 1e-3  # A group may be one point, repeated.


@dataclass(frozen=True, kw_only=True)
class LightPointViTConfig(PointViTConfig):
    points: int = 512
    groups: int = 128
    width: int = 32  # how many directions a group is measured in
    dim: int = 64
    depth: int = 2
    heads: int = 2
    mlp_ratio: float = 2.0
    dropout: float = 0.1
    group_dropout: float = 0.75  # the share of a cloud's groups that a training step leaves out

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_fraction(self, "group_dropout")


def fourier_features(centres: Tensor) -> Tensor:
    """Each coordinate with its sines and cosines, in which near places differ much: (..., 3) → (..., 27)."""
    angles = torch.cat([centres * (2**octave * math.pi / 2) for octave in range(OCTAVES)], dim=-1)
    return torch.cat([centres, angles.sin(), angles.cos()], dim=-1)


def shape_statistics(offsets: Tensor) -> Tensor:
    """A group's mean, covariance and bounding box: (..., points, 3) → (..., 18).

    The covariance tells a line from a plane from a blob, and says which way it faces. A centre that lies
    far from its group's mean is on an edge or a corner.
    """
    axes = offsets.mT.contiguous()  # (..., 3, points)
    mean = axes.mean(dim=-1)
    deviations = axes - mean[..., None]
    covariance = deviations @ deviations.mT / offsets.shape[-2]
    return torch.cat([mean, covariance.flatten(-2), axes.amin(dim=-1), axes.amax(dim=-1)], dim=-1)


def even_directions(count: int) -> Tensor:
    """Unit vectors on a spiral that covers the sphere evenly, like a sunflower's seeds: (3, count)."""
    directions = []
    for step in range(count):
        height = 1 - (2 * step + 1) / count
        ring = math.sqrt(1 - height**2)
        angle = GOLDEN_ANGLE * step
        directions.append([ring * math.cos(angle), ring * math.sin(angle), height])
    return torch.tensor(list(zip(*directions)))


class GroupEmbedding(nn.Module):
    """A token from where a group is, how large it is, and its shape at a standard size."""

    directions: Tensor

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        # Learned directions are no more accurate, and their gradient would pass through every point.
        self.register_buffer("directions", even_directions(width))
        described = (3 + 6 * OCTAVES) + 1 + 18 + width
        self.norm = BatchNorm(described)  # It brings such different numbers to one scale.
        self.stages = nn.Sequential(layer(described, 2 * dim), nn.Linear(2 * dim, dim))

    def forward(self, centres: Tensor, offsets: Tensor) -> Tensor:  # (batch, 128, 3), (batch, 128, 32, 3)
        squared_radius = offsets.square().sum(dim=(2, 3)) / offsets.shape[2]
        radius = squared_radius.sqrt().clamp(min=LEAST_RADIUS)[:, :, None]  # (batch, 128, 1)
        offsets = offsets / radius[..., None]
        reach = (offsets @ self.directions).amax(dim=2)  # how far the group extends in each direction
        described = torch.cat(
            [fourier_features(centres), radius.log(), shape_statistics(offsets), reach], dim=-1
        )
        return self.stages(self.norm(described))  # (batch, 128, 64)


class LightPointViT(PointClassifier):
    config: LightPointViTConfig

    def __init__(self, config: LightPointViTConfig) -> None:
        super().__init__(config)
        dim = config.dim
        self.group_embed = GroupEmbedding(config.width, dim)
        rates = drop_paths(config.drop_path, config.depth)
        self.blocks = nn.ModuleList(Block(config.of_blocks, rate) for rate in rates)
        self.norm = nn.LayerNorm(dim)
        self.head = nn.Identity()
        if config.num_classes:
            to_logits = nn.Linear(2 * dim, config.num_classes)
            self.head = nn.Sequential(BatchNorm(2 * dim), nn.Dropout(config.dropout), to_logits)

    def group(self, points: Tensor) -> Groups:
        return [groups_of(points, self.config.groups, self.config.neighbours)]

    def read(self, points: Tensor, groups: Groups) -> Tensor:
        members = self.drop_groups(groups[0])  # (batch, 128, 32), or in training (batch, 32, 32)
        x = self.group_embed(*centres_and_offsets(points, members))  # (batch, 128, 64)
        for block in self.blocks:
            x = block(x)
        x = self.norm(x)
        # Unlike a maximum, these two means are about the same over a quarter of the groups as over all.
        root_mean_square = x.norm(dim=1) / math.sqrt(x.shape[1])
        return torch.cat([x.mean(dim=1), root_mean_square], dim=-1)  # (batch, 128)

    def drop_groups(self, members: Tensor) -> Tensor:
        if not self.training or self.config.group_dropout == 0:
            return members
        batch, count, _ = members.shape
        kept = math.ceil(count * (1 - self.config.group_dropout))
        shuffled = torch.rand(batch, count, device=members.device).argsort(dim=1)
        return take(members, shuffled[:, :kept])

    def attention_received(
        self, points: Tensor, groups: Groups, weights: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """How much of each group reaches the mean of all tokens."""
        return take(points, groups[0][:, :, 0]), flow_between_tokens(weights).mean(dim=1)


NAMED = {"point_vit_mini": LightPointViTConfig()}
