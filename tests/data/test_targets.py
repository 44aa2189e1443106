"""Telling classes, lists of labels and measurements apart, and reading the last two."""

from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks.tables import write_table
from vit.data.dataset import with_validation
from vit.data.held_out import identified
from vit.data.tables.image_table import kind_of_labels
from vit.data.tables.label_kinds import find_kind
from vit.data.tables.one_hot import marked_classes
from vit.data.tables.options import TableNeeds, TableOptions
from vit.data.tables.sheets import read_table
from vit.data.tables.targets import read_targets
from vit.tasks.classify.sources import open_data

AGES = np.random.default_rng(0).normal(60, 16, 20_000).clip(0).astype(int).tolist()


def frame(**columns):
    table = pd.DataFrame({name: list(map(str, cells)) for name, cells in columns.items()})
    return table.set_axis(table.index + 2)


def read(kind, known=(), **columns):
    needs = TableNeeds(labels=kind, classes=known, only_scored=bool(known))
    return read_targets(frame(**columns), needs, lambda text: None).to_dict("list")


@pytest.mark.parametrize(
    "kind, cells",
    [
        ("classes", ["cat", "dog", "NA"]),
        ("classes", list(range(10))),
        ("classes", ["1.0", "2.0", "3,0"] * 3),
        ("classes", [10, 20, 30, 50] * 5),
        ("classes", list(range(1000)) * 5),
        ("classes", [f"{n:03}" for n in range(40)]),
        ("classes", ["2.5 mg", "5 mg", "10 mg"] * 9),
        ("classes", [f"{n}{letter}" for n in range(9) for letter in "abc"] * 2),
        ("classes", ["tabby, tabby cat", "tiger cat", "maillot", "maillot, tank suit", "lynx, catamount"]),
        ("classes", ["nevus", "nevus, atypical", "melanoma", "melanoma, in situ"]),
        ("classes", ["apple, healthy", "apple, rust", "corn, healthy", "corn, rust"]),
        ("classes", ["basal cell carcinoma", "squamous cell carcinoma", "actinic keratosis", "nevus"]),
        ("classes", ["joker", *(f"{rank} of {suit}" for rank in range(2, 11) for suit in "♠♥♦♣")] * 2),
        ("classes", ["orange", "orange juice", "apple", "apple juice"]),
        ("labels", ["cloudy", "clear primary", "haze primary", "haze primary water", "clear water", "clear"]),
        ("labels", ["16 0", "7 1 0", "1", "7 1", "0", "16"]),
        ("labels", ["cat", "dog", "cat dog"]),
        ("labels", ["itch;grew", "itch", ""]),
        ("labels", ["itch | grew", "hurt"]),
        ("labels", ["itch,grew", "itch", "hurt"]),
        ("labels", ["itch, grew", "itch", "grew", "grew, hurt"]),
        ("labels", ["1,2", "2", "1,2,14", "14"]),
        ("labels", ["['itch', 'grew']", "[]"]),
        ("measurements", [0.5, 1, 1.5] * 9),
        ("measurements", ["1,5", "2", "2,1", "5,2"]),
        ("measurements", ["1e-06", "3e-06"]),
        ("measurements", ["1,250,000.5", "2.25", "inf"]),
        ("measurements", [f"{n},5 kg" for n in range(20)]),
        ("measurements", [f"{n},5 kg/m2" for n in range(20)]),
        ("unclear", [f"{n}.5 ± 0.1" for n in range(20)]),
        ("unclear", AGES[:150]),
        ("unclear", AGES),
        ("unclear", [*AGES[:150], ">90", "unknown"]),
        ("unclear", [f"${n},250,000" for n in range(1, 30)]),
        ("unclear", [1200, 860, 4300, 990]),
    ],
)
def test_the_kind_of_one_column(kind, cells):
    assert find_kind(frame(target=cells)).kind == kind


def test_a_header_settles_what_the_numbers_leave_open():
    assert find_kind(frame(angle=list(range(360)) * 5)).kind == "unclear"
    assert find_kind(frame(class_id=AGES[:150])).kind == "classes"


