"""What multi-label classification and regression share: a table gives a number for each output of the model.

Both take classification's models, recipes and augmentation. A target is NaN where the table does not know it.
"""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vit.data.augment import DICE, augment
from vit.data.dataset import Split, Splits
from vit.data.examples import Batch, Examples, load_pixels
from vit.data.glance import Glance
from vit.data.tables.options import TableNeeds, TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.preprocessing import Preprocessing
from vit.tasks.classify.objective import compute_logits
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.classify.sources import open_data
from vit.tasks.classify.task import Classify
from vit.text import fp32_digits
from vit.training.objective import Forward, Objective
from vit.training.recipe import Recipe
from vit.training.request import Request


class TargetsTask(Classify):
    default_options: ClassVar[Mapping[str, str | None]] = {}
    # These settings of a recipe are off, unless the user sets them.
    unsafe_settings: ClassVar[Mapping[str, Any]] = {}
    # These mean nothing for the task, so they are off and stay so.
    unused_settings: ClassVar[Mapping[str, Any]] = {"mixup": 0.0, "cutmix": 0.0, "label_smoothing": 0.0}

    def evidence_in(self, data: Glance) -> str | None:
        return data.evidence_of(self.table_needs.labels)

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        return self._read(data, table, note, self.table_needs)

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        needs = replace(self.table_needs, classes=model.labels, only_scored=True)
        return self._read(data, table, warnings.warn, needs)

    def _read(
        self, data: PathLike, table: TableOptions, note: Callable[[str], None], needs: TableNeeds
    ) -> Splits:
        if not Path(data).expanduser().is_file():
            raise ValueError(f"{data} is not a table, and only a table can give each image's {needs.labels}")
        return open_data(data, table, note, needs)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        for setting in self.unused_settings:
            if request.settings.get(setting):
                raise ValueError(f"the task {request.task} takes no {setting}")
        name, recipe = super().choose_recipe(request, train, on_gpu)
        return name, replace(recipe, **self.unused_settings, **self.unsafe_settings)

    def outputs_for(self, train: Split) -> list[str]:
        return list(train.targets)

    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        """As its "label", each image has a row with a target for each output."""
        images = {name: split.images for name, split in splits.items()}
        pixels = load_pixels(images, model.preprocessing, device, advance)
        examples = {}
        for name, split in splits.items():
            targets = np.stack([split.targets[output] for output in model.labels], axis=1, dtype=np.float32)
            examples[name] = Examples(pixels=pixels[name], label=torch.from_numpy(targets).to(device))
        return examples

    def measure(self, model: Classifier, forward: Forward, batch: Batch) -> Batch:
        return outputs_and_targets(forward, batch, model.preprocessing)

    def beside_targets(
        self, model: Classifier, measured: Batch, kind: str, answers: Tensor
    ) -> dict[str, list[Any]]:
        """Two columns for each output. A target that is not known is blank."""
        targets = measured["targets"].where(measured["known"] == 1, torch.nan)
        columns = {}
        for name, truth, answer in zip(model.labels, targets.T.tolist(), answers.T.tolist()):
            columns[f"label_{name}"] = [fp32_digits(value) for value in truth]
            columns[f"{kind}_{name}"] = [fp32_digits(value) for value in answer]
        return columns


class TargetsObjective(Objective):
    """An example's loss is the mean over its outputs. A target that is not known adds nothing."""

    dice = DICE

    def __init__(self, recipe: ClassificationRecipe, preprocessing: Preprocessing | None) -> None:
        self.recipe = recipe
        self.preprocessing = preprocessing

    @abstractmethod
    def each_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """All three are (batch, outputs)."""

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        if "pixels" in batch:
            pixels, _ = augment(batch["pixels"].float(), batch["label"], dice, self.recipe)
            batch = batch | {"pixels": pixels}
        return self.known_losses(self.measure(forward, batch))

    def known_losses(self, measured: Batch) -> Tensor:
        each = self.each_loss(measured["outputs"], measured["targets"])
        return (each * measured["known"]).mean(dim=1)

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        return outputs_and_targets(forward, batch, self.preprocessing)


def outputs_and_targets(forward: Forward, batch: Batch, preprocessing: Preprocessing | None) -> Batch:
    """Where a target is not known, "known" is 0 and the output stands in for it: a NaN would spoil every sum."""
    outputs = compute_logits(forward, batch, preprocessing)
    is_known = ~batch["label"].isnan()
    targets = torch.where(is_known, batch["label"], outputs.detach())
    return {"outputs": outputs, "targets": targets, "known": is_known.float()}


def known_pairs(measured: Batch) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each output: its known targets, and what the model gave for those examples."""
    targets, outputs, known = (
        measured[name].cpu().double().numpy() for name in ("targets", "outputs", "known")
    )
    return [(truth[rows], given[rows]) for truth, given, rows in zip(targets.T, outputs.T, known.T == 1)]


def mean_score(each: Mapping[str, Mapping[str, Any]], name: str) -> float | None:
    """The mean of one score over the outputs for which it is defined."""
    scores = [own[name] for own in each.values() if own[name] is not None]
    return float(np.mean(scores)) if scores else None
