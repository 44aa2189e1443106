"""The names that `--set` takes."""

from collections.abc import Iterable
from dataclasses import fields
from difflib import get_close_matches

from vit.registry import all_tasks
from vit.variants import FAMILIES


def recipe_settings(recipe_type: type) -> list[str]:
    return [field.name for field in fields(recipe_type) if field.name != "architecture"]


def model_settings() -> dict[str, list[str]]:
    """By family. The number of classes follows from the data."""
    return {
        family: [field.name for field in fields(config_type) if field.name != "num_classes"]
        for family, (config_type, _) in FAMILIES.items()
    }


def refuse_unknown(names: Iterable[str], own: Iterable[str]) -> None:
    """Catch a name that no recipe and no model has, before any work is done. `own` are known too."""
    known = {"num_classes", *own}.union(*model_settings().values())
    for task in all_tasks():
        known.update(recipe_settings(task.recipe_type), task.model_settings)
    for name in names:
        if name not in known:
            guesses = _guesses(name, sorted(known))
            guess = f" Did you mean {' or '.join(guesses)}?" if guesses else ""
            raise ValueError(f"there is no setting {name}.{guess} `vit train --list-settings` lists them")


def _guesses(name: str, known: list[str]) -> list[str]:
    """Those of which it is the initials, as lr is, or a part; or else the one that is spelled most like it."""
    name = name.removeprefix("recipe.").lower()
    abbreviated = [each for each in known if name == "".join(word[:1] for word in each.split("_"))]
    containing = [each for each in known if len(name) > 3 and name in each]
    return abbreviated or containing[:3] or get_close_matches(name, known, n=1, cutoff=0.7)
