"""Folders, classes and files under the names that people give them."""

from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.data.names import known_spellings, name_key, usual_spellings, value_key
from vit.data.tables.finder import Finder
from vit.data.tables.options import TableNeeds, TableOptions
from vit.tasks.classify.sources import open_data


def classes_of(root, notes=None, **how):
    splits = open_data(root, note=(notes if notes is not None else []).append, **how)
    return {name: split.classes() for name, split in splits.items()}


def tells_case_apart(folder):
    (folder / "probe").touch()
    return not (folder / "PROBE").exists()


@pytest.mark.parametrize(
    "train, other, split",
    [
        ("TrainSet", "TestSet", "test"),
        ("training_set/training_set", "test_set/test_set", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
        ("Train Images", "validationdata", "validation"),
        ("train2017", "val2017", "validation"),
        ("1_TRAIN", "hold-out", "test"),
        ("treino", normalize("NFD", "validação"), "validation"),
    ],
)
def test_split_folders_are_never_classes(train, other, split, class_folders):
    root = class_folders([f"{folder}/{name}" for folder in (train, other) for name in "ab"], count=1)
    assert classes_of(root) == {"train": ["a", "b"], split: ["a", "b"]}


@pytest.mark.parametrize(
    "names",
    [
        ["bullet_train", "freight_train"],
        ["control", "test"],
        ["invalid", "valid"],
        ["NaN", "None", "contest"],
    ],
)
def test_any_other_folder_is_a_class(names, class_folders):
    assert classes_of(class_folders(names, count=1)) == {"train": names}


@pytest.mark.parametrize("inside", ["train/", ""])
@pytest.mark.parametrize("test", ["test", "test1", "Test Images"])
def test_an_unlabelled_test_folder_is_left_out_with_a_word(inside, test, class_folders):
    notes = []
    assert classes_of(class_folders([f"{inside}a", f"{inside}b", test], count=1), notes) == {
        "train": ["a", "b"]
    }
    assert f"{test} is left out" in notes[0]


@pytest.mark.parametrize("test", ["test/test", "test/unknown", "seg_pred/seg_pred"])
def test_a_folder_around_unlabelled_images_is_no_class(test, class_folders):
    assert classes_of(class_folders(["train/a", "train/b", test], count=1)) == {"train": ["a", "b"]}


def test_a_class_has_one_spelling_in_all_splits(class_folders):
    root = class_folders(["train/café", "train/dog", f"val/{normalize('NFD', 'CAFÉ')}", "val/ Dog"], count=1)
    assert classes_of(root) == {"train": ["café", "dog"], "validation": ["café", "dog"]}
    assert classes_of(root, needs=TableNeeds(classes=["Café", "DOG"]))["validation"] == ["Café", "DOG"]


def test_version_1_reads_folders_as_it_did(class_folders):
    root = class_folders(["a", " a", "b", "test"], count=1)
    assert classes_of(root) == {"train": ["a", "b"]}
    assert classes_of(root, options=TableOptions(version_1=True)) == {"train": [" a", "a", "b", "test"]}


@pytest.mark.parametrize("searches", [False, True])
def test_a_file_is_found_however_it_is_spelt(searches, tmp_path):
    file = tmp_path / "Photos" / normalize("NFD", "Café.JPG")
    file.parent.mkdir()
    file.touch()
    find = Finder(tmp_path / "table.csv", TableOptions(tmp_path if searches else None))
    assert find("café.jpg" if searches else "photos\\ café.jpg").samefile(file)


@pytest.mark.parametrize("searches", [False, True])
def test_an_exact_name_wins_and_two_files_are_never_merged(searches, tmp_path):
    if not tells_case_apart(tmp_path):
        pytest.skip("this file system cannot hold both files")
    (tmp_path / "d").mkdir()
    (tmp_path / "d/ab.png").touch()
    (tmp_path / "d/AB.png").touch()
    find = Finder(tmp_path / "table.csv", TableOptions(tmp_path if searches else None))
    folder = "" if searches else "D/"
    assert [Path(find(folder + name)).name for name in ("ab.png", "AB.png")] == ["ab.png", "AB.png"]
    with pytest.raises(ValueError, match="could be"):
        find(folder + "Ab.png")


@given(
    st.text("abcÉéñÅßØж", min_size=1),
    st.sampled_from(["NFC", "NFD"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_case_spaces_and_unicode_form_make_no_other_name(name, form, case):
    assert name_key(f" {normalize(form, case(name))}\u00a0") == name_key(name)


@given(st.integers(-(10**6), 10**6))
def test_a_whole_number_is_the_same_with_a_decimal_point_but_not_with_leading_zeros(number):
    assert value_key(f"{number}.0") == value_key(str(number)) != value_key(f"00{number}")


@given(st.lists(st.text("aAb ", min_size=1, max_size=2)))
def test_spellings_do_not_depend_on_order_and_exact_names_stay(names):
    assert usual_spellings(names, name_key) == usual_spellings(names[::-1], name_key)
    assert known_spellings(names, names, name_key) == {name: name for name in names}
