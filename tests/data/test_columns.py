"""What a table's columns are taken for: labels, groups, splits and features."""

import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.data.names import group_key
from vit.data.tables.fields import read_fields
from vit.data.tables.identifiers import is_serial_number, looks_like_group
from vit.data.tables.listing import read_listings
from vit.data.tables.options import TableNeeds, TableOptions
from vit.data.tables.sheets import read_table
from vit.tasks.classify.sources import open_data
from vit.tasks.fuse import encoder

ROWS = np.arange(120)
PERSON = ROWS // 4
LABELS = np.array(["a", "b"])[PERSON % 2]
AGES = np.random.RandomState(0).randint(20, 80, len(ROWS))
FILES = [f"{row}.png" for row in ROWS]


@pytest.fixture
def read(tmp_path):
    """Writes these columns beside an image and a label, and reads them back. `read.notes` is what was said."""
    for name in FILES:
        (tmp_path / name).touch()

    def read(columns, features=False, **options):
        path = tmp_path / "table.xlsx"
        if columns is not None:
            path = tmp_path / "table.csv"
            pd.DataFrame({"image": FILES, "label": LABELS} | columns).to_csv(path, index=False)
        return open_data(path, TableOptions.take(options), read.notes.append, TableNeeds(features=features))

    read.notes = []
    return read


def sizes(splits):
    return {name: len(split) for name, split in splits.items()}


@pytest.mark.parametrize(
    "name, values",
    [
        ("case_id", [f"C{n}" for n in PERSON]),
        ("hospital_number", 804100 + 7 * PERSON),
        ("prontuário", 804100 + 7 * PERSON),
        ("Fallnummer", 17 + PERSON),
        ("患者", 1 + PERSON),
        ("dossier", [f"{3 * n:04}" for n in PERSON]),
        ("kartoteka", 37 * PERSON**2 + 11 + PERSON),
        ("nome", [f"Maria {chr(97 + n // 6)}{chr(97 + n % 6)}" for n in PERSON]),
    ],
)
def test_a_repeated_identifier_in_any_language_is_not_ignored(name, values, read):
    for features in (False, True):
        with pytest.raises(ValueError, match=f"--group-column '?{name}"):
            read({name: values, "age": AGES}, features)
    train = read({name: values, "age": AGES}, features=True, group_column=name)["train"]
    assert list(train.fields) == ["age"] and len(set(train.groups)) == 30
    assert f"grouped by {name}, into 30 groups" in read.notes[-1]


@pytest.mark.parametrize("group_column", ["none", "patient"])
def test_a_hospital_number_is_no_feature_whatever_the_groups_are(group_column, read):
    columns = {"病历": 804100 + 7 * PERSON, "patient": PERSON, "age": AGES}
    assert list(read(columns, features=True, group_column=group_column)["train"].fields) == ["age"]


def test_a_patient_column_that_never_repeats_does_not_hide_one_that_does(read):
    with pytest.raises(ValueError, match="--group-column case_id"):
        read({"subject": ROWS, "case_id": PERSON})


@pytest.mark.parametrize("name", ["Patient ID", "subject", "Pat. No."])
def test_a_patient_column_is_the_group_without_being_named(name, read):
    train = read({name: PERSON, "age": AGES}, features=True)["train"]
    assert list(train.fields) == ["age"] and len(set(train.groups)) == 30


def test_a_row_without_its_patient_is_refused(read):
    with pytest.raises(ValueError, match="row 2: no patient"):
        read({"patient": ["", *PERSON[1:]]})


def test_ordinary_columns_are_no_groups(read):
    read({"class_id": PERSON % 2, "age": 20 + PERSON, "site": ROWS % 5, "width": 640 + 32 * PERSON})
    assert read.notes == ["The rows are not grouped by any column."]


@given(st.integers(0, 1000), st.integers(40, 400), st.sampled_from([(55, 15), (130, 20), (3300, 500)]))
def test_measurements_under_an_unknown_name_are_not_identifiers(seed, rows, scale):
    chance = np.random.RandomState(seed)
    cells = pd.Series(chance.normal(*scale, rows).clip(2).astype(int).astype(str), name="x")
    labels = pd.Series(chance.choice(["a", "b"], rows))
    assert not looks_like_group(cells, labels) and not is_serial_number(cells)


