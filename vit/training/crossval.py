"""`vit.crossval`: every fusion and baseline on the same folds, with nothing of a fold seen before it is scored."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vit.data.dataset import Split
from vit.data.examples import Examples, load_examples
from vit.data.images import is_hidden
from vit.data.tables.fields import describe_fields
from vit.data.tables.image_table import read_image_table
from vit.data.tables.options import TableOptions
from vit.devices import choose_device
from vit.model import Classifier
from vit.tasks.fuse import Fused, encoder
from vit.tasks.fuse.fusions import BASELINES, FUSIONS, Head
from vit.training.evaluation import compute_outputs
from vit.training.features import cached_features
from vit.training.folder import locked
from vit.training.folds import assign_folds, check_class_sizes, join_groups, pixel_digests
from vit.training.loop import Trainer
from vit.training.models import new_backbone
from vit.training.pieces import with_fitting_pieces
from vit.training.plan import Plan, new_plan
from vit.training.recipes import RECIPES, Recipe
from vit.training.report import summarise, write_report
from vit.training.watcher import Watcher

PathLike = str | os.PathLike[str]
PROTOCOLS = {"grouped": "grouped", "paper": "paper (optimistic)"}
PAPER_PATIENCE = 15


def crossval(
    table: PathLike, out: PathLike, *, model: PathLike | None = "facebook/dinov2-small", freeze: bool = False,
    seed: int = 0, folds: int = 5, protocol: str = "grouped", fusions: Sequence[str] = tuple(FUSIONS),
    cache: PathLike | None = None, device: str = "auto", precision: str = "auto",
    watcher: Watcher | None = None, **settings: Any,
) -> list[dict[str, Any]]:  # fmt: skip
    """Compare the methods, write the report to the folder `out`, and return what its report.json holds.

    `settings` are those of `TableOptions`, `preset`, `recipe`, and fields of the recipe.
    """
    watcher, out = watcher or Watcher(), Path(out).expanduser()
    if protocol not in PROTOCOLS:
        raise ValueError(f"unknown protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}")
    if unknown := set(fusions) - FUSIONS.keys():
        raise ValueError(f"unknown fusion {unknown.pop()!r}: choose from {', '.join(FUSIONS)}")
    _refuse_overwriting(out)
    where = choose_device(device)
    as_paper = protocol == "paper"
    options = replace(TableOptions.take(settings), purpose="crossval", with_features=True)
    options = replace(options, group_column=options.group_column or ("none" if as_paper else None))

    splits = read_image_table(Path(table).expanduser(), options, watcher.note)
    data = splits.get("train")
    if data is None or data.groups is None or len(classes := data.classes()) < 2:
        raise ValueError(f"{table} needs two or more classes outside its test split")
    if "test" in splits:
        watcher.note(f"The {len(splits['test'])} rows of the test split are left out.")
    owners = data.images if as_paper else data.groups
    check_class_sizes(data.labels, owners, folds)

    plan = new_plan(
        data[: len(data) - len(data) // folds], where.type == "cuda", {},
        model=os.fspath(model) if model else None, seed=seed, freeze=freeze, fusion="concat", precision=precision,
        **settings,
    )  # fmt: skip
    backbone = new_backbone(plan).to(where)
    advance = watcher.stage("Reading images", len(data))
    examples = load_examples({"train": data}, classes, backbone.preprocessing, where, advance)["train"]
    if "accumulate" not in settings:
        plan = with_fitting_pieces(plan, backbone)
    digests = pixel_digests(examples)
    groups = join_groups(owners, digests)
    fold_of = assign_folds(data.labels, groups, folds, seed)
    watcher.note(describe(data, plan, len(set(groups))))

    with locked(out):
        _refuse_overwriting(out)
        if freeze:
            folder = Path(cache or out).expanduser()
            examples = cached_features(backbone, examples, digests, folder, precision, watcher)
        study = Study(replace(data, groups=groups), examples, None if freeze else backbone, plan, as_paper)
        logits: dict[str, Tensor] = {}
        report: list[dict[str, Any]] = []
        try:
            for method in [*BASELINES, *dict.fromkeys(fusions)]:
                logits[method] = study.out_of_fold_logits(
                    method, fold_of, watcher.stage(f"Training {method}", folds)
                )
                scores = summarise(logits[method], examples.labels.cpu(), fold_of, classes)
                report.append({"method": method, "protocol": PROTOCOLS[protocol], **scores})
                watcher.note(f"{method}: balanced accuracy {scores['balanced_accuracy']['mean']:.3f}")
        finally:  # A method that fails, or is interrupted, does not take the finished ones with it.
            if report:
                write_report(out, report, plan, data, fold_of, logits, examples.labels.cpu())
    return report


@dataclass
class Study:
    data: Split
    examples: Examples  # images, or their features if there is no backbone to train
    backbone: Classifier | None
    plan: Plan
    as_paper: bool

    def out_of_fold_logits(self, method: str, fold_of: np.ndarray, advance: Callable[[], None]) -> Tensor:
        logits = torch.zeros(len(self.data), len(self.data.classes()))
        for fold in np.unique(fold_of):
            logits[fold_of == fold] = self.held_out_logits(method, fold_of == fold).cpu()
            advance()
        return logits

    def held_out_logits(self, method: str, held_out: np.ndarray) -> Tensor:
        """Train from the start on the other rows, and score these."""
        reads_images = method not in ("metadata", "blanks")
        recipe = self.plan.recipe
        if self.backbone is not None and not reads_images:  # A backbone's gentle recipe would hobble these.
            recipe = RECIPES["fusion-freeze"].fitted(int((~held_out).sum()))
            recipe = replace(recipe, precision=self.plan.recipe.precision)
        recipe, train, validation, test = self.divide(recipe, held_out)

        cells = encoder.blanks(self.data.fields) if method == "blanks" else self.data.fields
        fields = encoder.fit({name: column[train] for name, column in cells.items()})
        rows = encoder.encode(fields, cells).to(self.examples.labels.device)
        inputs = self.examples if reads_images else Examples(rows[:, None], self.examples.labels)

        def part(indices: np.ndarray) -> Examples:
            chosen = torch.from_numpy(indices).to(rows.device)
            examples = inputs.subset(chosen)
            examples.rows = rows[chosen]
            return examples

        torch.manual_seed(self.plan.seed)
        classes, model = self.data.classes(), nn.Module()
        if self.backbone is not None and reads_images:
            model = Fused.around(copy.deepcopy(self.backbone), method, fields, classes)
        else:
            model = Head(method, inputs.inputs.shape[2], [field.width for field in fields], len(classes))
        checked_on = None if validation is None else part(validation)
        Trainer(model.to(rows.device), part(train), checked_on, len(classes), recipe, self.plan.seed).fit()
        return compute_outputs(model, part(test), precision=recipe.precision)

    def divide(
        self, recipe: Recipe, held_out: np.ndarray
    ) -> tuple[Recipe, np.ndarray, np.ndarray | None, np.ndarray]:
        """The rows to train on, those that say when to stop, and those to score."""
        train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        if self.as_paper:  # The scored fold also chooses the epoch, which flatters it.
            return replace(recipe, patience=recipe.patience or PAPER_PATIENCE), train, test, test
        if not (recipe.patience or recipe.plateau):
            return recipe, train, None, test
        rest, validation = replace(self.data[train], images=train).divide(0.2)
        if not len(validation):
            raise ValueError("there are too few patients to set some aside for early stopping")
        return recipe, rest.images, validation.images, test


def describe(data: Split, plan: Plan, groups: int) -> str:
    return (
        f"{len(data):,} rows in {groups:,} groups, {len(data.classes())} classes. Recipe {plan.recipe_name}, "
        f"{plan.recipe.epochs} epochs, on {plan.backbone}. {describe_fields(data.fields)}"
    )


def _refuse_overwriting(out: Path) -> None:
    """Cached features are no result, and are used again."""
    if out.exists() and any(
        not is_hidden(path.name) and not path.match("features-*.safetensors") for path in out.iterdir()
    ):
        raise FileExistsError(f"{out} is not empty: choose another folder")
