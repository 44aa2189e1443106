"""`vit.crossval`: every fusion and baseline on the same folds, with nothing of a fold seen before it is scored."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vit.data.dataset import Split, describe_classes
from vit.data.examples import Examples, load_examples
from vit.data.grey_range import describe_grey_range
from vit.data.groups import join_groups
from vit.data.tables.image_table import read_image_table
from vit.data.tables.options import TableNeeds, TableOptions
from vit.devices import choose_device, choose_precision
from vit.files import PathLike, destination, remove_drafts
from vit.speed.precision import NotFiniteError
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.fuse import encoder, progress
from vit.tasks.fuse.folds import assign_folds, check_class_sizes, foldable, pixel_digests
from vit.tasks.fuse.fusions import BASELINES, FUSIONS, Head
from vit.tasks.fuse.model import Adapter, Fused
from vit.tasks.fuse.recipes import RECIPES
from vit.tasks.fuse.report import Report, summarise, write_pictures, write_report
from vit.tasks.fuse.task import new_backbone
from vit.training.feature_key import tensors_digest
from vit.training.features import with_features
from vit.training.folder import locked
from vit.training.loop import Trainer, advise_lower_rate
from vit.training.memory import with_fitting_pieces
from vit.training.plan import new_plan
from vit.training.request import Request
from vit.training.runner import measure_all
from vit.training.watcher import Watcher

PROTOCOLS = {"grouped": "grouped", "paper": "paper (optimistic)"}
PAPER_PATIENCE = 15


def crossval(
    table: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = "facebook/dinov2-small",
    freeze: bool = False,
    resume: bool = False,
    seed: int = 0,
    folds: int = 5,
    protocol: str = "grouped",
    fusions: Sequence[str] = tuple(FUSIONS),
    cache: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Compare the methods, write the report to the folder `out`, and return what its report.json holds.

    `settings` are those of `TableOptions`, `preset`, `recipe`, and fields of the recipe.
    With `resume`, the methods that an earlier call with these settings finished in `out` are not trained again.
    """
    watcher = watcher or Watcher()
    out = destination(out)
    if protocol not in PROTOCOLS:
        raise ValueError(f"unknown protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}")
    if unknown := set(fusions) - FUSIONS.keys():
        raise ValueError(f"unknown fusion {unknown.pop()!r}: choose from {', '.join(FUSIONS)}")
    progress.check_folder(out, resume)
    where = choose_device(device)
    choose_precision(precision, where)  # A wrong name is refused before the table is read.
    request = Request.of(
        task=Fused.task, model=model, seed=seed, freeze=freeze, precision=precision, **settings
    )
    if request.options:
        raise ValueError(
            "crossval compares several fusions: name them with --fusion, or in Python with `fusions`"
        )
    study = Study(Path(table).expanduser(), request, folds, protocol, where, watcher)

    with locked(out):
        progress.check_folder(out, resume)
        remove_drafts(out)
        return study.compare(
            [*BASELINES, *dict.fromkeys(fusions)], out, destination(cache) if cache else None
        )


