"""Which images are learned from, and which are held out."""

from pathlib import Path

import pytest

from tests.tasks.detect import tiny as boxes
from tests.tasks.mae.tiny import stripes
from tests.tasks.segment.tiny import write_set
from vit.data.tables.options import TableOptions
from vit.tasks.mae.opening import open_images


def write(root, *names):
    for index, name in enumerate(names):
        stripes(root / name, 10 * index)
    return root


def opened(data, **options):
    splits = open_images(data, TableOptions(**options), lambda text: None)
    assert all(set(split.labels) == {""} and split.annotations is None for split in splits.values())
    return splits


def stems(splits):
    return {name: "".join(sorted(Path(file).stem for file in split.images)) for name, split in splits.items()}


@pytest.mark.parametrize(
    "files, expected",
    [
        (["a.png", "b.png"], {"train": "ab"}),
        (["a.png", "2023/may/b.png", "2024/c.png"], {"train": "abc"}),
        (["train/cat/a.png", "val/cat/b.png", "test/c.png"], {"train": "a", "validation": "b", "test": "c"}),
        (["set/seg_train/a.png", "set/seg_test/b.png", "unlabelled/c.png"], {"train": "ac", "test": "b"}),
        (["cat/train/a.png", "cat/test/b.png", "other_test_2020/c.png"], {"train": "a", "test": "bc"}),
    ],
)
def test_folders(tmp_path, files, expected):
    assert stems(opened(write(tmp_path, *files))) == expected


@pytest.mark.parametrize(
    "rows, expected",
    [
        (["path", "a.png", "b.png", "c.png"], {"train": "abc"}),
        (["path,label", "a.png,cat", "b.png,", "c.png,NA"], {"train": "abc"}),
        (["path,weight,age", "a.png,1.5,3", "b.png,2.5,4", "c.png,,5"], {"train": "abc"}),
        (["path,part", "a.png,train", "b.png,test", "c.png,train"], {"train": "ac", "test": "b"}),
    ],
)
def test_tables(tmp_path, rows, expected):
    table = write(tmp_path, "a.png", "b.png", "c.png") / "table.csv"
    table.write_text("\n".join(rows))
    assert stems(opened(table)) == expected


def test_a_tables_patients_stay_groups(tmp_path):
    table = write(tmp_path, "a.png", "b.png", "c.png") / "table.csv"
    table.write_text("path,patient\na.png,x\nb.png,x\nc.png,y")
    assert list(opened(table)["train"].groups) == ["x", "x", "y"]


@pytest.mark.parametrize("write_annotated", [write_set, boxes.write_set])
def test_an_annotated_set_gives_its_photos_and_no_masks(tmp_path, write_annotated):
    write_annotated(tmp_path / "set", {"train": 3, "test": 2})
    assert {name: len(split) for name, split in opened(tmp_path / "set").items()} == {"train": 3, "test": 2}


@pytest.mark.slow
def test_a_named_set():
    assert len(opened("digits")["train"]) == 1797


def test_a_folder_without_images_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("")
    with pytest.raises(ValueError, match=r"has no images, only other files: 1 \.txt"):
        opened(tmp_path)


@pytest.mark.parametrize(
    "files", [["a.png", "b.png"], ["all/a.png"], ["a.png", "trip/b.png"], ["train/a.png", "test/b.png"]]
)
def test_images_without_labels_get_a_hint(tmp_path, run_vit, files):
    run = run_vit("train", write(tmp_path / "photos", *files), "--out", tmp_path / "run")
    assert run.status == 1 and "--task mae" in run.err
