"""The tasks that give one answer for a whole image, so that each image is one example."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch

from vit.data.dataset import Split, Splits
from vit.data.examples import Batch, Examples
from vit.model import Classifier
from vit.training.features import Body, check_freezable, with_features
from vit.training.objective import Forward, Objective
from vit.training.plan import Plan
from vit.training.runner import measure_all
from vit.training.task import Prepared, Task
from vit.training.watcher import Watcher


class WholeImageTask(Task):
    """Training and scoring read the same examples. If the body is frozen, they hold its features."""

    measured_at_once: ClassVar[int | None] = None  # as in `Objective`

    @abstractmethod
    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        """Each split, checked and read as the model needs it."""

    @abstractmethod
    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        """What the loop minimises."""

    @abstractmethod
    def measure(self, model: Classifier, forward: Forward, batch: Batch) -> Batch:
        """What `metrics` and `figures` need to know of each example."""

    def prepare(
        self, plan: Plan, model: Classifier, splits: Splits, device: torch.device, watcher: Watcher
    ) -> Prepared:
        precision = plan.recipe.precision
        advance = watcher.stage(f"Reading {self.medium.plural}", sum(len(split) for split in splits.values()))
        examples = self.examples(model, splits, device, advance)
        if plan.freeze:
            check_freezable(model, examples["train"])
            body = Body(model)
            for name, images in examples.items():
                examples[name] = with_features(images, body, model.preprocessing, precision, watcher)
        learner = model.head if plan.freeze else model

        def measure_split(name: str) -> Batch:
            measure = partial(self.measure, model)
            return measure_all(learner, examples[name], measure, precision, batch_size=self.measured_at_once)

        objective = self.objective(plan, model, examples["train"])
        return Prepared(learner, objective, examples["train"], examples.get("validation"), measure_split)

    def measure_split(
        self, model: Classifier, name: str, split: Split, precision: str, watcher: Watcher
    ) -> Batch:
        advance = watcher.stage(f"Reading {self.medium.plural}", len(split))
        examples = self.examples(model, {name: split}, next(model.parameters()).device, advance)[name]
        advance = watcher.stage("Evaluating", len(split))
        return measure_all(
            model, examples, partial(self.measure, model), precision, advance, self.measured_at_once
        )
