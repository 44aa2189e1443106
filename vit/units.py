"""A head that measures: it works with numbers near 1, and answers in the user's units."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Units:
    """For each output, the mean and the standard deviation of the training targets."""

    means: Sequence[float]
    spreads: Sequence[float]

    def __post_init__(self) -> None:
        numbers = [*self.means, *self.spreads]
        if len(self.means) != len(self.spreads) or not all(map(math.isfinite, numbers)):
            raise ValueError("units need a finite mean and a finite spread for each output")


class InUnits(nn.Module):
    """answer = mean + spread · head(features)

    Prices in millions would overflow fp16, and bf16 cannot tell the year 2020 from 2021. So this last step is
    in fp32, and the units are Python's numbers, which `half()` leaves alone and no optimizer decays.
    """

    def __init__(self, standard: nn.Module, units: Units) -> None:
        super().__init__()
        self.standard = standard  # Its answers are standard deviations from the mean.
        self.units = units

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.standard(features).float().unbind(dim=-1)
        columns = zip(outputs, self.units.means, self.units.spreads, strict=True)
        return torch.stack([mean + spread * output for output, mean, spread in columns], dim=-1)

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """A copy of a linear head with the units in its weights, for a library that has no such layer."""
        head = copy.deepcopy(self.standard).float()
        for layer in head.modules():
            if isinstance(layer, nn.Linear):
                spreads = layer.weight.new_tensor(self.units.spreads)
                layer.weight *= spreads[:, None]
                layer.bias.copy_(layer.bias * spreads + layer.bias.new_tensor(self.units.means))
        return head


def units_of(head: nn.Module) -> Units | None:
    return head.units if isinstance(head, InUnits) else None


def without_units(head: nn.Module) -> nn.Module:
    return head.standard if isinstance(head, InUnits) else head
