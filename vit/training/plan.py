"""Every setting of a run: from a request to run.json, and back when the run is resumed."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vit.checks import check_at_least, check_choice
from vit.data.dataset import Split, Splits, fingerprints
from vit.data.tables.options import TableOptions
from vit.files import write_text
from vit.registry import all_tasks, find_task
from vit.speed.acceleration import WORTH_COMPILING
from vit.training.migrations import lift_plan
from vit.training.recipe import Recipe
from vit.training.request import Request

PLAN_VERSION = 2
# A run may be made longer, and the others suit it to its machine.
MAY_CHANGE_ON_RESUME = ("epochs", "accumulate", "compile", "precision", "gradient_checkpointing")


@dataclass(frozen=True)
class Plan:
    """A run's run.json. The recipe is written out in full, so resuming does not depend on today's recipes."""

    task: str
    model: str | None  # a checkpoint, the name of an architecture, or None for the recipe's own
    pretrained: bool
    freeze: bool
    seed: int
    recipe_name: str
    recipe: Any  # of the task's `recipe_type`
    options: dict[str, str]  # the task's own
    columns: dict[str, str | None]  # the table's, as the user named them
    fingerprints: dict[str, str]  # of the data's splits, before any is set aside for validation
    module_config: dict[str, Any] | None = None  # if the model was given as a module, whose family `model` is
    all_data: bool = False  # whether it learns from the validation images too

    def __post_init__(self) -> None:
        check_at_least(0, self, "seed")
        check_choice(self, pretrained=(True, False), freeze=(True, False), all_data=(True, False))
        for name in ("options", "columns", "fingerprints"):
            if not isinstance(value := getattr(self, name), dict):
                raise ValueError(f"{name} must be a dictionary, not {value!r}")
        if unknown := self.columns.keys() - asdict(TableOptions()).keys():
            raise ValueError(f"columns has an unknown entry {min(unknown)!r}")
        for name, value in (self.options | self.columns).items():
            if name != "version_1" and not isinstance(value, str | None):
                raise ValueError(f"{name} must be text, not {value!r}")

    @property
    def is_version_1(self) -> bool:
        """Such a run keeps the rules that it began with: how its data is read, fingerprinted and divided."""
        return bool(self.columns.get("version_1"))

    def is_for(self, splits: Splits) -> bool:
        """Whether this is the data that the run started with."""
        return fingerprints(splits, not self.is_version_1) == self.fingerprints

    def fixed_settings(self) -> dict[str, Any]:
        """All that stays the same from a run's first epoch to its last, by name."""
        settings = asdict(self)
        for name, value in settings.pop("recipe").items():
            if name not in MAY_CHANGE_ON_RESUME:
                settings[f"recipe.{name}"] = value
        return settings

    def read_as_before(self, table: TableOptions) -> TableOptions:
        """For resuming: other groups would set other images aside for validation."""
        for name, column in table.column_names().items():
            if column is not None:
                _require_same(name, column, self.columns.get(name))
        return table.or_else(self.columns | {"resumed": True})

    def describe_model(self) -> str:
        """In words, for the user."""
        if self.module_config is not None:
            return f"your {self.model} model, {'pretrained' if self.pretrained else 'from scratch'}"
        if self.pretrained:
            return str(self.model)
        if self.freeze:
            return f"{self.model}, frozen with RANDOM weights (a checkpoint has a name such as timm/resnet50.a1_in1k)"
        return f"{self.model or find_task(self.task).own_model} from scratch"

    def write(self, path: Path) -> None:
        write_text(path, json.dumps({"format_version": PLAN_VERSION, **asdict(self)}, indent=2))

    @classmethod
    def read(cls, path: Path) -> "Plan":
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format_version")
            if version > PLAN_VERSION:
                raise ValueError("it is from a newer version: upgrade vit-from-scratch")
            if version == 1:
                stored = lift_plan(stored)
            stored["recipe"] = find_task(stored["task"]).recipe_type(**stored["recipe"])
            return cls(**stored)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"cannot read {path}: {error}") from error


def new_plan(
    request: Request, train: Split, on_gpu: bool, fingerprints: dict[str, str] | None = None
) -> Plan:
    task = find_task(request.task)
    defaults = {name: value for name, value in task.default_options.items() if value is not None}
    name, recipe = task.choose_recipe(request, train, on_gpu)
    recipe = replace(recipe, architecture=recipe.architecture | request.architecture, **request.settings)

    # Compiling gains little on a CPU, and a short run does not repay it.
    if "compile" not in request.settings:
        is_long = recipe.epochs * len(train) >= WORTH_COMPILING
        recipe = replace(recipe, compile=recipe.compile and on_gpu and is_long)
    return Plan(
        task=request.task,
        model=request.model,
        pretrained=request.pretrained,
        freeze=bool(request.freeze),
        seed=request.seed or 0,
        recipe_name=name,
        recipe=recipe,
        options=defaults | request.options,
        columns=request.table.column_names(),
        fingerprints=fingerprints or {},
        module_config=request.module_config,
        all_data=request.all_data,
    )


def find_recipe(name: str, recipe_type: type[Recipe]) -> Any:
    """Tasks whose recipes have the same fields can use each other's."""
    recipes = {}
    for task in all_tasks():
        if task.recipe_type is recipe_type:
            recipes.update(task.recipes)
    if name not in recipes:
        raise ValueError(f"unknown recipe {name!r}: choose from {', '.join(recipes)}")
    return recipes[name]


def resumed_plan(plan: Plan, request: Request) -> Plan:
    """The stored plan, provided that nothing else is asked for now.

    The epochs may grow, and the settings that suit a run to its machine may change.
    """
    _require_same("task", request.task, plan.task)
    for name, asked, stored in [
        ("model", request.model, plan.model),
        ("config", request.module_config, plan.module_config),
        ("recipe", request.recipe, plan.recipe_name),
        ("seed", request.seed, plan.seed),
        ("freeze", request.freeze, plan.freeze),
        ("all_data", request.all_data or None, plan.all_data),
    ]:
        if asked is not None:
            _require_same(name, asked, stored)
    for name, asked in request.options.items():
        _require_same(name, asked, plan.options.get(name))
    for name, asked in request.architecture.items():
        _require_same(name, asked, plan.recipe.architecture.get(name))

    changes = {}
    for name, asked in request.settings.items():
        if name in MAY_CHANGE_ON_RESUME:
            changes[name] = asked
        else:
            _require_same(name, asked, getattr(plan.recipe, name))
    recipe = replace(plan.recipe, **changes)
    if recipe.epochs < plan.recipe.epochs:
        raise ValueError(
            f"cannot resume with {recipe.epochs} epochs: this run was planned for {plan.recipe.epochs}"
        )
    return replace(plan, recipe=recipe)


def _require_same(name: str, asked: Any, stored: Any) -> None:
    if difference := first_difference(name, asked, stored):
        name, asked, stored = difference
        raise ValueError(f"cannot resume with {name} {asked}: this run started with {stored}")


def first_difference(name: str, asked: Any, stored: Any) -> tuple[str, Any, Any] | None:
    """The name and both values, if they differ. Of two dictionaries, it is the first entry that differs."""
    asked = json.loads(json.dumps(asked))  # The stored value has been through JSON, which has no tuples.
    if isinstance(asked, dict) and isinstance(stored, dict):
        for key in asked | stored:
            if difference := first_difference(f"{name}.{key}", asked.get(key), stored.get(key)):
                return difference
        return None
    return None if asked == stored else (name, asked, stored)
