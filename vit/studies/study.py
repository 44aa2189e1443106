"""Training on all folds but one and scoring that one, for each in turn. Nothing of a fold is seen before."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from vit.data.dataset import describe_classes, image_digest
from vit.data.examples import Examples, load_examples
from vit.data.grey_range import describe_grey_range
from vit.data.groups import join_groups
from vit.model import Classifier
from vit.speed.precision import NotFiniteError
from vit.studies.rows import Rows
from vit.tasks.classify.folds import ImagesAlone
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.fuse.folds import ImagesWithFields
from vit.training.feature_key import tensors_digest
from vit.training.features import with_features
from vit.training.folds import assign_folds, assign_up_to, check_class_sizes, groups_by_class
from vit.training.loop import Trainer, advise_lower_rate
from vit.training.memory import with_fitting_pieces
from vit.training.plan import new_plan
from vit.training.request import Request
from vit.training.runner import measure_all
from vit.training.watcher import Watcher

USUAL_FOLDS = 5
PAPER_PATIENCE = 15


class Methods(Protocol):
    """All that a study knows of the models that it compares."""

    start: Classifier  # Every fold begins with these weights.
    baselines: Sequence[str]  # the methods that are there only for comparison

    def describe(self) -> str:
        """A sentence on what the models read, for the user."""

    def frozen_body(self, examples: Examples) -> nn.Module:
        """What turns the images into features, if the plan says to freeze."""

    def recipe_for(self, method: str, planned: ClassificationRecipe, rows: int) -> ClassificationRecipe:
        """The plan's recipe, or another if that does not suit this method. It will learn from so many rows."""

    def for_fold(self, method: str, examples: Examples, train_rows: np.ndarray) -> tuple[nn.Module, Examples]:
        """A model before its first step, and all rows as it reads them. The seed is set."""


