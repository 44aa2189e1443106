"""The squared error, in standard deviations. So ages and prices learn alike, and each output counts equally."""

import numpy as np
from torch import Tensor

from vit.data.dataset import Cells
from vit.data.examples import Batch, Examples
from vit.preprocessing import Preprocessing
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.targets import TargetsObjective
from vit.units import Units

# fp32 has 7 digits. A smaller spread, as a share of the mean, would be left with fewer than 2 of them.
LEAST_SPREAD = 1e-5


def find_units(targets: Cells) -> Units:
    means = []
    spreads = []
    for name, column in targets.items():
        known = column[~np.isnan(column)]
        if len(set(known)) < 2:
            raise ValueError(f"the training rows need two or more different values in the column {name}")
        mean = float(known.mean())
        spread = float(known.std())
        if spread < LEAST_SPREAD * abs(mean) or spread < 1e-30:
            raise ValueError(
                f"the column {name} varies by only {spread:.2g} around {mean:,.0f}, and a model computes "
                "with 7 digits: subtract a constant from it, or choose a smaller unit"
            )
        means.append(mean)
        spreads.append(spread)
    return Units(means, spreads)


class Regression(TargetsObjective):
    """For examples whose column "label" is (examples, outputs), in the user's units, with NaN for not known."""

    def __init__(
        self,
        train: Examples,
        units: Units,
        recipe: ClassificationRecipe,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        super().__init__(recipe, preprocessing)
        self.spreads = train["label"].new_tensor(units.spreads)

    def each_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs - targets) / self.spreads).square()

    def score(self, measured: Batch) -> dict[str, float]:
        scores = {"loss": self.known_losses(measured).mean().item()}
        if len(self.spreads) == 1:  # Errors in different units have no mean.
            scores["mae"] = (measured["outputs"] - measured["targets"]).abs().mean().item()
        return scores