@given(st.integers(0, 1000), st.integers(15, 60), st.integers(4, 9))
def test_shuffled_serial_numbers_are_groups_whatever_the_labels(seed, people, digits):
    chance = np.random.RandomState(seed)
    numbers = chance.randint(10 ** (digits - 1), 10**digits, people)
    cells = pd.Series(chance.permutation(numbers.repeat(3)).astype(str), name="x")
    assert looks_like_group(cells, pd.Series(chance.choice(["a", "b"], len(cells))))


@pytest.mark.parametrize(
    "name, train, test",
    [("usage", "Training Set", "TEST_SET"), ("conjunto", "treino", "teste"), ("x", "trn", "hold-out")],
)
def test_a_split_column_is_used_whatever_its_name_and_spelling(name, train, test, read):
    assert sizes(read({name: np.where(ROWS < 100, train, test)})) == {"train": 100, "test": 20}


@pytest.mark.parametrize(
    "train, test", [("", "test"), ("train", "NA"), ("Training", "PublicTest"), ("fit", "test"), ("tr", "te")]
)
def test_a_split_column_with_unclear_cells_is_refused(train, test, read):
    columns = {"usage": np.where(ROWS < 100, train, test)}
    with pytest.raises(ValueError, match="not train, val or test"):
        read(columns)
    assert sizes(read(columns, split_column="none")) == {"train": 120}


@pytest.mark.parametrize(
    "name, expected",
    [("is_valid", {"validation": 20, "train": 100}), ("isTrain", {"train": 20, "test": 100})],
)
def test_a_column_of_flags_must_be_named(name, expected, read):
    with pytest.raises(ValueError, match=f"--split-column {name}"):
        read({name: ROWS < 20})
    assert sizes(read({name: ROWS < 20}, split_column=name)) == expected


IS_A = LABELS == "a"


@pytest.mark.parametrize(
    "values",
    [
        np.where(IS_A, "surgery", "none"),
        np.where(IS_A ^ (ROWS % 40 == 0), "surgery", "none"),
        np.where(IS_A, "done", ""),
        np.where(IS_A, ROWS % 3, 5 + ROWS % 2),
        IS_A + ROWS / 200,
    ],
    ids=["copy", "slips", "blanks", "subclass", "threshold"],
)
def test_a_column_that_all_but_gives_the_label_is_left_out_unless_asked_for(values, read):
    columns = {"outcome": values, "age": AGES, "sign": IS_A ^ (ROWS % 5 == 0)}
    read = partial(read, features=True, group_column="none")
    assert list(read(columns)["train"].fields) == ["age", "sign"]
    assert "gives the label: outcome" in read.func.notes[0]
    assert list(read(columns, feature_columns="outcome")["train"].fields) == ["outcome"]


def test_missing_value_markers_are_counted_and_are_no_classes(read):
    labels = ["#N/A", "NaN", "NA", "", "#REF!", "None", "-1", "-1.0", "007", "7", "Cat", *["cat"] * 109]
    train = read({"label": labels})["train"]
    assert set(train.labels) == {"None", "-1", "007", "7", "cat"} and len(train) == 115
    assert "5 of 120 rows" in read.notes[0]


def test_a_marker_is_a_class_if_its_images_are_in_a_folder_of_that_name(class_folders):
    path = class_folders(["EU", "NA"], count=1) / "table.csv"
    path.write_text("path,label\nEU/0.png,EU\nNA/0.png,NA\n")
    assert open_data(path)["train"].classes() == ["EU", "NA"]


def write_sheets(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)


def test_a_workbook_is_read_whole_or_refused(read, tmp_path):
    path = tmp_path / "table.xlsx"
    rows = pd.DataFrame({"image": FILES, "label": LABELS})
    legend = pd.DataFrame({"code": ["a", "b"], "meaning": ["benign", "malignant"]})
    reordered = rows[100:][["label", "image"]].rename(columns=str.upper)
    write_sheets(path, legend=legend, first=rows[:100], second=reordered)
    assert sizes(read(None)) == {"train": 120}
    write_sheets(path, Train=rows[:100], Test=rows[100:])
    assert sizes(read(None)) == {"train": 100, "test": 20}
    assert sizes(read(None, version_1=True)) == {"train": 100}
    write_sheets(path, first=rows[:100], second=rows[100:].assign(image="gone.png"))
    with pytest.raises(ValueError, match="row 2 of the sheet 'second': no such file"):
        read(None)
    write_sheets(path, first=rows[:100], second=rows[100:].assign(age=3))
    with pytest.raises(ValueError, match="'first' and 'second' have different columns"):
        read(None)