def test_the_kind_of_several_columns():
    assert find_kind(frame(a=["TRUE", "false", "UNK"], b=[0, "1.0E+00", ""])).kind == "labels"
    assert find_kind(frame(a=[0, 1], b=[3, 7])).kind == "measurements"


def test_an_empty_list_has_no_labels_and_na_is_not_known():
    found = read("labels", tags=["itch ; Grew", "", "NA", "grew|grew", "itch, grew"])
    np.testing.assert_equal(found, {"grew": [1, 0, nan, 1, 1], "itch": [1, 0, nan, 0, 1]})


def test_spaces_part_labels_but_not_names():
    found = read("labels", tags=["haze water", "haze", "water", ""])
    assert found == {"haze": [1, 1, 0, 0], "water": [1, 0, 1, 0]}
    assert read("labels", list(found), tags=["water Haze"]) == {"haze": [1], "water": [1]}
    assert list(read("labels", tags=["hot dog", "dog", "hot;dog"])) == ["dog", "hot", "hot dog"]
    assert read("labels", ["dog", "hot", "hot dog"], tags=["Hot dog"])["hot dog"] == [1]


def test_a_comma_stays_in_a_name():
    expected = {"dog": [1, 0], "tabby, tabby cat": [1, 1]}
    assert read("labels", tags=["tabby, tabby cat;dog", "tabby, tabby cat"]) == expected
    assert read("labels", list(expected), tags=["tabby, tabby cat"]) == {"dog": [0], "tabby, tabby cat": [1]}


@settings(max_examples=20)
@given(
    st.lists(st.sets(st.sampled_from(["a", "b c", "10"])), min_size=1), st.sampled_from([";", " | ", ", "])
)
def test_any_lists_come_back(rows, separator):
    found = read("labels", ["10", "a", "b c"], tags=[separator.join(sorted(row)) for row in rows])
    assert [{name for name in found if found[name][row]} for row in range(len(rows))] == rows


def test_an_empty_flag_is_no_only_where_nothing_else_is():
    assert read("labels", a=["x", "", ""], b=["", "X", ""]) == {"a": [1, 0, 0], "b": [0, 1, 0]}
    found = read("labels", a=["TRUE", "FALSE", ""], b=["UNK", "no", "1.0E+00"])
    np.testing.assert_equal(found, {"a": [1, 0, nan], "b": [nan, 0, 1]})
    with pytest.raises(ValueError, match="the column b never says no"):
        read("labels", a=[1, 0], b=[1, ""])


def test_measurements_in_any_notation():
    found = read("measurements", a=["1,5", "1.200,25", "", "−3"], b=["1e-6", "NA", "2", "#DIV/0!"])
    np.testing.assert_equal(found, {"a": [1.5, 1200.25, nan, -3], "b": [1e-6, nan, 2, nan]})


@pytest.mark.parametrize("cell", ["12 kg", "inf", "-Infinity", "1e999", "1e50", "tall", "<5", "5%"])
def test_what_is_no_measurement_is_named(cell):
    with pytest.raises(ValueError, match=f"row 3: '{cell}' in the column size"):
        read("measurements", size=[1.5, cell])


@pytest.mark.parametrize("cell", ["-1", "2", "maybe", "-"])
def test_what_is_no_flag_is_named(cell):
    with pytest.raises(ValueError, match=f"row 3: '{cell}' in the column b is not yes or no"):
        read("labels", a=[0, 1, 0], b=[1, cell, 0])


def test_a_trained_model_gets_its_own_columns():
    found = read("measurements", ["width", "height"], Height=[2], Width=[1])
    assert list(found.items()) == [("width", [1]), ("height", [2])]
    assert read("measurements", ["LABEL_0"], age=[40]) == {"LABEL_0": [40]}
    with pytest.raises(ValueError, match="name a column for each"):
        read("measurements", ["width", "height"], height=[2], depth=[1])
    with pytest.raises(ValueError, match="row 2: the label 'c' is not one"):
        read("labels", ["a", "b"], tags=["a;c"])


