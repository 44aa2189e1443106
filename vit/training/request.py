"""What the user asked `vit.train` for, sorted by whom it concerns."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from torch import nn

from vit.checkpoints.loadable import check_trainable
from vit.checkpoints.loading import find_config, find_record, is_architecture_name
from vit.classifier import Classifier
from vit.data.glance import Glance
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.registry import DEFAULT_TASK, TASKS, all_tasks, find_task
from vit.speed.acceleration import unwrapped
from vit.training.settings import recipe_settings, refuse_unknown
from vit.variants import family_of


@dataclass(frozen=True)
class Request:
    """What is None or absent was left open: a new run takes the default, and a resumed run what it had."""

    task: str
    model: str | None  # a checkpoint, the name of an architecture, or the family of `module`
    module: Classifier | None  # the model itself, if the user gave one and not a name
    recipe: str | None
    seed: int | None
    freeze: bool | None
    table: TableOptions
    options: dict[str, str]  # the task's own
    settings: dict[str, Any]  # fields of the recipe
    architecture: dict[str, Any]  # fields of the model's config
    all_data: bool = False
    tensorboard: bool = False

    @classmethod
    def of(
        cls,
        *,
        task: str | None = None,
        model: PathLike | nn.Module | None = None,
        recipe: str | None = None,
        seed: int | None = None,
        freeze: bool | None = None,
        all_data: bool = False,
        tensorboard: bool = False,
        **settings: Any,
    ) -> Self:
        settings = {name: value for name, value in settings.items() if value is not None}
        table = TableOptions.take(settings)
        options = _take_options(settings)
        task = task or _implied_task(options, table)
        name, module = _name_and_module(model, task)
        options = _own_options(task, options)
        settings, architecture = _sort_settings(settings, task, _config_fields(name, module))
        return cls(
            task,
            name,
            module,
            recipe,
            seed,
            freeze,
            table,
            options,
            settings,
            architecture,
            all_data,
            tensorboard,
        )

    @property
    def pretrained(self) -> bool:
        if self.module is not None:  # Whoever freezes a model has put weights into it that are worth keeping.
            return self.module.pretrained or bool(self.freeze)
        return self.model is not None and not is_architecture_name(self.model)

    def inherited_record(self) -> frozenset[str]:
        """What the model to start from has learned from."""
        if self.module is not None:
            return self.module.learned_from
        return find_record(self.model) if self.model and self.pretrained else frozenset()

    @property
    def module_config(self) -> dict[str, Any] | None:
        return None if self.module is None else asdict(self.module.config)


def _name_and_module(model: PathLike | nn.Module | None, task: str) -> tuple[str | None, Classifier | None]:
    if not isinstance(model, nn.Module):
        return os.fspath(model) if model else None, None
    module = unwrapped(model)
    if not isinstance(module, Classifier):
        raise ValueError(
            f"a {type(module).__name__} could not be saved and loaded. Make it a subclass of "
            "vit.classifier.Classifier and call vit.register, or train it with Trainer"
        )
    check_trainable(module)
    if module.task != task:
        module = module.without_pretraining_parts()
    return family_of(module.config), module


def _config_fields(name: str | None, module: Classifier | None) -> set[str]:
    """The settings of a model that may be the user's own variant. Nothing is downloaded to find them."""
    if module is not None:
        return set(asdict(module.config))
    if name and (is_architecture_name(name) or Path(name).expanduser().exists()):
        with suppress(ValueError):  # It is one of timm's, or it is refused when it is built.
            return set(asdict(find_config(name)))
    return set()


def _sort_settings(
    settings: dict[str, Any], task: str, config_fields: set[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The recipe's settings, and the model's. A name that both have needs "recipe." or "model." in front."""
    recipe_fields = set(recipe_settings(find_task(task).recipe_type))
    # These two are arguments of `vit.train` as well, so they always mean the recipe's.
    ambiguous = (recipe_fields & config_fields) - {"epochs", "precision"}
    for_recipe = {}
    for_model = {}
    for name, value in settings.items():
        if name in ambiguous:
            raise ValueError(f"both the recipe and the model have {name}: set recipe.{name} or model.{name}")
        if name.removeprefix("recipe.") in recipe_fields:
            for_recipe[name.removeprefix("recipe.")] = value
        else:
            for_model[name.removeprefix("model.")] = value
    refuse_unknown(for_model, own=config_fields)
    return for_recipe, for_model


def _take_options(settings: dict[str, Any]) -> dict[str, str]:
    """Remove from `settings` those that are options of any task."""
    known = {name for task in all_tasks() for name in task.default_options}
    return {name: os.fspath(settings.pop(name)) for name in sorted(known & settings.keys())}


def _implied_task(options: dict[str, str], table: TableOptions) -> str:
    for name in TASKS:
        if find_task(name).is_implied_by(options, table):
            return name
    return DEFAULT_TASK


def task_for_data(data: PathLike, request: Request, note: Callable[[str], None]) -> str:
    """For a request that named no task: the one that the data is meant for, or else the request's."""
    if request.task != DEFAULT_TASK:  # The options imply it, and it refuses data that it cannot take.
        return request.task
    glance = Glance(Path(data).expanduser(), request.table)
    for name in TASKS:
        if evidence := find_task(name).evidence_in(glance):
            note(f"The task is {name}, since {evidence}. --task chooses another.")
            return name
    return request.task


def _own_options(task: str, options: dict[str, str]) -> dict[str, str]:
    """Another task's option is refused, unless it is "none", which says not to use that task."""
    own = find_task(task).default_options
    for name, value in options.items():
        if name not in own and value != "none":
            raise ValueError(f"the task {task} takes no {name}")
    return {name: value for name, value in options.items() if name in own}
