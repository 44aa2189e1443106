"""Data that names its classes, beside a trained model that may not know them."""

import re
from collections.abc import Callable, Sequence

from vit.data.dataset import describe_classes
from vit.tasks.segment.data.listing import is_background
from vit.text import first_few

# What classes are called when nobody has named them. LABEL_1 is from transformers.
MADE_UP = re.compile(r"foreground|\d+|#[0-9a-f]{6}|LABEL_\d+")


def are_made_up(classes: Sequence[str]) -> bool:
    return all(is_background(name) or MADE_UP.fullmatch(name) for name in classes)


def report_unknown(
    unknown: Sequence[str], objects: Sequence[str], classes: Sequence[str], note: Callable[[str], None]
) -> None:
    """`objects` are the data's classes without its background, and `classes` are the model's."""
    if objects and set(objects) <= set(unknown):
        raise ValueError(f"the model does not know {first_few(objects)}: it has {describe_classes(classes)}")
    if unknown:
        note(f"The model does not know {first_few(unknown)}, so those pixels are left out of the scores.")