class Study:
    """Making one reads the table and its images, and cuts them into folds."""

    def __init__(
        self, table: Path, request: Request, folds: int, protocol: str, device: torch.device, watcher: Watcher
    ) -> None:
        self.protocol = protocol
        self.watcher = watcher
        self.note_once = functools.cache(watcher.note)  # The report is written again after each method.
        data = foldable(self.read(table, request.table), request.inherited_record(), watcher)
        self.classes = data.classes()
        owners = data.images if protocol == "paper" or data.groups is None else data.groups
        check_class_sizes(data.labels, owners, folds)

        # The recipe is fitted to the number of rows that each fold's model will learn from.
        self.plan = new_plan(request, data[: len(data) - len(data) // folds], device.type == "cuda")
        torch.manual_seed(self.plan.seed)
        self.backbone = new_backbone(self.plan, data, request.module).to(device)
        advance = watcher.stage("Reading images", len(data))
        examples = load_examples({"train": data}, self.classes, self.backbone.preprocessing, device, advance)
        self.examples = examples["train"]
        self.plan = with_fitting_pieces(self.plan, request, self.backbone, Classification.together)

        self.digests = pixel_digests(self.examples)
        groups = join_groups(owners, self.digests, data.identify().pictures)
        self.data = replace(data, groups=groups)
        self.labels = self.examples["label"].cpu()
        self.as_read = data  # with the groups under the table's names for them
        self.fold_of = assign_folds(data.labels, groups, folds, self.plan.seed)
        watcher.note(
            f"{len(data):,} rows in {len(set(groups)):,} groups, {describe_classes(self.classes)}. "
            f"Recipe {self.plan.recipe_name}, {self.plan.recipe.epochs} epochs, on {self.plan.describe_model()}. "
            f"{encoder.describe(data.fields)}{describe_grey_range(self.backbone.preprocessing.grey_range)}"
        )

    def read(self, table: Path, options: TableOptions) -> Split:
        """All rows but those of a test split. The folds take the place of a validation split."""
        if self.protocol == "paper":
            options = options.or_else({"group_column": "none"})
        needs = TableNeeds(features=True, validation=False)
        splits = read_image_table(table, options, needs, self.watcher.note)
        if "train" not in splits or len(splits["train"].classes()) < 2:
            raise ValueError(f"{table} needs two or more classes outside its test split")
        if "test" in splits:
            self.watcher.note(f"The {len(splits['test'])} rows of the test split are left out.")
        return splits["train"]

    def freeze(self, cache: Path | None) -> None:
        """Put the backbone's features in the place of the images."""
        precision = self.plan.recipe.precision
        self.examples = with_features(
            self.examples, Adapter(self.backbone), self.backbone.preprocessing, precision, self.watcher, cache
        )

    def fixed_settings(self) -> dict[str, Any]:
        """All that a method's scores depend on. Methods that differ in any of it cannot be compared."""
        settings = self.plan.fixed_settings()
        del settings["model"]  # Its folder may have moved, and its weights are compared below.
        return settings | {
            "epochs": self.plan.recipe.epochs,
            "precision": self.plan.recipe.precision,
            "protocol": self.protocol,
            "folds": len(set(self.fold_of)),
            "the model": tensors_digest(self.backbone.state_dict().values()),
            "preprocessing": asdict(self.backbone.preprocessing),
            "the data": tensors_digest([torch.from_numpy(self.fold_of)], prefix=self.data.fingerprint()),
        }

    def compare(self, methods: list[str], out: Path, cache: Path | None) -> Report:
        """Each method is written to `out` as it finishes. Those that are there already are kept."""
        settings = self.fixed_settings()
        logits = progress.read(out, settings, shape=(len(self.data), len(self.classes)))
        if logits:
            self.watcher.note(f"Resuming after {', '.join(logits)}.")
        waiting = [method for method in methods if method not in logits]
        if waiting and self.plan.freeze:
            self.freeze(cache)

        # The last command may have been killed between writing its progress and its report.
        report = self.write(out, logits) if logits else []
        try:
            for method in waiting:
                logits[method] = self.out_of_fold_logits(method)
                progress.write(out, settings, logits)
                report = self.write(out, logits)
                self.watcher.note(
                    f"{method}: balanced accuracy {report[-1]['balanced_accuracy']['mean']:.3f}"
                )
        finally:  # The pictures take seconds, so they are drawn once, however the loop ends.
            if report:
                write_pictures(out, report, logits, self.labels, self.classes, self.note_once)
        return report

    def write(self, out: Path, logits: dict[str, Tensor]) -> Report:
        report = []
        for method, own in logits.items():
            scores = summarise(own, self.labels, self.fold_of, self.classes)
            report.append({"method": method, "protocol": PROTOCOLS[self.protocol], **scores})
        write_report(out, report, self.plan, self.as_read, self.fold_of, logits, self.note_once)
        return report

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
        reads_images = method not in ("metadata", "blanks")
        recipe = self.recipe_for(reads_images, rows=int((~held_out).sum()))
        train_rows, validation_rows = self.divide(recipe, held_out)

        cells = encoder.blanks(self.data.fields) if method == "blanks" else self.data.fields
        fields = encoder.fit({name: column[train_rows] for name, column in cells.items()})
        rows = encoder.encode(fields, cells).to(self.examples.device)
        if reads_images:
            examples = self.examples.with_columns(row=rows)
        else:  # Every head takes features and a row. This one ignores the features, so any will do.
            examples = Examples(features=rows[:, None], row=rows, label=self.examples["label"])

        def subset(chosen: np.ndarray) -> Examples:
            return examples.subset(torch.from_numpy(chosen).to(examples.device))

        train = subset(train_rows)
        validation = None if validation_rows is None else subset(validation_rows)
        model = self.new_model(method, fields, examples).to(examples.device)
        objective = Classification(train, len(self.classes), recipe, self.backbone.preprocessing)
        trainer = Trainer(model, train, validation, objective, recipe, self.plan.seed)
        advise_lower_rate(trainer, for_fp32="with --precision fp32")
        trainer.fit()
        scored = subset(np.flatnonzero(held_out))
        try:
            return measure_all(model, scored, objective.measure, recipe.precision)["logits"]
        except NotFiniteError as error:  # No loss has shown it, if it was the last step that went wrong.
            raise ValueError(f"the method {method} diverged. {trainer.advice}") from error

    def recipe_for(self, reads_images: bool, rows: int) -> ClassificationRecipe:
        recipe = self.plan.recipe
        if not reads_images and not self.plan.freeze:  # A backbone's gentle recipe would hobble these.
            recipe = replace(RECIPES["fusion-freeze"].fitted(rows), precision=recipe.precision)
        if self.protocol == "paper":
            recipe = replace(recipe, patience=recipe.patience or PAPER_PATIENCE)
        return recipe

    def divide(
        self, recipe: ClassificationRecipe, held_out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows to train on, and those that say when to stop, if the recipe needs any."""
        others = np.flatnonzero(~held_out)
        if self.protocol == "paper":  # The scored fold also chooses the epoch, which flatters it.
            return others, np.flatnonzero(held_out)
        if not recipe.patience and not recipe.plateau:
            return others, None
        set_aside = self.data[others].choose(0.2)
        if not set_aside.any():
            raise ValueError("there are too few patients to set some aside for early stopping")
        return others[~set_aside], others[set_aside]

    def new_model(self, method: str, fields: tuple[encoder.Field, ...], examples: Examples) -> nn.Module:
        """A whole model for images, and a head alone for features."""
        torch.manual_seed(self.plan.seed)
        if "pixels" in examples.columns:
            return Fused.around(copy.deepcopy(self.backbone), method, fields, self.classes)
        dim = examples["features"].shape[2]
        return Head(method, dim, [field.width for field in fields], len(self.classes))
