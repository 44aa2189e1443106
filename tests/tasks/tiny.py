"""What a task gives the contract test: `make(folder)` in tests/tasks/NAME/tiny.py returns one of these."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Tiny:
    data: Path  # with a test split. An odd number of examples tests that processes need not share evenly.
    settings: dict  # as for --set, with which a few epochs learn the data
    score: str  # It must reach `good` on the test split.
    good: float
    inputs: list  # for vit.predict
    is_right: object  # takes the list of vit.predict's results
    independent: bool  # whether an example's loss is the same whatever else is in its batch
    body: object = None  # makes a model with no head for `freeze=True`, if the task allows that
    # These settings, such as dropout, draw random numbers in the model.
    chance: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)  # further options of `vit train`
    epochs: int = 8
    # Patterns for the headings that `vit evaluate --out` gives the answers and the truth, if the task has one.
    answer_columns: str = "^(predicted|probability)"
    label_columns: str | None = "^label"
    images: list | None = None  # all that are scored, if `data` holds other pictures too
