"""Cross-entropy on augmented images."""

import torch.nn.functional as F
from torch import Tensor

from vit.data.augment import DICE, augment
from vit.data.examples import Batch, Examples
from vit.preprocessing import Preprocessing
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.training.objective import Forward, Objective


class Classification(Objective):
    """For examples whose column "label" holds each one's class, as a number.

    The other columns, in their order, are the model's arguments. "pixels" is augmented, and then
    normalised by `preprocessing`. Any other column is passed as it is.
    """

    dice = DICE
    together = 2  # Mixup and CutMix mix each image with its neighbour.

    def __init__(
        self,
        train: Examples,
        classes: int,
        recipe: ClassificationRecipe,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        self.classes = classes
        self.recipe = recipe
        self.preprocessing = preprocessing
        # A head on frozen features reaches its accuracy long before its probabilities are any good.
        # A lucky early epoch would win by accuracy, so there the loss chooses.
        if "pixels" in train.columns:
            self.chosen_by = "balanced_accuracy" if recipe.class_weights else "accuracy"
        self.class_weights = None
        if recipe.class_weights:
            counts = train["label"].bincount(minlength=classes).clamp(min=1)
            self.class_weights = len(train) / (classes * counts)

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        batch, targets = self.augmented(batch, dice)
        logits = compute_logits(forward, batch, self.preprocessing)
        return self.weighted(self.cross_entropy(logits, targets), targets)

    def augmented(self, batch: Batch, dice: Tensor) -> tuple[Batch, Tensor]:
        """The batch with its pixels changed, and each example's share of each class: (batch, classes)."""
        targets = F.one_hot(batch["label"], self.classes).float()
        if "pixels" not in batch:
            return batch, targets
        pixels, targets = augment(batch["pixels"].float(), targets, dice, self.recipe)
        return batch | {"pixels": pixels}, targets

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets, reduction="none", label_smoothing=self.recipe.label_smoothing)

    def weighted(self, losses: Tensor, targets: Tensor) -> Tensor:
        if self.class_weights is None:
            return losses
        return losses * (targets @ self.class_weights)

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        return logits_and_labels(forward, batch, self.preprocessing)

    def score(self, measured: Batch) -> dict[str, float]:
        logits = measured["logits"]
        labels = measured["label"]
        loss = F.cross_entropy(logits, labels, weight=self.class_weights)
        is_right = (logits.argmax(dim=1) == labels).float()
        scores = {"loss": loss.item(), "accuracy": is_right.mean().item()}
        if (
            self.class_weights is not None
        ):  # Plain accuracy would favour an epoch that ignores the rare classes.
            members = F.one_hot(labels, self.classes).float()
            recalls = (members * is_right[:, None]).sum(dim=0) / members.sum(dim=0)  # NaN for an absent class
            scores["balanced_accuracy"] = recalls.nanmean().item()
        return scores


def compute_logits(forward: Forward, batch: Batch, preprocessing: Preprocessing | None) -> Tensor:
    """The model's answers in fp32. Every column but the label is one of its arguments."""
    inputs = {name: column for name, column in batch.items() if name != "label"}
    if "pixels" in inputs:
        if preprocessing is None:
            raise ValueError("examples with pixels need the model's preprocessing, to normalise them")
        inputs["pixels"] = preprocessing.normalize(inputs["pixels"].float())
    return forward(*inputs.values()).float()


def logits_and_labels(forward: Forward, batch: Batch, preprocessing: Preprocessing | None = None) -> Batch:
    return {"logits": compute_logits(forward, batch, preprocessing), "label": batch["label"]}
