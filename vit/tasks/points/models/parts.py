"""Layers that the models share. All keep the channels last, as a transformer does."""

from itertools import pairwise

from torch import Tensor, nn


class BatchNorm(nn.BatchNorm1d):
    """Over every point of every cloud: (..., dim), in and out."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


def layer(inputs: int, outputs: int, bias: bool = False) -> nn.Sequential:
    """Linear → BatchNorm → ReLU, on each point alone. BatchNorm cancels a bias, but some papers have one."""
    return nn.Sequential(nn.Linear(inputs, outputs, bias=bias), BatchNorm(outputs), nn.ReLU())


def layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer(inputs, outputs) for inputs, outputs in pairwise(widths)))


def maximum(x: Tensor) -> Tensor:
    """Each channel's largest value among some points, whatever their order: (..., points, dim) → (..., dim)."""
    return x.max(dim=-2).values


def mlp_head(
    widths: tuple[int, int, int], classes: int, dropout: float, first_bias: bool = True
) -> nn.Module:
    """Two hidden layers, and the logits. With no classes, the model's output is its features."""
    if not classes:
        return nn.Identity()
    features, first, second = widths
    return nn.Sequential(
        layer(features, first, bias=first_bias),
        nn.Dropout(dropout),
        layer(first, second, bias=True),
        nn.Dropout(dropout),
        nn.Linear(second, classes),
    )
