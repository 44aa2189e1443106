"""What a table's label columns hold: a class, several labels, or measurements."""

import math
import re
from collections import Counter
from collections.abc import Collection
from statistics import median
from typing import Literal, NamedTuple

import pandas as pd

from vit.data.names import value_key, words_of
from vit.data.tables.fields import any_number, looks_numeric, missing_labels
from vit.data.tables.options import LabelKind

YES = {"1", "yes", "y", "x", "✓", "wahr", "vrai", "verdadero", "verdadeiro"}
NO = {"0", "no", "n", "falsch", "faux", "falso"}
OTHER_SEPARATORS = ";|"  # between labels, where a comma is part of a name

FEW_CLASSES = 12  # So few whole numbers are digits or grades.
MANY_ROWS = 5  # for each number, if the numbers stand for classes
CLASS_WORDS = {"class", "category", "id", "index", "idx", "code"}
MEASURE_WORDS = {"age", "year", "years", "months", "days", "count", "price", "cost", "angle", "degrees"}
MEASURE_WORDS |= {"weight", "mass", "height", "width", "length", "diameter", "area", "volume", "distance"}
# Such as "12.5 kg", "$1,200", "45%" or ">90".
WITH_UNIT = re.compile(r"(?:[<>≤≥~$€£¥] ?)?([-+−]?\d[\d.,]*) ?((?:[^\W\d]|[%°$€£¥/])[\w°/]*|)")


class Finding(NamedTuple):
    kind: LabelKind | Literal["unclear"]
    reason: str  # for the user


def find_kind(table: pd.DataFrame) -> Finding:
    """`table` has only the label columns."""
    if len(table.columns) > 1:
        return _kind_of_several(table)
    cells = table.iloc[:, 0]
    counts = Counter(cells[~missing_labels(cells)])
    about = f"the column {cells.name!r} holds"
    if example := _example_of_list(counts):
        return Finding("labels", f"{about} several labels in a cell, such as {example!r}")

    numbers = _numbers_among(counts)
    decimals = [text for text, number in numbers.items() if not number.is_integer()]
    if decimals:
        return Finding("measurements", f"{about} measurements, such as {decimals[0]!r}")
    rows_of: Counter[float] = Counter()
    for text, number in numbers.items():
        rows_of[number] += counts[text]
    are_codes = any(re.match(r"0\d", text) for text in numbers)  # such as 007
    if rows_of and not are_codes and _may_be_measured(rows_of, set(words_of(cells.name))):
        return Finding(
            "unclear",
            f"{about} {len(rows_of):,} different whole numbers in {rows_of.total():,} rows, "
            "which could be measurements or classes",
        )
    # Such as 5'11" or "3.2 ± 0.1". Few of these come twice, as a class must.
    odd = [text for text in counts if text[0].isdecimal() and counts[text] == 1 and text not in numbers]
    if len(odd) > max(FEW_CLASSES, len(counts) / 2):
        return Finding(
            "unclear", f"{about} values such as {odd[0]!r}, which could be measurements or classes"
        )
    return Finding("classes", f"{about} one class for each image")


def _kind_of_several(table: pd.DataFrame) -> Finding:
    """A stray word does not decide. It is reported when the cells are read."""
    about = f"the columns {', '.join(table.columns)} hold"
    numbers = {any_number(cell) for name in table.columns for cell in table[name].unique()}
    # -1 means "no" in some data sets and "unsure" in others, and a measurement in neither.
    if numbers - {None, -1, 0, 1}:
        return Finding("measurements", f"{about} numbers")
    return Finding("labels", f"{about} a label each")


def yes_or_no(cell: str) -> float:
    """1 or 0, and NaN for anything else."""
    number = any_number(cell)
    if number == 1 or value_key(cell) in YES:
        return 1.0
    return 0.0 if number == 0 or value_key(cell) in NO else math.nan


def labels_in(cell: str, separators: str) -> list[str]:
    """The labels in a cell such as "itch; grew", or in "['itch', 'grew']", as pandas writes a list."""
    if cell.startswith("[") and cell.endswith("]"):
        parts = [part.strip().strip("'\"") for part in cell[1:-1].split(",")]
    else:
        parts = [part.strip() for part in re.split(f"[{separators}]", cell)]
    return [part for part in parts if part]