def test_validation_covers_the_range_and_parts_no_group_or_copy(tmp_path):
    table = write_table(tmp_path, ["target", "patient"], [[n + 0.5, f"P{n // 2}"] for n in range(60)])
    for index in range(0, 60, 4):
        (tmp_path / f"{index}.png").write_bytes((tmp_path / f"{index + 2}.png").read_bytes())
    found = open_data(table, TableOptions(), needs=TableNeeds(labels="measurements"))
    splits = with_validation(identified(found, frozenset()))
    train, validation = splits["train"], splits["validation"]
    assert not set(train.groups) & set(validation.groups)
    assert not set(train.digests()) & set(validation.digests())
    assert set(validation.targets["target"] // 20) == {0, 1, 2}
    for image, target in zip(validation.images, validation.targets["target"]):
        assert image.endswith(f"{int(target)}.png")


def test_a_group_with_a_measurement_of_its_own_is_noticed(tmp_path):
    table = write_table(tmp_path, ["target", "cow"], [[400.5 + n // 3, f"C{n // 3}"] for n in range(45)])
    with pytest.raises(ValueError, match="--group-column cow"):
        open_data(table, TableOptions(), needs=TableNeeds(labels="measurements"))


def test_a_split_without_any_label_is_not_scored(tmp_path):
    table = write_table(tmp_path, ["labels", "split"], [["a;b", "train"], ["", "train"], ["", "test"]])
    splits = open_data(table, TableOptions(), needs=TableNeeds(labels="labels"))
    assert {name: len(split) for name, split in splits.items()} == {"train": 2}


@settings(max_examples=10)
@given(st.lists(st.sampled_from("abc"), min_size=1), st.sampled_from([("1.0", "0.0"), ("x", "")]))
def test_a_column_for_each_class_gives_the_classes_back(classes, marks):
    yes, no = marks
    table = frame(**{name: [yes if own == name else no for own in classes] + ["NA"] for name in "abc"})
    assert list(marked_classes(table)) == [*classes, ""]


@pytest.mark.parametrize("a, b", [(1, 1), (0, 0), (1, "NA"), (1, 0.5)])
def test_one_row_without_exactly_one_mark_makes_them_no_classes(a, b):
    assert marked_classes(frame(a=[1, 0, a], b=[0, 1, b])) is None


def test_a_table_with_a_column_for_each_class_is_classified(tmp_path):
    table = write_table(tmp_path, ["MEL", "NV"], [[1, 0], [0, 1], [0, 1]])
    options = TableOptions(label_column="MEL,NV")
    assert kind_of_labels(table, options).kind == "classes"
    assert list(open_data(table, options)["train"].labels) == ["MEL", "NV", "NV"]
    assert not open_data(table, options, needs=TableNeeds(features=True, may_lack_features=True))[
        "train"
    ].fields
    assert list(open_data(table, options, needs=TableNeeds(labels="labels"))["train"].targets) == [
        "MEL",
        "NV",
    ]


def test_images_in_another_folder_get_one_line_that_names_the_option(tmp_path):
    table = write_table(tmp_path / "photos", ["label"], [["a"], ["b"]]).rename(tmp_path / "table.csv")
    with pytest.raises(ValueError, match=r"^.*none of its 2 images is found.* with --images$"):
        open_data(table)
    assert len(open_data(table, TableOptions(images=tmp_path / "photos"))["train"]) == 2


def test_a_failed_formula_is_not_known_and_is_pointed_out(tmp_path):
    rows = {"file": ["a.png", "b.png", "c.png", "#REF!"], "tags": ["a;b", "#REF!", "", "#REF!"]}
    pd.DataFrame(rows).to_excel(tmp_path / "table.xlsx", index=False)
    with pytest.warns(match="not known: 1, starting in row 3"):
        table = read_table(tmp_path / "table.xlsx")
    np.testing.assert_equal(read("labels", tags=table["tags"])["a"], [1, nan, 0])
