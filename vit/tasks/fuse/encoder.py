"""A table's rows as vectors. What the encoding needs to know is learned from the training rows alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from vit.data.dataset import Cells
from vit.data.names import known_spellings, value_key

MANY_ROWS = 5  # So many rows with no known category are no coincidence.
MOST_DEVIATIONS = 10  # It keeps one mistyped number from drowning all the others.


@dataclass(frozen=True)
class Field:
    """A number, which is standardised, or a category, which is one-hot. A blank or unseen value is all zeros."""

    name: str
    categories: Sequence[str] | None = None
    mean: float = 0.0
    std: float = 0.0  # 0 if the training rows had one value or none, and so nothing was learned of it

    def __post_init__(self) -> None:
        names = [self.name, *(self.categories or ())]
        if isinstance(self.categories, str) or not all(isinstance(name, str) for name in names):
            raise ValueError(
                f"the field {self.name!r} needs text for its name, and a list of text for its categories"
            )
        if not isinstance(self.mean, Real) or not isinstance(self.std, Real):
            raise ValueError(f"the field {self.name!r} needs numbers for its mean and std")

    @property
    def width(self) -> int:
        return 1 if self.categories is None else max(1, len(self.categories))

    def encode(self, cells: np.ndarray) -> np.ndarray:
        if self.categories is None and self.std:
            standardised = np.nan_to_num((cells - self.mean) / self.std)
            return standardised.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)[:, None]
        if not self.categories:
            return np.zeros((len(cells), 1))
        return self.respell(cells)[:, None] == np.array(self.categories, dtype=object)

    def respell(self, cells: np.ndarray) -> np.ndarray:
        """The categories as the training rows spelt them: 1 becomes "true" if they said TRUE."""
        spelling = known_spellings(cells, self.categories or (), value_key)
        return np.array([spelling[cell] for cell in cells], dtype=object)


def is_blank(cells: np.ndarray) -> np.ndarray:
    return cells == "" if cells.dtype == object else np.isnan(cells)


def fit(table: Cells) -> tuple[Field, ...]:
    fields = []
    for name, cells in table.items():
        known = cells[~is_blank(cells)]
        if cells.dtype == object:
            fields.append(Field(name, categories=sorted(set(known))))
        else:
            fields.append(
                Field(name, None, float(known.mean()), float(known.std())) if len(known) else Field(name)
            )
    return tuple(fields)


def encode(fields: Sequence[Field], table: Cells) -> Tensor:
    """(rows, the fields' widths added up)."""
    return torch.from_numpy(
        np.hstack([field.encode(table[field.name]) for field in fields]).astype(np.float32)
    )


def random_cells(fields: Sequence[Field], count: int) -> Cells:
    """Rows that could have been among the training rows, drawn by PyTorch's generator."""
    table = {}
    for field in fields:
        if field.categories is None:
            table[field.name] = field.mean + field.std * torch.randn(count).double().numpy()
        else:
            choices = np.array([*field.categories, ""], dtype=object)
            table[field.name] = choices[torch.randint(len(choices), (count,)).numpy()]
    return table


def check_cells(fields: Sequence[Field], table: Cells) -> None:
    """Whether new rows are written as the training rows were."""
    for field in fields:
        if field.categories is None and field.std:
            _check_unit(field, table[field.name])
    check_categories(fields, table)


def _check_unit(field: Field, cells: np.ndarray) -> None:
    """If most of a column is far from all that training saw, it has another unit, such as days for years."""
    filled = cells[~is_blank(cells)]
    far = filled[np.abs(filled - field.mean) > MOST_DEVIATIONS * field.std]
    if len(far) <= len(filled) / 2:
        return
    problem = (
        f"the column {field.name} has numbers such as {far[0]:,.6g}, and training had "
        f"{field.mean:,.4g} ± {field.std:,.4g}"
    )
    if len(set(far)) >= MANY_ROWS:
        raise ValueError(f"{problem}. Write them in the unit of training, or leave the cells empty")
    warnings.warn(f"{problem}: is the unit the same?", stacklevel=2)


def check_categories(fields: Sequence[Field], table: Cells) -> None:
    """A new category counts as a blank. A column of nothing else may be coded in another way than in training.

    That takes some evidence: many rows, or as many new categories as the model has, such as f and m.
    """
    for field in fields:
        if field.categories is None:
            continue
        found = set(field.respell(table[field.name])) - {""}
        unseen = found - set(field.categories)
        listed = ", ".join(sorted(unseen)[:5])
        has_many_rows = np.count_nonzero(~is_blank(table[field.name])) >= MANY_ROWS
        replaces_all = len(unseen) >= max(2, len(field.categories))
        if field.categories and unseen == found and (has_many_rows or replaces_all):
            raise ValueError(
                f"the model knows no value in the column {field.name}: it has {listed}, and training had "
                f"{', '.join(field.categories[:10])}. Write them as in training, or leave the cells empty"
            )
        if unseen:
            warnings.warn(
                f"{field.name}: the model has not seen {listed}, and takes it for a blank", stacklevel=2
            )


def blanks(table: Cells) -> Cells:
    """The table with nothing left in it but which cells are empty."""
    return {name: is_blank(cells).astype(float) for name, cells in table.items()}


def describe(cells: Cells) -> str:
    numbers = [name for name, column in cells.items() if column.dtype != object]
    categories = [name for name in cells if name not in numbers]
    return f"Numbers: {', '.join(numbers) or 'none'}. Categories: {', '.join(categories) or 'none'}."