@pytest.mark.parametrize(
    "content", [b"", b"image,label\na.png,x\n", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", None]
)
def test_a_false_workbook_is_named(content, tmp_path):
    path = tmp_path / "table.xlsx"
    if content is None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("notes.txt", "hello")
    else:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=r"table\.xlsx is not an Excel workbook"):
        read_table(path)


@given(st.lists(st.text('ab ,;"\n', max_size=12), min_size=3, max_size=6), st.sampled_from(",;\t"))
def test_a_quoted_cell_may_hold_anything(tmp_path_factory, notes, separator):
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    pd.DataFrame({"image": "a.png", "label": "x", "notes": notes}).to_csv(path, index=False, sep=separator)
    assert read_table(path)["notes"].tolist() == [note.strip() for note in notes]


@pytest.mark.parametrize(
    "trained, given_later",
    [
        (["TRUE", "FALSE"], ["1", "0"]),
        (["1", "0"], ["True", "false"]),
        (["TRUE", "0", "1", "FALSE"], ["1.0", "false", "true", "0"]),
        (["-1", "low", "high"], ["-1.0", "LOW", "high"]),
    ],
)
def test_values_mean_the_same_in_training_and_prediction(trained, given_later):
    cells = read_fields(pd.DataFrame({"x": trained}))
    fields = encoder.fit(cells)
    numbers = [field.name for field in fields if field.categories is None]
    later = read_fields(pd.DataFrame({"x": given_later}), numbers, as_typed=True)
    encoder.check_categories(fields, later)
    assert encoder.encode(fields, later).tolist() == encoder.encode(fields, cells).tolist()
    assert encoder.encode(fields, later).any(dim=1).all()


def test_a_wholly_unknown_column_stops_the_prediction():
    fields = encoder.fit({"sex": np.array(["female", "male"], dtype=object)})
    with pytest.raises(ValueError, match="no value in the column sex: it has f, m"):
        encoder.check_categories(fields, {"sex": np.array(["f", "", "m"], dtype=object)})
    with pytest.raises(ValueError, match="no value in the column sex: it has f,"):
        encoder.check_categories(fields, {"sex": np.array(["f"] * 5, dtype=object)})


@pytest.mark.parametrize("cells", [["ear"], ["ear"] * 3, ["ear", *[""] * 50]])
def test_a_few_rows_with_a_new_category_are_predicted(cells):
    fields = encoder.fit({"site": np.array(["arm", "leg"], dtype=object)})
    with pytest.warns(UserWarning, match="site: the model has not seen ear"):
        encoder.check_categories(fields, {"site": np.array(cells, dtype=object)})


def test_version_1_reads_a_table_as_it_did(read):
    columns = {
        "label": np.where(IS_A, "NaN", "-1.0"),
        "chart": 804100 + 7 * PERSON,
        "usage": np.where(ROWS < 100, "train", ""),
        "outcome": np.where(IS_A ^ (ROWS == 0), "TRUE", np.where(ROWS % 2, "0", "FALSE")),
    }
    (train,) = read(columns, features=True, version_1=True).values()
    assert set(train.labels) == {"NaN", "-1.0"} and len(set(train.groups)) == 120
    assert list(train.fields) == ["chart", "outcome", "usage"]
    assert set(train.fields["outcome"]) == {"true", "false", "0"}


def test_asking_for_a_hospital_number_as_a_feature_does_not_let_it_cross_the_split(read):
    with pytest.raises(ValueError, match="--group-column chart"):
        read({"chart": 804100 + 7 * PERSON}, features=True, feature_columns="chart")