class Study:
    """Making one reads the images and cuts them into folds. With `folds=None` it chooses how many."""

    def __init__(
        self,
        rows: Rows,
        request: Request,
        folds: int | None,
        protocol: str,
        device: torch.device,
        watcher: Watcher,
    ) -> None:
        self.rows = rows
        self.protocol = protocol
        self.watcher = watcher
        data = rows.data
        self.classes = data.classes()
        owners = rows.names if protocol == "paper" or data.groups is None else data.groups
        check_class_sizes(
            data.labels, join_groups(owners, data.identify().pictures), 2 if folds is None else folds
        )

        # The recipe is fitted to the number of rows that each fold's model will learn from.
        learned = data[: len(data) - len(data) // (folds or USUAL_FOLDS)]
        self.plan = new_plan(request, learned, device.type == "cuda")
        torch.manual_seed(self.plan.seed)
        kind = ImagesWithFields if data.fields else ImagesAlone
        self.methods: Methods = kind(self.plan, data, request.module, device)
        self.preprocessing = self.methods.start.preprocessing
        advance = watcher.stage("Reading images", len(data))
        self.examples = load_examples({"train": data}, self.classes, self.preprocessing, device, advance)[
            "train"
        ]
        self.labels = self.examples["label"].cpu()
        self.plan = with_fitting_pieces(self.plan, request, self.methods.start, Classification.together)

        groups = join_groups(owners, _pixel_digests(self.examples), data.identify().pictures)
        self.data = replace(data, groups=groups)
        self.fold_of = self.cut(groups, folds)
        watcher.note(
            f"{len(data):,} rows in {len(set(groups)):,} groups, {describe_classes(self.classes)}. "
            f"Recipe {self.plan.recipe_name}, {self.plan.recipe.epochs} epochs, on {self.plan.describe_model()}. "
            f"{self.methods.describe()}{describe_grey_range(self.preprocessing.grey_range)}"
        )

    def cut(self, groups: np.ndarray, folds: int | None) -> np.ndarray:
        labels = self.data.labels
        if folds is not None:
            return assign_folds(labels, groups, folds, self.plan.seed)
        fold_of = assign_up_to(labels, groups, USUAL_FOLDS, self.plan.seed)
        if (folds := fold_of.max() + 1) < USUAL_FOLDS:
            count, rarest = min((count, label) for label, count in groups_by_class(labels, groups).items())
            self.watcher.note(
                f"Using {folds} folds and not {USUAL_FOLDS}, so that each has every class: "
                f"{rarest!r} has {count} separate patients or images."
            )
        return fold_of

    def freeze(self, cache: Path | None) -> None:
        """Put the frozen body's features in the place of the images."""
        body = self.methods.frozen_body(self.examples)
        precision = self.plan.recipe.precision
        self.examples = with_features(self.examples, body, self.preprocessing, precision, self.watcher, cache)

    def fixed_settings(self) -> dict[str, Any]:
        """All that a method's scores depend on. Methods that differ in any of it cannot be compared."""
        settings = self.plan.fixed_settings()
        del settings["model"]  # Its folder may have moved, and its weights are compared below.
        return settings | {
            "epochs": self.plan.recipe.epochs,
            "precision": self.plan.recipe.precision,
            "protocol": self.protocol,
            "folds": len(set(self.fold_of)),
            "the model": tensors_digest(self.methods.start.state_dict().values()),
            "preprocessing": asdict(self.preprocessing),
            "the data": tensors_digest([torch.from_numpy(self.fold_of)], prefix=self.data.fingerprint()),
        }

    def out_of_fold_logits(self, method: str) -> Tensor:
        folds = np.unique(self.fold_of)
        advance = self.watcher.stage(f"Training {method}", len(folds))
        logits = torch.zeros(len(self.data), len(self.classes))
        for fold in folds:
            held_out = self.fold_of == fold
            logits[held_out] = self.held_out_logits(method, held_out).cpu()
            advance()
        return logits

    def held_out_logits(self, method: str, held_out: np.ndarray) -> Tensor:
        """Train from the start on the other rows, and score these."""
        recipe = self.methods.recipe_for(method, self.plan.recipe, rows=int((~held_out).sum()))
        if self.protocol == "paper":
            recipe = replace(recipe, patience=recipe.patience or PAPER_PATIENCE)
        train_rows, validation_rows = self.divide(recipe, held_out)
        torch.manual_seed(self.plan.seed)
        model, examples = self.methods.for_fold(method, self.examples, train_rows)
        model = model.to(examples.device)

        def subset(chosen: np.ndarray) -> Examples:
            return examples.subset(torch.from_numpy(chosen).to(examples.device))

        train = subset(train_rows)
        validation = None if validation_rows is None else subset(validation_rows)
        objective = Classification(train, len(self.classes), recipe, self.preprocessing)
        trainer = Trainer(model, train, validation, objective, recipe, self.plan.seed)
        advise_lower_rate(trainer, for_fp32="with --precision fp32")
        trainer.fit()
        scored = subset(np.flatnonzero(held_out))
        try:
            return measure_all(model, scored, objective.measure, recipe.precision)["logits"]
        except NotFiniteError as error:  # No loss has shown it, if it was the last step that went wrong.
            raise ValueError(f"the method {method} diverged. {trainer.advice}") from error

    def divide(
        self, recipe: ClassificationRecipe, held_out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows to train on, and those that say when to stop, if the recipe needs any."""
        others = np.flatnonzero(~held_out)
        if self.protocol == "paper":  # The scored fold also chooses the epoch, which flatters it.
            return others, np.flatnonzero(held_out)
        if not recipe.needs_validation:
            return others, None
        set_aside = self.data[others].choose(0.2)
        if not set_aside.any():
            raise ValueError("there are too few patients to set some aside for early stopping")
        return others[~set_aside], others[set_aside]


def _pixel_digests(examples: Examples) -> list[str]:
    """A hash of each image as the model sees it, so a copy under another name or format has the same."""
    batches = examples.batches(torch.arange(len(examples), device=examples.device).split(64))
    images = (image for batch in batches for image in batch["pixels"].cpu())
    return [image_digest(image.numpy()) for image in images]
