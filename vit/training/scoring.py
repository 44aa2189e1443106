"""`vit.evaluate`: from a saved model and DATA to its scores."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vit.checkpoints import load
from vit.data.dataset import SPLIT_NAMES, fingerprints
from vit.data.examples import load_examples
from vit.data.sources import open_data
from vit.data.tables.options import TableOptions
from vit.devices import choose_device, choose_precision
from vit.tasks.fuse import Fused, encoder
from vit.training.evaluation import compute_outputs
from vit.training.folder import PLAN, TRAINED_ON
from vit.training.folds import set_aside_validation
from vit.training.metrics import score
from vit.training.plan import Plan
from vit.training.watcher import Watcher

PathLike = str | os.PathLike[str]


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
    watcher, run = watcher or Watcher(), Path(model).expanduser()
    options = replace(TableOptions.take(table), purpose="evaluate")
    if table:
        raise TypeError(f"evaluate() has no option {', '.join(table)}")
    where = choose_device(device)
    choose_precision(precision, where)  # A wrong name is refused before the images are read.
    plan = Plan.read(run / PLAN) if (run / PLAN).is_file() else None
    classifier = load(model).to(where, torch.float32)
    if not classifier.labels:
        raise ValueError(f"{model} has no classification head: train one with `vit train --model --freeze`")
    fields = classifier.config.fields if isinstance(classifier, Fused) else ()
    if fields:
        numbers = [field.name for field in fields if field.categories is None]
        options = replace(
            options, with_features=True, feature_columns=[x.name for x in fields], numbers=numbers
        )

    splits = open_data(data, options.or_else(plan.columns) if plan else options)
    if plan and plan.fingerprints == fingerprints(splits):
        splits = set_aside_validation(splits)  # as the run divided them
    name = (
        SPLIT_NAMES.get(split.lower(), split)
        if split
        else min(splits, key=["test", "validation", "train"].index)
    )
    if name not in splits:
        raise ValueError(f"{data} has no {name} split, only {' and '.join(splits)}")
    chosen = splits[name]
    if name == "train" and not split:
        name = "all"
        seen = set((run / TRAINED_ON).read_text().split()) if (run / TRAINED_ON).is_file() else set()
        if seen and not (unseen := np.array([digest not in seen for digest in chosen.digests()])).all():
            name, chosen = "unseen", chosen[unseen]
        if not len(chosen):
            raise ValueError(
                f"the model was trained on all of {data}: to score it anyway, give --split train"
            )

    advance = watcher.stage("Reading images", len(chosen))
    examples = load_examples({name: chosen}, classifier.labels, classifier.preprocessing, where, advance)[
        name
    ]
    if fields:
        examples.rows = encoder.encode(fields, chosen.fields).to(where)
    advance = watcher.stage("Evaluating", len(chosen))
    logits = compute_outputs(classifier, examples, advance=advance, precision=precision)
    return {"split": name, **score(logits, examples.labels)}
