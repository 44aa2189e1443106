"""A table's feature columns as numbers and categories, however they were typed."""

import math
import re
from collections.abc import Collection
from functools import cache
from unicodedata import normalize

import numpy as np
import pandas as pd

from vit.data.names import tidy, usual_spellings, value_key

BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
# A label is also missing if a formula failed to find it, or in pandas' and R's other spellings.
MISSING_LABEL = re.compile(r"<na>|#na|-nan|#n/a n/a|#nv|#n/d|#(value|ref|div/0|num|null)!|#name\?")
DASHES = {"-", "--", "---", "–", "—", "−"}
SIGN = re.compile(r"\W+|\+\d|\d\+|(?i:pos|positive)")  # such as +, +/- or 2+
MOST_MIXED = 10  # A column of numbers and words with no more values than this is a set of categories.


def is_blank_text(text: str) -> bool:
    return text.casefold() in BLANKS


def missing_labels(labels: pd.Series, classes: Collection[str] = ()) -> pd.Series:
    """For each label, whether it only says that there is none. `classes` are those of a trained model."""
    values = set(labels.unique())
    markers = {text for text in values - DASHES if _marks_missing_label(text)}
    others = values.union(classes) - DASHES - markers
    # A dash means "negative" beside signs such as +, and as the only alternative to one class.
    if len(set(map(value_key, others))) > 1 and not any(map(SIGN.fullmatch, others)):
        markers |= DASHES
    return labels.isin(markers)


def _marks_missing_label(text: str) -> bool:
    if text in ("Na", "Nan"):  # Sodium and a bread are classes.
        return False
    return is_blank_text(text) or bool(MISSING_LABEL.fullmatch(text.casefold()))


def _values(cells: pd.Series, is_number: bool) -> list[str]:
    """The different cells that are not blank. Among categories, a dash may mean "negative"."""
    return [
        text for text in cells.unique().tolist() if not is_blank_text(text) or (text == "-" and not is_number)
    ]


def parse_number(text: str, decimal: str) -> float | None:
    """With `decimal` as the decimal mark. The other mark, a space or an apostrophe may part the thousands."""
    if not text.isascii() or not text.isprintable():
        text = re.sub(r"\s", " ", normalize("NFKC", text)).replace("−", "-")
    pattern, apart = _number_patterns(decimal)
    if not pattern.fullmatch(text):
        return None
    number = float(apart.sub("", text).replace(",", "."))
    return number if abs(number) < 1e100 else None


@cache
def _number_patterns(decimal: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A number with this decimal mark, and what may part its thousands."""
    apart = f"[{',' if decimal == '.' else '.'} '’]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({apart}\d{{3}})+)"
    number = rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"
    return re.compile(number), re.compile(apart)


def any_number(text: str) -> float | None:
    """With a decimal point if it can be read so, and otherwise with a decimal comma."""
    number = parse_number(text, ".")
    return parse_number(text, ",") if number is None else number


def looks_numeric(text: str) -> bool:
    return any_number(text) is not None


def read_fields(
    table: pd.DataFrame, numbers: Collection[str] | None = None, as_typed: bool = False
) -> dict[str, np.ndarray]:
    """Floats with NaN for a blank, or lower-case text with "" for one. `numbers` says which, if it is known.

    Categories that mean the same, such as TRUE and 1, get one spelling, unless they are wanted `as_typed`.
    """
    if numbers is None:
        numbers = [name for name in table.columns if _holds_numbers(table[name])]
        if not as_typed:  # A code such as 007 is text.
            numbers = [name for name in numbers if not table[name].str.fullmatch(r"0\d{2,}").any()]
    values = {name: _values(table[name], name in numbers) for name in table.columns}
    # A cell such as 6,5 can be read in one way only, and shows how its table writes decimals.
    marks = {mark for name in numbers for text in values[name] for mark in _only_mark(text)}
    if not marks and table.attrs.get("separator") == ";":  # where 1.200 is often twelve hundred
        marks = {".", ","}

    cells = {}
    for name in table.columns:
        if name in numbers:
            cells[name] = _numbers(table[name], values[name], marks)
        else:
            cells[name] = _categories(table[name], values[name], as_typed)
    return cells


def _numbers(column: pd.Series, values: list[str], marks: set[str]) -> np.ndarray:
    if all(text.casefold() in ("0", "1", "false", "true") for text in values):
        meaning = {text: float(value_key(text)) for text in values}
    else:
        own = {mark for text in values for mark in _only_mark(text)} or marks
        meaning = {text: _number(text, own, column) for text in values}
    return np.array([meaning.get(text, math.nan) for text in column.tolist()], dtype=float)


def _categories(column: pd.Series, values: list[str], as_typed: bool) -> np.ndarray:
    spelling = {text: tidy(normalize("NFKC", text)).casefold().removesuffix(".") for text in values}
    categories = [spelling.get(text, "") for text in column.tolist()]
    if not as_typed:
        usual = usual_spellings(categories, value_key)
        categories = [usual[category] for category in categories]
    return np.array(categories, dtype=object)


def _holds_numbers(cells: pd.Series) -> bool:
    """Whether it is meant to. Any word in such a column is then reported."""
    values = _values(cells, is_number=True)
    words = [text for text in values if not looks_numeric(text)]
    if len(words) >= len(values) / 2:
        return False
    return len(values) > MOST_MIXED or cells.isin(words).sum() <= 1  # one alone is a slip


def _only_mark(text: str) -> list[str]:
    possible = [decimal for decimal in ".," if parse_number(text, decimal) is not None]
    return possible if len(possible) == 1 else []


def _number(text: str, marks: set[str], column: pd.Series) -> float:
    """`marks` are the decimal marks in use."""
    readings = {decimal: number for decimal in ".," if (number := parse_number(text, decimal)) is not None}
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if readings and len(marks) == 1:
        return readings[next(iter(marks))]
    if readings and not marks and "," not in text:
        return readings["."]
    problem = "could have a decimal mark or a thousands separator" if readings else "is not a number"
    raise ValueError(
        f"row {(column == text).idxmax()}: {text!r} in the column {column.name} {problem}. Write it like 1234.5"
    )
