"""Multi-label classification as a task."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from vit.data.dataset import Split, Splits, describe_classes, describe_sizes
from vit.data.examples import Batch, Examples
from vit.data.inputs import Inputs
from vit.data.tables.options import TableNeeds
from vit.model import Classifier
from vit.tasks.multilabel.objective import MultiLabelClassification
from vit.tasks.multilabel.predict import Result, label_images
from vit.tasks.targets import TargetsTask
from vit.text import first_few
from vit.training.objective import Objective
from vit.training.plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MultiLabel(TargetsTask):
    table_needs = TableNeeds(labels="labels")

    def describe(self, plan: Plan, splits: Splits) -> str:
        targets = splits["train"].targets
        text = f"{describe_classes(list(targets), 'labels')}; {describe_sizes(splits)}."
        if absent := [label for label, flags in targets.items() if not (flags == 1).any()]:
            text += f" No training image has {first_few(absent)}, so that cannot be learned."
        return text

    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        return MultiLabelClassification(train, plan.recipe, model.preprocessing)

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        from vit.tasks.multilabel.metrics import score  # scikit-learn is slow to import.

        return score(measured, model.labels)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        return self.beside_targets(model, measured, "probability", measured["outputs"].sigmoid())

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        from vit.tasks.multilabel.plots import precision_and_recall  # matplotlib is slow to import.

        return {"precision-recall.png": precision_and_recall(measured, model.labels, f"{name} images")}

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        return label_images(model, inputs.images, top_k, batch_size, precision)


TASK = MultiLabel()
