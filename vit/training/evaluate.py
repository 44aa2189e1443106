"""`vit.evaluate`: from a saved model and DATA to its scores."""

from pathlib import Path
from typing import Any

import torch

from vit.checkpoints import load
from vit.data.dataset import SPLIT_NAMES, Split, Splits
from vit.data.held_out import identified, note_seen_unlabelled, scorable, unlearned
from vit.data.joining import joined
from vit.data.tables.options import TableOptions
from vit.data.tables.results import checked_out
from vit.data.tables.writing import write_table
from vit.devices import choose_device, inference_precision
from vit.files import PathLike, destination
from vit.registry import task_of
from vit.training import folder
from vit.training.plan import Plan
from vit.training.task import Task
from vit.training.watcher import Watcher


def evaluate(
    data: PathLike,
    model: PathLike,
    *,
    split: str | None = None,
    out: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    merge: int = 0,
    view: str = "auto",
    threshold: float | None = None,
    watcher: Watcher | None = None,
    **table: Any,
) -> dict[str, Any]:
    """The scores of a saved model on the test split, else the validation split, else all of `data`.

    Images that the model or its ancestors learned from, their copies and their groups are left out,
    unless `split` is "train" or "all".
    `out` is a .csv or an .xlsx for each scored image's label and the model's answer.
    With `merge`, the scores are those of `vit.merge_tokens(model, merge)`.
    `view` and `threshold` are as in `vit.predict`.
    `table` has the options of `TableOptions`. The columns are by default those that the run used.
    """
    watcher = watcher or Watcher()
    options = TableOptions.from_keywords(table, "evaluate")
    where = choose_device(device)
    inference_precision(precision, where)  # A wrong name is refused before the images are read.
    path = None if out is None else checked_out(out, [destination(data)])

    run = Path(model).expanduser()
    plan = Plan.read(run / folder.PLAN) if (run / folder.PLAN).is_file() else None
    loaded = load(model).to(where, torch.float32)
    task: Task = task_of(loaded)
    if merge:
        loaded = task.with_merging(loaded, merge)
    if view != "auto":
        loaded = task.with_view(loaded, view)
    if threshold is not None:
        loaded = task.with_threshold(loaded, threshold)
    if plan:
        options = options.or_else(plan.columns)
    if not loaded.learned_from:  # Without a record, groups could change no score.
        options = options.or_else({"group_column": "none"})
    splits = task.open_to_score(loaded, data, options)
    left_out: dict[str, int] = {}
    divided = None
    if loaded.learned_from:
        advance = watcher.stage("Looking for copies", sum(len(part) for part in splits.values()))
        splits = identified(splits, task.barred_by(loaded.learned_from), advance, task.medium)
    if split and split.lower() == "all":
        name, chosen = "all", joined(list(splits.values()))
    else:
        if loaded.learned_from:
            divided = folder.divide_as_before(run, plan, splits, watcher.note) if plan else None
            splits, left_out = divided or scorable(splits, watcher.note, task.medium)
        name, chosen = _choose_split(data, splits, split, left_out, watcher, task.medium.plural)
        note_seen_unlabelled({name: chosen}, loaded.learned_from, watcher.note)

    measured = task.measure_split(loaded, name, chosen, precision, watcher)
    scores = {"split": name, **task.metrics(loaded, measured)}
    if path:
        answers = task.scored_columns(loaded, {key: x.cpu() for key, x in measured.items()})
        _write_rows(path, chosen, task.given_columns(chosen) | answers)
    if name in left_out:
        scores["left_out"] = left_out[name]
    if name == "all" and chosen.identity is not None and chosen.identity.is_learned.any():
        scores["learned"] = int(chosen.identity.is_learned.sum())
        watcher.note(
            f"The model has learned from {scores['learned']:,} of these {task.medium.plural} or their groups, "
            "so the scores do not show how it does on new ones."
        )
    if plan and _chose_the_epoch(plan, name, chosen, is_runs_data=divided is not None):
        scores[folder.CHOSE_THE_EPOCH] = True
    return scores


def _write_rows(path: Path, scored: Split, columns: dict[str, list[Any]]) -> None:
    import pandas as pd  # It is slow to import.

    # A data set such as MNIST has pixels in the place of files.
    names = [
        image if isinstance(image, str) else f"image {place}" for place, image in enumerate(scored.images)
    ]
    write_table(path, pd.DataFrame({"path": names, **columns}))


def _chose_the_epoch(plan: Plan, name: str, scored: Split, is_runs_data: bool) -> bool:
    """Whether the run's validation images are among the held-out ones that were scored."""
    if not plan.recipe.chooses_epoch:
        return False
    if is_runs_data:
        return name == "validation"
    if "validation" in plan.fingerprints:  # They may have been given without the other splits.
        return scored.fingerprint(not plan.is_version_1) == plan.fingerprints["validation"]
    return name == "unseen"  # The data has changed since, and what the run set aside is among the rest.


def _choose_split(
    data: PathLike, splits: Splits, asked: str | None, left_out: dict[str, int], watcher: Watcher, plural: str
) -> tuple[str, Split]:
    """The images to score, and what the report calls them."""
    if asked:
        name = SPLIT_NAMES.get(asked.lower(), asked)
        if name in left_out and name not in splits:
            one = plural.removesuffix("s")
            raise ValueError(f"every {name} {one} of {data} is in another split too, or was learned from")
        if name not in splits:
            raise ValueError(f"{data} has no {name} split, only {' and '.join(splits)}")
        return name, splits[name]
    for name in ("test", "validation"):
        if name in splits:
            return name, splits[name]

    if "train" not in splits:
        raise ValueError(f"the model was trained on all of {data}: score it on other {plural}")
    everything = splits["train"]
    unseen = everything if everything.identity is None else unlearned(everything)
    about_ids = "" if everything.identity is None else everything.identity.about_ids()
    if not len(unseen):
        raise ValueError(
            f"the model was trained on all of {data}, or on its groups: "
            f"give --split train to score it anyway.{about_ids}"
        )
    if len(unseen) == len(everything):
        return "all", everything
    count = len(everything) - len(unseen)
    watcher.note(
        f"{count:,} {plural} that the model has learned from, or whose group it has, are left out.{about_ids}"
    )
    return "unseen", unseen
