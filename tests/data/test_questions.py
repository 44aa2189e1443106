"""What a table must be told, and which of its fields are used."""

import re
import shlex

import pandas as pd
import pytest

from vit.data.tables.options import TableNeeds, TableOptions
from vit.tasks.classify.sources import open_data
from vit.training.request import Request

ROWS = range(24)
FIELDS = {"Age": [30 + row * 7 % 13 for row in ROWS], "itch": [row % 5 == 0 for row in ROWS]}


@pytest.fixture
def read(tmp_path):
    def read(columns, needs=TableNeeds(features=True), **options):  # noqa: B008
        for row in ROWS:
            (tmp_path / f"{row}.png").touch()
        table = {"photo": [f"{row}.png" for row in ROWS], "finding": ["a", "a", "b", "b"] * 6} | columns
        pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
        return open_data(tmp_path / "table.csv", TableOptions.take(options), needs=needs)["train"]

    return read


def test_one_message_asks_for_all_that_is_missing_and_its_answers_are_enough(read):
    columns = FIELDS | {
        "mask": [f"{row}.png" for row in ROWS],
        "case id": [f"C{100 + row // 2}" for row in ROWS],
        "is_valid": [row < 4 for row in ROWS],
    }
    with pytest.raises(ValueError) as refusal:
        read(columns)
    message = str(refusal.value)
    assert "--image-column" in message and "--label-column" in message and "\n" not in message
    answers = {
        f"{role}_column": shlex.split(re.search(f"Give --{role}-column ([^,]+),", message)[1])[0]
        for role in ("group", "split")
    }
    train = read(columns, image_column="photo", label_column="finding", **answers)
    assert len(train) == 20 and len(set(train.groups)) == 10


@pytest.mark.parametrize(
    "options, used",
    [
        ({"exclude_columns": "ITCH"}, ["Age"]),
        ({"exclude_columns": "itch", "feature_columns": "itch, age"}, ["age"]),
        ({"exclude_columns": "itch,age"}, []),
        ({"feature_columns": "none"}, []),
    ],
)
def test_columns_are_left_out(options, used, read):
    needs = TableNeeds(features=True, may_lack_features=True)
    assert list(read(FIELDS, needs, label_column="finding", **options).fields) == used


def test_a_misspelt_column_is_not_used_in_silence(read):
    with pytest.raises(ValueError, match="no column 'itchy'"):
        read(FIELDS, label_column="finding", exclude_columns="itchy")


def test_leaving_out_a_column_asks_for_the_others():
    assert Request.of(exclude_columns="biopsed").task == "fuse"
    assert Request.of(feature_columns="none", preset="pad-ufes-20").task == "classify"
