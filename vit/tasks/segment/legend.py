"""How a data set's masks spell its classes. A model keeps this, to read further masks and to write its own."""

from dataclasses import dataclass
from typing import Literal

from vit.checks import check_choice

IGNORE = 255  # In a map of class numbers, a pixel that counts in neither the loss nor the scores.
MOST_CLASSES = IGNORE  # So a class number fits in one byte.


def is_no_class(name: str) -> bool:
    """Whether pixels of this name are to be ignored. LabelMe writes __ignore__."""
    return name.strip("_ ").casefold() in ("unlabeled", "unlabelled", "void", "ignore")


@dataclass(frozen=True)
class Legend:
    # Whether a value is a grey level, an index into a palette, or a colour as 0xRRGGBB.
    kind: Literal["grey", "palette", "colour"]
    values: tuple[int, ...]  # one for each class, in the order of the model's labels
    colours: tuple[int, ...] = ()  # each class's 0xRRGGBB in pictures, if the data gives it one
    ignored: tuple[int, ...] = ()  # the values that are known to stand for no class

    def __post_init__(self) -> None:
        check_choice(self, kind=("grey", "palette", "colour"))
        for name in ("values", "colours", "ignored"):
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives back lists.
            largest = 0xFFFFFF if name == "colours" or self.kind == "colour" else 0xFFFF
            if not all(isinstance(value, int) and 0 <= value <= largest for value in getattr(self, name)):
                raise ValueError(f"a legend's {name} must be whole numbers from 0 to {largest}")
