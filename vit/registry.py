"""The tasks, by name.

A task has a line here and a folder in vit/tasks/. An option of its own also needs a flag in vit/cli/train.py.
The shared code takes a model to be a `Classifier`, and data to be images with a class, targets or annotations.
A task whose files hold something else names its `Medium`.

The tasks are imported on first use, so that any layer can ask for one and `vit --help` waits for none.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

# A task's name -> the module whose `TASK` it is. The first is the default.
# They look at DATA in this order, so reid claims its tables before numbered individuals can pass for measurements.
TASKS = {
    "classify": "vit.tasks.classify.task",
    "fuse": "vit.tasks.fuse.task",
    "reid": "vit.tasks.reid.task",
    "multilabel": "vit.tasks.multilabel.task",
    "regress": "vit.tasks.regress.task",
    "segment": "vit.tasks.segment.task",
    "detect": "vit.tasks.detect.task",
    "points": "vit.tasks.points.task",
    "mae": "vit.tasks.mae.task",
}
DEFAULT_TASK = next(iter(TASKS))


def find_task(name: str) -> Any:
    """The `Task` of vit/training/task.py that has this name."""
    if name not in TASKS:
        raise ValueError(f"unknown task {name!r}: choose from {', '.join(TASKS)}")
    return import_module(TASKS[name]).TASK


def all_tasks() -> Iterator[Any]:
    return map(find_task, TASKS)


def task_name(model: object) -> str:
    """The attribute `task` is set on the model, or on its class if that serves no other task."""
    return getattr(model, "task", DEFAULT_TASK)


def task_of(model: object) -> Any:
    return find_task(task_name(model))
