"""Regression as a task."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vit.data.dataset import Split, Splits, describe_sizes
from vit.data.examples import Batch, Examples
from vit.data.inputs import Inputs
from vit.data.tables.options import TableNeeds
from vit.model import Classifier
from vit.tasks.regress.metrics import score
from vit.tasks.regress.objective import Regression, find_units
from vit.tasks.regress.predict import Result, measure_images
from vit.tasks.targets import TargetsTask
from vit.text import first_few
from vit.training.objective import Objective
from vit.training.plan import Plan
from vit.units import InUnits

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Regress(TargetsTask):
    table_needs = TableNeeds(labels="measurements")
    # Warping changes sizes and angles, shifting and flipping change positions, and light changes brightness.
    # Any of these may be what is measured.
    unsafe_settings: ClassVar[Mapping[str, Any]] = {"warp": 0.0, "shift": 0.0, "flip": False, "light": 0.0}
    unused_settings: ClassVar[Mapping[str, Any]] = {**TargetsTask.unused_settings, "class_weights": False}

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        units = find_units(train.targets)
        model = super().new_model(plan, train, module)
        model.set_task(plan.task, units)
        return model

    def describe(self, plan: Plan, splits: Splits) -> str:
        ranges = [
            f"{name} from {np.nanmin(column):,.7g} to {np.nanmax(column):,.7g}"
            for name, column in splits["train"].targets.items()
        ]
        return f"Regression of {first_few(ranges)}; {describe_sizes(splits)}."

    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        assert isinstance(model.head, InUnits)
        return Regression(train, model.head.units, plan.recipe, model.preprocessing)

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        return score(measured, model.labels)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        return self.beside_targets(model, measured, "predicted", measured["outputs"])

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        from vit.tasks.regress.plots import answers_and_truth  # matplotlib is slow to import.

        return {"predictions.png": answers_and_truth(measured, model.labels, f"{len(split):,} {name} images")}

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        return measure_images(model, inputs.images, batch_size, precision)

    def output_names(self, model: Classifier) -> list[str]:
        return ["values"]


TASK = Regress()
