"""`vit.evaluate`: from a saved model and DATA to its scores."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vit.checkpoints import load
from vit.data.dataset import SPLIT_NAMES, Split, Splits, hashed
from vit.data.tables.options import TableOptions
from vit.devices import choose_device, choose_precision
from vit.files import PathLike
from vit.registry import task_of
from vit.training import folder
from vit.training.plan import Plan
from vit.training.runner import measure_all
from vit.training.task import Task
from vit.training.watcher import Watcher


def evaluate(
    data: PathLike,
    model: PathLike,
    *,
    split: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
    **table: Any,
) -> dict[str, Any]:
    """The scores of a saved model on the test split, else the validation split, else all of `data`.

    "All" leaves out the images that the model's run learned from, unless `split` is "train".
    `table` has the options of `TableOptions`. The columns are by default those that the run used.
    """
    watcher = watcher or Watcher()
    options = TableOptions.take(table)
    if table:
        raise TypeError(f"evaluate() has no option {', '.join(table)}")
    where = choose_device(device)
    choose_precision(precision, where)  # A wrong name is refused before the images are read.

    run = Path(model).expanduser()
    plan = Plan.read(run / folder.PLAN) if (run / folder.PLAN).is_file() else None
    loaded = load(model).to(where, torch.float32)
    task: Task = task_of(loaded)
    splits = task.open_to_score(loaded, data, options.or_else(plan.columns) if plan else options)
    if plan:
        splits = hashed(splits)
        splits = folder.divide_as_before(run, plan, splits) or splits
    name, chosen = _choose_split(data, splits, split, run)

    advance = watcher.stage("Reading images", len(chosen))
    examples = task.examples(loaded, {name: chosen}, where, advance)[name]
    advance = watcher.stage("Evaluating", len(chosen))
    measured = measure_all(loaded, examples, partial(task.measure, loaded), precision, advance)
    return {"split": name, **task.metrics(measured)}


def _choose_split(data: PathLike, splits: Splits, asked: str | None, run: Path) -> tuple[str, Split]:
    """The images to score, and what the report calls them."""
    if asked:
        name = SPLIT_NAMES.get(asked.lower(), asked)
        if name not in splits:
            raise ValueError(f"{data} has no {name} split, only {' and '.join(splits)}")
        return name, splits[name]
    for name in ("test", "validation"):
        if name in splits:
            return name, splits[name]

    everything = splits["train"]
    seen = set(folder.read_trained_on(run))
    if not seen:
        return "all", everything
    is_unseen = np.array([digest not in seen for digest in everything.digests()])
    if not is_unseen.any():
        raise ValueError(f"the model was trained on all of {data}: to score it anyway, give --split train")
    return "all" if is_unseen.all() else "unseen", everything[is_unseen]
