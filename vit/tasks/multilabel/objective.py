"""Each label is a question of its own, with the answer yes or no."""

import torch.nn.functional as F
from torch import Tensor

from vit.data.examples import Batch, Examples
from vit.preprocessing import Preprocessing
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.targets import TargetsObjective


class MultiLabelClassification(TargetsObjective):
    """For examples whose column "label" is (examples, labels): 1 for yes, 0 for no and NaN for not known."""

    def __init__(
        self, train: Examples, recipe: ClassificationRecipe, preprocessing: Preprocessing | None = None
    ) -> None:
        super().__init__(recipe, preprocessing)
        self.weight_of_yes = None
        if recipe.class_weights:  # Then a label's few yeses count as much as its many noes.
            yeses = (train["label"] == 1).sum(dim=0).clamp(min=1)
            noes = (train["label"] == 0).sum(dim=0).clamp(min=1)
            self.weight_of_yes = noes / yeses

    def each_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            outputs, targets, reduction="none", pos_weight=self.weight_of_yes
        )

    def score(self, measured: Batch) -> dict[str, float]:
        from vit.tasks.multilabel.metrics import mean_average_precision  # scikit-learn is slow to import.

        loss = self.known_losses(measured).mean().item()
        precision = mean_average_precision(measured)
        return {"loss": loss} if precision is None else {"loss": loss, "map": precision}
