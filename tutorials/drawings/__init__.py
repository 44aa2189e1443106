"""The sources of the diagrams in tutorials/figures. `python -m tutorials.drawings` draws them all.

Each module here has a dictionary `DRAWINGS`, from a file's name to the function that draws it.
"""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from tutorials.drawings.kit import Drawing

FIGURES = Path(__file__).parents[1] / "figures"


def every_drawing() -> dict[str, Callable[[], Drawing]]:
    found = {}
    for module in pkgutil.iter_modules(__path__):
        if module.name in ("maps", "tasks") or module.name.startswith("lesson_"):
            found |= import_module(f"{__name__}.{module.name}").DRAWINGS
    return found