def test_a_split_column_is_known_by_its_name_and_is_never_a_feature(read):
    with pytest.raises(ValueError, match="train_or_test is '0', not train"):
        read({"train_or_test": ROWS // 100})
    with pytest.raises(ValueError, match="cannot be a feature"):
        read({"usage": np.where(ROWS < 100, "train", "test")}, features=True, feature_columns="usage")
    assert sizes(read({"arm": np.where(ROWS < 60, "control", "test")})) == {"train": 120}


def test_invisible_and_full_width_letters_make_no_new_class_or_split(read):
    splits = read({"label": ["a\u200b", "a\x00", *LABELS[2:]], "split": ["ｔｒａｉｎ", *["train"] * 119]})
    assert sizes(splits) == {"train": 120} and splits["train"].classes() == ["a", "b"]


def test_a_new_row_without_an_image_is_named(tmp_path):
    (tmp_path / "new.csv").write_text("image,age\na.png,3\n,4\n")
    images = read_listings(tmp_path / "new.csv", TableOptions())[0].images
    assert str(images[1]).endswith("new.csv, row 3") and images[1].cause == "it names no image"


def test_a_sheet_of_one_row_without_a_header_is_not_dropped(read, tmp_path):
    rows = pd.DataFrame({"image": FILES, "label": LABELS})
    write_sheets(
        tmp_path / "table.xlsx", first=rows[1:], empty=rows[:0], late=pd.DataFrame(columns=["0.png", "a"])
    )
    with pytest.raises(ValueError, match="sheet 'late' is not a table"):
        read(None)


def test_numbers_that_keep_their_label_are_a_group():
    order = np.random.RandomState(0).permutation(len(ROWS))
    cells = pd.Series((17 + PERSON[order]).astype(str), name="x")
    with_a_slip = np.where(ROWS == 0, "b", LABELS)
    assert looks_like_group(cells, pd.Series(with_a_slip[order]))
    by_class = pd.Series(np.where(PERSON[order] < 15, "a", "b"))
    assert looks_like_group(cells, by_class)
    assert not looks_like_group(cells.rename("age"), by_class)


@given(
    st.integers(0, 1000), st.integers(4, 12), st.integers(2, 10), st.sampled_from(["{}", "Rex {}", "{}.5"])
)
def test_few_values_with_one_label_each_are_a_group(seed, animals, photos, spelling):
    animal = np.random.RandomState(seed).permutation(np.arange(animals).repeat(photos))
    cells = pd.Series(map(spelling.format, animal), name="Akte")
    assert looks_like_group(cells, pd.Series((animal % 2).astype(str)))


def test_a_few_animals_are_asked_about_and_a_sub_type_has_a_way_through(read):
    animal = ROWS // 12
    labels = np.where(ROWS % 10 == 3, "NA", np.where((animal < 5) ^ (ROWS == 0), "a", "b"))
    columns = {"label": labels, "animal": animal, "age": AGES}
    for features in (False, True):
        with pytest.raises(ValueError, match=r"--group-column animal, or --group-column none.*sub-type"):
            read(columns, features)
    assert len(set(read(columns, group_column="animal")["train"].groups)) == 10
    assert sizes(read(columns, group_column="none")) == sizes(read(columns, resumed=True)) == {"train": 108}


SIZES = np.random.RandomState(0).randint(20_000, 60_000, len(ROWS))


@pytest.mark.parametrize(
    "name, values",
    [
        ("filesize", SIZES[ROWS // 2]),
        ("taille", SIZES[np.maximum(ROWS, 1)]),
        ("fold", ROWS % 5),
        ("study_id", "S1"),
        ("vehicle", np.array(["car", "bus", "train"])[ROWS % 3]),
    ],
)
def test_an_innocent_column_does_not_stop_a_run(name, values, read):
    assert sizes(read({name: values})) == {"train": 120}


def test_a_hospital_number_that_seldom_repeats_is_still_a_group(read):
    with pytest.raises(ValueError, match="--group-column chart"):
        read({"chart": SIZES[ROWS % 115]})


def test_a_small_training_split_is_not_taken_for_a_vehicle(read):
    with pytest.raises(ValueError, match="not train, val or test"):
        read({"usage": np.array(["train", "query", "gallery"])[ROWS % 3]})


def test_a_period_or_full_width_letters_make_no_new_class(read):
    labels = ["benign.", "ｂｅｎｉｇｎ", "x²", "x2", "R", "ℝ", *["benign"] * 114]
    assert set(read({"label": labels})["train"].labels) == {"benign", "x²", "x2", "R", "ℝ"}


@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from(["", "P", "B-"]))
def test_only_leading_zeros_make_two_ids_one(number, width, prefix):
    key = group_key(f"{prefix}{number:0{width}}")
    assert key == group_key(f"{prefix}{number}") != group_key(f"{prefix}{number + 1}")
    assert group_key(f"{prefix}{number + 1}0") != group_key(f"{prefix}{number + 1}")


def test_an_id_that_lost_its_zeros_is_the_same_group(read):
    ids = [f"{100 + row // 2:0{5 * (row % 2)}}" for row in ROWS]
    assert len(set(read({"patient": ids})["train"].groups)) == 60
    with pytest.raises(ValueError, match="--group-column case_id"):
        read({"case_id": ids})


@pytest.mark.parametrize("runs_column", [None, "chart"])
def test_a_table_that_is_scored_is_judged_as_in_training(runs_column, read, tmp_path):
    def score(columns, **options):
        read(columns, group_column="none")
        options = TableOptions(group_column=runs_column, **options)
        return open_data(tmp_path / "table.csv", options, needs=TableNeeds(only_scored=True))["train"]

    with pytest.raises(ValueError, match="--group-column NHC"):
        score({"NHC": 804100 + 7 * PERSON})
    assert len(set(score({"patient": PERSON}).groups)) == 30
    assert len(set(score({"subtype": PERSON % 4}, feature_columns=["subtype"]).groups)) == 120


def test_sheets_that_hint_at_splits_are_used_or_refused_and_all_are_named(read, tmp_path):
    def read_sheets(first, second, **options):
        rows = pd.DataFrame({"image": FILES, "label": LABELS})
        write_sheets(tmp_path / "table.xlsx", **{first: rows[:100], second: rows[100:]})
        return sizes(read(None, **options))

    assert read_sheets("Training cohort", "External validation") == {"train": 100, "test": 20}
    assert read.notes[0] == "The sheets 'Training cohort', 'External validation' are read as one table."
    assert read_sheets("Blood test", "Urine test") == {"train": 120}
    with pytest.raises(ValueError, match=r"(?s)Rename these sheets.*'Temporal validation'"):
        read_sheets("Main", "Temporal validation")
    assert read_sheets("Main", "Temporal validation", split_column="none") == {"train": 120}


@pytest.mark.parametrize(
    "name, values, unclear",
    [
        ("cohort", ["development", "external validation"], 1),
        ("cohort", ["derivation", "temporal validation", "site B", "site C"], 4),
        ("Usage", ["Training", "PublicTest", "PrivateTest"], 2),
        ("split", [0, 1], 2),
    ],
)
def test_each_unclear_split_is_named_once_with_a_remedy(name, values, unclear, read):
    with pytest.raises(ValueError, match="Replace these values with train, val or test") as caught:
        read({name: np.resize(values, len(ROWS))})
    assert len(caught.value.problems) == unclear


@pytest.mark.parametrize(
    "values", [["development", "sales"], ["internal", "external"], ["skin test", "biopsy"]]
)
def test_one_word_alone_makes_no_split_column(values, read):
    assert sizes(read({"kind": np.resize(values, len(ROWS))})) == {"train": 120}


def test_a_sheet_of_file_names_for_each_class_is_told_what_it_lacks(read, tmp_path):
    files = pd.DataFrame({"image": FILES})
    write_sheets(tmp_path / "table.xlsx", benign=files[:60], malignant=files[60:])
    with pytest.raises(ValueError, match=r"sheet 'benign' lists images and nothing else.*second column"):
        read(None)


@pytest.mark.parametrize(
    "others, is_class",
    [
        (["benign", "malignant"], False),
        (["0", "1"], False),
        (["CD4+", "CD8+"], False),
        (["+", "++"], True),
        (["1+", "2+"], True),
        (["x", "="], True),
        (["tumour", "NA"], True),
    ],
)
def test_a_dash_is_a_class_only_where_it_means_negative(others, is_class, read):
    train = read({"label": np.resize(["-", *others], len(ROWS))})["train"]
    assert ("-" in train.classes()) == is_class
    assert is_class or "(-): 40 of 120 rows" in read.notes[0]
