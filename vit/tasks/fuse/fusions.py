"""Ways to join an image with a row, after Lima and Krohling (2022).

Each takes the image's tokens, (batch, 1 + regions, dim), and the encoded row m, (batch, width).
Each ends in the reducer R, and gives the classifier `out` numbers.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vit.model import ViTConfig
from vit.model.block import Block
from vit.model.positions import learned_tokens
from vit.variants.cross_attention import CrossBlock

REGIONS = (3, 3)  # into which the adapter pools a backbone's last map
REDUCED = 90  # how many numbers the reducer leaves
ROW_GAIN = 3  # by which Concat enlarges the row


def reducer(dim: int, thin: bool = True) -> nn.Module:
    """With `thin`, it first standardises its input and drops half: an image has more features than we have rows."""
    first = [nn.BatchNorm1d(dim, affine=False), nn.Dropout(0.5)] if thin else []
    return nn.Sequential(*first, nn.Linear(dim, REDUCED), nn.BatchNorm1d(REDUCED), nn.ReLU(), nn.Dropout(0.5))


def summary(tokens: Tensor) -> Tensor:
    """f: the backbone's own vector, and beside it the middle region's, where a photo's subject usually is."""
    return torch.cat([tokens[:, 0], tokens[:, tokens.shape[1] // 2]], dim=1)


def for_each_feature(values: Tensor, group: int, dim: int) -> Tensor:
    """One value for each group of neighbouring features, repeated for its members."""
    return values.repeat_interleave(group, dim=1)[:, :dim]


class Fusion(nn.Module):
    out = REDUCED  # how many numbers it gives the classifier


class ImageOnly(Fusion):
    """A baseline, and the start of the fusions that change the features before the reducer."""

    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.reducer = reducer(2 * dim)

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        return self.reducer(summary(tokens))


class RowOnly(Fusion):
    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.reducer = reducer(sum(widths), thin=False)

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        return self.reducer(row)


class Concat(ImageOnly):
    """[R(f); 3m]. The row comes in after the reducer, and enlarged, so that the image does not outvote it."""

    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__(dim, widths)
        self.out = REDUCED + sum(widths)

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        return torch.cat([self.reducer(summary(tokens)), ROW_GAIN * row], dim=1)


class MetaBlock(ImageOnly):
    """R(sigmoid(tanh(f·a(m)) + b(m))): the row scales and shifts the features, 32 at a time."""

    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__(dim, widths)
        groups = math.ceil(2 * dim / 32)
        self.scale = nn.Sequential(nn.Linear(sum(widths), groups), nn.BatchNorm1d(groups))
        self.shift = nn.Sequential(nn.Linear(sum(widths), groups), nn.BatchNorm1d(groups))

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        features = summary(tokens)
        scale = for_each_feature(self.scale(row), 32, features.shape[1])
        shift = for_each_feature(self.shift(row), 32, features.shape[1])
        return self.reducer(torch.sigmoid(torch.tanh(features * scale) + shift))


class MetaNet(ImageOnly):
    """R(f·gate(m)): the row turns the features up or down, 64 at a time."""

    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__(dim, widths)
        self.gate = nn.Sequential(
            nn.Linear(sum(widths), 64), nn.ReLU(), nn.Linear(64, math.ceil(2 * dim / 64)), nn.Sigmoid()
        )

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        features = summary(tokens)
        return self.reducer(features * for_each_feature(self.gate(row), 64, features.shape[1]))


STREAM = ViTConfig(dim=64, heads=8, mlp_ratio=2, dropout=0.1)


class Stream(nn.Module):
    """One side of mutual attention: a block over its own tokens, then one in which they ask the other side's."""

    def __init__(self) -> None:
        super().__init__()
        self.alone = Block(STREAM)
        self.across = CrossBlock(STREAM)
        self.summary = nn.Sequential(
            nn.LayerNorm(STREAM.dim), nn.Linear(STREAM.dim, 2 * REDUCED), nn.ReLU(), nn.Dropout(0.1)
        )

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        return self.summary(self.across(own, other).mean(dim=1))


class MutualAttention(Fusion):
    """The image's regions and the row's fields are tokens. Each side attends to itself, then to the other.

    The published code has one token a side, so every softmax is 1, and it multiplies the image's summary
    by a function of that same summary. Here the two sides' summaries are multiplied.
    """

    def __init__(self, dim: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.reducer = reducer(2 * REDUCED, thin=False)
        self.widths = list(widths)
        self.embed_regions = nn.Sequential(nn.LayerNorm(dim), nn.Dropout(0.5), nn.Linear(dim, STREAM.dim))
        self.places = learned_tokens(1 + REGIONS[0] * REGIONS[1], STREAM.dim)
        self.embed_values = nn.Parameter(nn.init.normal_(torch.empty(sum(widths), STREAM.dim), std=0.3))
        self.field_names = learned_tokens(len(widths), STREAM.dim)  # what positions are to patches
        self.image = Stream()
        self.table = Stream()

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        # A field's token is made from that field's own columns of the row, which are 1 in `belongs`.
        belongs = torch.block_diag(*(row.new_ones(1, width) for width in self.widths))  # (fields, width)
        fields = (belongs * row[:, None]) @ self.embed_values + self.field_names  # (batch, fields, 64)
        regions = self.image.alone(self.embed_regions(tokens) + self.places)
        fields = self.table.alone(fields)
        return self.reducer(self.image(regions, fields) * self.table(fields, regions))


FUSIONS: dict[str, type[Fusion]] = {
    "concat": Concat,
    "metablock": MetaBlock,
    "metanet": MetaNet,
    "mat": MutualAttention,
}
BASELINES: dict[str, type[Fusion]] = {"image": ImageOnly, "metadata": RowOnly, "blanks": RowOnly}


class Head(nn.Module):
    """Fusion, reducer and classifier: all that is trained when the backbone is frozen."""

    def __init__(self, method: str, dim: int, widths: Sequence[int], num_classes: int) -> None:
        super().__init__()
        self.fusion = (FUSIONS | BASELINES)[method](dim, widths)
        self.classifier = nn.Linear(self.fusion.out, num_classes)

    def forward(self, tokens: Tensor, row: Tensor) -> Tensor:
        return self.classifier(self.fusion(tokens, row))
