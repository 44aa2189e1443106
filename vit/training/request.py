"""What the user asked `vit.train` for, sorted by whom it concerns."""

import os
from dataclasses import dataclass
from typing import Any, Self

from vit.checkpoints.loading import is_architecture_name
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.registry import DEFAULT_TASK, TASKS, all_tasks, find_task


@dataclass(frozen=True)
class Request:
    """What is None or absent was left open: a new run takes the default, and a resumed run what it had."""

    task: str
    model: str | None  # a checkpoint, or the name of an architecture
    recipe: str | None
    seed: int | None
    freeze: bool
    table: TableOptions
    options: dict[str, str]  # the task's own
    settings: dict[str, Any]  # fields of the recipe, or else of the model's config

    @classmethod
    def of(
        cls,
        *,
        task: str | None = None,
        model: PathLike | None = None,
        recipe: str | None = None,
        seed: int | None = None,
        freeze: bool = False,
        **settings: Any,
    ) -> Self:
        settings = {name: value for name, value in settings.items() if value is not None}
        table = TableOptions.take(settings)
        options = _take_options(settings)
        task = task or _implied_task(options, table)
        model = os.fspath(model) if model else None
        return cls(task, model, recipe, seed, freeze, table, _own_options(task, options), settings)

    @property
    def pretrained(self) -> bool:
        return self.model is not None and not is_architecture_name(self.model)


def _take_options(settings: dict[str, Any]) -> dict[str, str]:
    """Remove from `settings` those that are options of any task."""
    known = {name for task in all_tasks() for name in task.default_options}
    return {name: os.fspath(settings.pop(name)) for name in sorted(known & settings.keys())}


def _implied_task(options: dict[str, str], table: TableOptions) -> str:
    for name in TASKS:
        if find_task(name).is_implied_by(options, table):
            return name
    return DEFAULT_TASK


def _own_options(task: str, options: dict[str, str]) -> dict[str, str]:
    """Another task's option is refused, unless it is "none", which says not to use that task."""
    own = find_task(task).default_options
    for name, value in options.items():
        if name not in own and value != "none":
            raise ValueError(f"the task {task} takes no {name}")
    return {name: value for name, value in options.items() if name in own}
