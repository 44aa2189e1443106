"""`vit.crossval`: a model's score over folds, or with a table's fields every fusion's and baseline's."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vit.data.dataset import Split
from vit.devices import choose_device, choose_precision
from vit.files import PathLike, destination, remove_drafts
from vit.registry import DEFAULT_TASK
from vit.studies import progress
from vit.studies.final_model import train_arguments
from vit.studies.plots import write_pictures
from vit.studies.report import Report, summarise, write_report
from vit.studies.rows import rows_to_fold, unlearned_rows
from vit.studies.study import Study
from vit.tasks.fuse.fusions import BASELINES, FUSIONS
from vit.tasks.fuse.model import Fused
from vit.training.default_model import from_default_model, with_default_model
from vit.training.folder import locked, refuse_shadowing
from vit.training.request import Request
from vit.training.watcher import Watcher

PROTOCOLS = {"grouped": "grouped", "paper": "paper (optimistic)"}


def crossval(
    data: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = "auto",
    freeze: bool | None = None,
    resume: bool = False,
    seed: int = 0,
    folds: int | None = None,
    protocol: str = "grouped",
    fusions: Sequence[str] | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
    **settings: Any,
) -> Report:
    """Score each method, write the report to the folder `out`, and return what its report.json holds.

    `model="auto"` is the model that `vit.train` would choose, and None is a new ViT.
    `folds` is by default 5, or fewer if the rarest class cannot fill so many.
    `settings` are those of `TableOptions`, `preset`, `recipe`, and fields of the recipe.
    With `resume`, the methods that an earlier call with these settings finished in `out` are not trained again.
    """
    watcher = watcher or Watcher()
    out = destination(out)
    if protocol not in PROTOCOLS:
        raise ValueError(f"unknown protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}")
    if unknown := set(fusions or ()) - FUSIONS.keys():
        raise ValueError(f"unknown fusion {unknown.pop()!r}: choose from {', '.join(FUSIONS)}")
    refuse_shadowing(out, data)
    progress.check_folder(out, resume)
    where = choose_device(device)
    choose_precision(precision, where)  # A wrong name is refused before the data is read.
    is_open = model == "auto"
    if is_open and freeze is None:  # A study that is resumed keeps its choice.
        freeze = progress.was_frozen(out)
    request = Request.of(
        task=Fused.task,
        model=None if is_open else model,
        seed=seed,
        freeze=freeze,
        precision=precision,
        **settings,
    )
    if request.options:
        raise ValueError(
            "crossval compares several fusions: name them with --fusion, or in Python with `fusions`"
        )

    table = request.table.or_else({"group_column": "none"}) if protocol == "paper" else request.table
    rows = rows_to_fold(data, table, watcher.note)
    methods = _methods(data, rows.data, fusions)
    if not rows.data.fields:
        request = replace(request, task=DEFAULT_TASK)
    if is_open:
        request = _with_model(request, rows.data, where, watcher.note)
    rows = unlearned_rows(rows, request.inherited_record(), watcher)
    study = Study(rows, request, folds, protocol, where, watcher)

    given = settings | {"precision": None if precision == "auto" else precision}
    arguments_for = functools.partial(train_arguments, data, given, study.plan)
    with locked(out):
        progress.check_folder(out, resume)
        remove_drafts(out)
        return _compare(study, methods, arguments_for, out, destination(cache) if cache else None)


def _methods(name: PathLike, data: Split, fusions: Sequence[str] | None) -> list[str]:
    if data.fields:
        return [*BASELINES, *dict.fromkeys(FUSIONS if fusions is None else fusions)]
    if fusions:
        raise ValueError(f"--fusion needs a table's fields, and {name} has none to use: leave it out")
    return ["image"]


def _with_model(request: Request, data: Split, device: torch.device, note: Callable[[str], None]) -> Request:
    """Images alone get what `vit train` would give them. Fusions always start from its pretrained model."""
    if not data.fields:
        return with_default_model(request, data, device, note)
    if request.recipe and request.freeze is None:  # A recipe is made for one or the other.
        request = replace(request, freeze=request.recipe.endswith("freeze"))
    return from_default_model(request, len(data), device, note)


def _compare(
    study: Study,
    methods: list[str],
    arguments_for: Callable[[str], list[str] | None],
    out: Path,
    cache: Path | None,
) -> Report:
    """Each method is written to `out` as it finishes. Those that are there already are kept."""
    note = study.watcher.note
    note_once = functools.cache(note)  # The report is written again after each method.

    def write(logits: dict[str, Tensor]) -> Report:
        report = [
            {
                "method": method,
                "protocol": PROTOCOLS[study.protocol],
                **summarise(own, study),
                "train_arguments": arguments_for(method),
            }
            for method, own in logits.items()
        ]
        write_report(out, report, study, logits, note_once)
        return report

    settings = study.fixed_settings()
    logits = progress.read(out, settings, shape=(len(study.labels), len(study.classes)))
    if logits:
        note(f"Resuming after {', '.join(logits)}.")
    waiting = [method for method in methods if method not in logits]
    if waiting and study.plan.freeze:
        study.freeze(cache)

    # The last command may have been killed between writing its progress and its report.
    report = write(logits) if logits else []
    try:
        for method in waiting:
            logits[method] = study.out_of_fold_logits(method)
            progress.write(out, settings, logits)
            report = write(logits)
            note(f"{method}: balanced accuracy {report[-1]['balanced_accuracy']['mean']:.3f}")
    finally:  # The pictures take seconds, so they are drawn once, however the loop ends.
        if report:
            write_pictures(out, report, study, logits, note_once)
    return report