def separators_in(cells: Collection[str]) -> str:
    """Beside a semicolon or a bar, a comma is part of a name."""
    return OTHER_SEPARATORS if any(";" in cell or "|" in cell for cell in cells) else ","


def combines_words(cells: Collection[str]) -> bool:
    """Whether spaces may part labels, as in "haze primary water": a few words make up many different cells.

    Names such as "golden retriever" are the other way round, since most bring a word of their own.
    """
    if any(re.search(r"[,;|\[]", cell) for cell in cells):
        return False
    combinations = _sets_of_words(cells)
    return len(combinations) > len(frozenset().union(*combinations))


def _sets_of_words(cells: Collection[str]) -> set[frozenset[str]]:
    return {frozenset(cell.casefold().split()) for cell in cells if cell}


def _example_of_spaced_list(cells: Collection[str]) -> str | None:
    """Names such as "queen of hearts" combine a few words too, but follow a pattern or two."""
    combinations = _sets_of_words(cells)
    lengths = {len(words) for words in combinations}
    each_stands_alone = all(frozenset([word]) in combinations for words in combinations for word in words)
    if len(lengths) > 2 or each_stands_alone:
        return next(cell for cell in cells if len(cell.split()) > 1)
    return None


def _example_of_list(counts: Counter[str]) -> str | None:
    """A cell with several labels, if the column has any."""
    if combines_words(counts):
        return _example_of_spaced_list(counts)
    separators = separators_in(counts)
    parts = {cell: [value_key(part) for part in labels_in(cell, separators)] for cell in counts}
    lists = [cell for cell in counts if len(parts[cell]) > 1]
    # 1,5 is a number, and so is 1,250,000.
    examples = [cell for cell in lists if not looks_numeric(cell) and not WITH_UNIT.fullmatch(cell)]
    examples += [cell for cell in lists if re.fullmatch(r"\d+(,\d+){2,}", cell) and not looks_numeric(cell)]
    if not examples:
        return None
    if separators != "," or examples[0].startswith("["):
        return examples[0]

    # Labels turn up in other company. The parts of a name such as "tabby, tabby cat" do not.
    cells_with = Counter(part for labels in set(map(frozenset, parts.values())) for part in labels)
    recurs: Counter[bool] = Counter()
    for cell in lists:
        for part in parts[cell]:
            recurs[cells_with[part] > 1] += counts[cell]
    # Nor does "apple, healthy" beside "corn, rust" list labels: every cell has the same number of parts.
    lengths = {len(labels) for labels in parts.values()}
    is_spaced_like_a_name = all(", " in cell for cell in lists)
    if is_spaced_like_a_name:
        return examples[0] if recurs[True] > recurs[False] and len(lengths) > 1 else None
    return examples[0] if recurs[True] >= recurs[False] else None


def _numbers_among(counts: Counter[str]) -> dict[str, float]:
    """The number in each cell that has one. It is empty unless the column is one of numbers."""
    numbers = {text: number for text in counts if (number := any_number(text)) is not None}
    with_units = {
        text: match for text in counts.keys() - numbers.keys() if (match := WITH_UNIT.fullmatch(text))
    }
    units = {match[2].casefold() for match in with_units.values()}
    # A few doses such as "2.5 mg" are classes, and so are codes such as 1a, 1b and 2c.
    if len(counts) > FEW_CLASSES and len(units) <= 2:
        for text in sorted(with_units):
            if (number := any_number(with_units[text][1])) is not None:
                numbers[text] = number
    are_most_rows = 2 * sum(counts[text] for text in numbers) > counts.total()
    return numbers if are_most_rows and 2 * len(numbers) >= len(counts) else {}


def _may_be_measured(rows_of: Counter[float], header: set[str]) -> bool:
    """`rows_of` counts the rows of each whole number, and `header` has the words of the column's name."""
    if len(rows_of) <= 2 or header & CLASS_WORDS:
        return False
    if header & MEASURE_WORDS:
        return True
    usual = median(rows_of.values())
    # Classes are numbered from 0 or 1, with hardly a gap.
    is_numbered = min(rows_of) in (0, 1) and max(rows_of) <= 1.1 * len(rows_of)
    if len(rows_of) <= FEW_CLASSES:
        return usual == 1 and not is_numbered
    # Measurements thin out towards their ends.
    is_even = min(rows_of.values()) >= usual / 10
    return not (is_numbered and is_even and usual >= MANY_ROWS)
