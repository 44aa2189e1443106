"""How a run begins, afresh or resumed: which images it learns from, which it holds out, and by what plan."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from vit.checkpoints.media import require_medium
from vit.data.dataset import Splits, fingerprints
from vit.data.held_out import identified, note_seen_unlabelled, scorable
from vit.data.joining import without_validation
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.registry import DEFAULT_TASK, all_tasks, find_task
from vit.training import distributed, folder
from vit.training.plan import Plan, new_plan, resumed_plan
from vit.training.request import Request
from vit.training.task import Task
from vit.training.watcher import Watcher
from vit.variants import skeleton


class Beginning(NamedTuple):
    plan: Plan
    splits: Splits
    left_out: dict[str, int]  # how many of each held-out split's images cannot be scored
    inherited: frozenset[str]  # what the model has learned from so far


def begin_afresh(data: PathLike, request: Request, device: torch.device, watcher: Watcher) -> Beginning:
    task: Task = find_task(request.task)
    _refuse_architecture_of_other_task(request)
    found = _open(task, data, request.table, watcher)
    if "train" not in found:
        raise ValueError(f"there is no train split, only {' and '.join(found)}")

    # The model comes first, since what it has learned from must not be set aside for validation.
    request = task.choose_model(request, found["train"], device, watcher.note)
    inherited = task.inherited_record(request)
    if start := request.module or (request.model if request.pretrained else None):
        require_medium(start, task.medium, f"the task {request.task}")
    found = _identify(task, found, inherited, watcher)
    if request.all_data:
        splits, left_out = scorable(without_validation(found), watcher.note, task.medium)
    else:
        splits, left_out = scorable(found, watcher.note, task.medium)
        splits = task.set_aside_validation(splits)
    note_seen_unlabelled(splits, inherited, watcher.note)

    plan = new_plan(request, splits["train"], device.type == "cuda", fingerprints(found))
    return Beginning(_keeping_best(plan, request), splits, left_out, inherited)


def begin_again(data: PathLike, out: Path, request: Request, stored: Plan, watcher: Watcher) -> Beginning:
    inherited = folder.read_run_record(out)
    plan = resumed_plan(stored, request)
    task: Task = find_task(plan.task)
    found = _open(task, data, plan.read_as_before(request.table), watcher)
    divided = folder.divide_as_before(out, plan, _identify(task, found, inherited, watcher), watcher.note)
    if divided is None:
        raise ValueError(
            "cannot resume: the images, labels or groups are not those that this run started with"
        )
    splits, left_out = divided
    if "validation" not in splits and not plan.all_data:
        raise ValueError(
            "cannot resume: all validation images are copies of training images. Start a new run"
        )
    return Beginning(plan, splits, left_out, inherited)


def _refuse_architecture_of_other_task(request: Request) -> None:
    for task in all_tasks():
        if request.pretrained or request.model not in task.architectures:
            continue
        own = skeleton(task.architectures[request.model]).task
        if own not in (request.task, DEFAULT_TASK):  # A classifier is a backbone for any task.
            raise ValueError(
                f"{request.model} is a model of the task {own}, and the task here is {request.task}: "
                f"add --task {own}, or give another --model"
            )


def _open(task: Task, data: PathLike, table: TableOptions, watcher: Watcher) -> Splits:
    with distributed.first_then_others():  # It may download.
        return task.open(data, table, watcher.note)


def _identify(task: Task, found: Splits, record: frozenset[str], watcher: Watcher) -> Splits:
    advance = watcher.stage("Looking for copies", sum(len(split) for split in found.values()))
    return identified(found, task.barred_by(record), advance, task.medium)


def _keeping_best(plan: Plan, request: Request) -> Plan:
    """A run that has validation images keeps its best epoch, unless the user or the task says otherwise."""
    if plan.all_data:
        for name in ("patience", "plateau", "keep_best"):
            if getattr(plan.recipe, name):
                raise ValueError(
                    f"{name} needs validation images, and --all-data leaves none: --set {name}=0"
                )
        return plan
    keep_best = request.settings.get("keep_best", find_task(request.task).keeps_best)
    return replace(plan, recipe=replace(plan.recipe, keep_best=keep_best))
