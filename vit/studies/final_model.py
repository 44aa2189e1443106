"""The arguments of `vit train` for one model that is trained as a study's were, but on all of the rows."""

import os
from pathlib import Path
from typing import Any

from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.tasks.fuse.folds import WITHOUT_IMAGES
from vit.training.plan import Plan

# These settings are options of the command. Any other goes through --set.
OPTIONS = {"preset", "recipe", "epochs", "precision", "images", "feature_columns", "exclude_columns"}
OPTIONS |= TableOptions().column_names().keys()


def train_arguments(data: PathLike, settings: dict[str, Any], plan: Plan, method: str) -> list[str] | None:
    """All but --out. `settings` are those that the study was given. None if no command trains such a model."""
    if method in WITHOUT_IMAGES or plan.module_config is not None:
        return None
    name = os.fspath(data)
    words = [f"./{name}" if name.startswith("-") else name]
    settings = {name: value for name, value in settings.items() if value is not None}
    if plan.model:
        words += ["--model", plan.model]
    else:  # A recipe by name trains from scratch, whatever the default would be.
        settings["recipe"] = plan.recipe_name
    if plan.freeze:
        words.append("--freeze")
    if not plan.recipe.needs_validation:
        words.append("--all-data")
    if plan.seed:
        words += ["--seed", str(plan.seed)]
    if Path(data).expanduser().is_file():
        words += ["--fusion", "none" if method == "image" else method]

    for name, value in settings.items():
        if name in OPTIONS:
            words += [f"--{name.replace('_', '-')}", _as_typed(value)]
        else:
            words += ["--set", f"{name}={value}"]
    return words


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple):  # of columns
        return ",".join(value) or "none"
    return str(value)
