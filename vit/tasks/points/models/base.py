"""What every classifier of point clouds has."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vit import checks
from vit.classifier import Classifier, Config
from vit.explain.steps import trace
from vit.tasks.points.sampling import canonical_order, nearest_neighbours, take

Groups = Sequence[Tensor]  # Each is (batch, centres, neighbours), and holds indices of points.


@dataclass(frozen=True, kw_only=True)
class PointConfig(Config):
    points: int = 1024  # how many are taken from each cloud
    num_classes: int = 40
    dropout: float = 0.5  # in the head

    # These two are no settings. Every `Config` has them, and here they describe one point.
    image_size = 1
    channels = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_at_least(1, self, "points")
        checks.check_at_least(0, self, "num_classes")
        checks.check_fraction(self, "dropout")

    def check_enough_points(self, centres: int) -> None:
        if centres > self.points:
            raise ValueError(f"{centres} centres cannot be chosen from {self.points} points")


class PointClassifier(Classifier):
    """points → `group` → `read` → `head` → logits. The order of the points never changes the answer."""

    task = "points"
    config: PointConfig
    no_attention_maps = "a point cloud has no grid of patches"

    def forward(self, points: Tensor, *groups: Tensor) -> Tensor:  # (batch, 1024, 3)
        """Grouping needs no weights. So training does it once, by `arranged`, and passes the groups in."""
        return self.head(self.features(points, *groups))  # (batch, classes)

    def features(self, points: Tensor, *groups: Tensor) -> Tensor:
        """One vector for each cloud: (batch, dim)."""
        if groups:
            return self.read(points, groups)
        return self.read(*self.arranged(points))

    def input_shape(self, size: tuple[int, int] | None = None) -> tuple[str, tuple[int, ...]]:
        return "points", (self.config.points, 3)

    def arranged(self, points: Tensor) -> tuple[Tensor, Groups]:
        """The points in an order that does not depend on how they came, and their groups."""
        if points.ndim != 3 or points.shape[1:] != (self.config.points, 3):
            raise ValueError(f"points must be (batch, {self.config.points}, 3), not {tuple(points.shape)}")
        points = take(points, canonical_order(points))
        return points, self.group(points)

    def group(self, points: Tensor) -> Groups:
        """Every search for centres and neighbours that the model needs."""
        raise NotImplementedError

    def read(self, points: Tensor, groups: Groups) -> Tensor:
        """The features of clouds that have been grouped."""
        raise NotImplementedError

    @torch.no_grad()
    def point_attention(self, points: Tensor) -> Tensor:
        """How much attention goes to each point, in the order in which they are given: (batch, n).

        Attention is paid to centres, so each point gets the weight of the centre that is nearest to it.
        """
        arranged, groups = self.arranged(points)
        steps = trace(self, arranged, *groups)
        weights = [step.float() for name, step in steps.items() if name.endswith(".weights")]
        centres, received = self.attention_received(arranged, groups, weights)
        return take(received[:, :, None], nearest_neighbours(points, centres, 1)).flatten(1)

    def attention_received(
        self, points: Tensor, groups: Groups, weights: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """From each attention's weights: some centres, (batch, m, 3), and the share of each, (batch, m)."""
        raise NotImplementedError
