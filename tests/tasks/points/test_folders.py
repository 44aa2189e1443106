"""Folders of clouds: their layouts, how the task is recognised, and copies."""

import numpy as np
import pytest
import torch
from PIL import Image

from tests.tasks.points.clouds import SIDES, class_folders, ellipsoid, write
from vit.data.dataset import DataError, with_validation
from vit.data.held_out import identified, record_of, scorable
from vit.data.tables.options import TableOptions
from vit.tasks.points.data.opening import CLOUDS, open_clouds
from vit.tasks.points.data.reading import load_clouds
from vit.training.request import Request, task_for_data


def opened(root, record=frozenset()):
    return identified(open_clouds(root, TableOptions(), print), record, medium=CLOUDS)


def photo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8)).save(path)


def task_for(root):
    return task_for_data(root, Request.of(), print)


@pytest.mark.parametrize("pattern", ["{split}/{label}", "{label}/{split}", "ModelNet/{label}/{split}"])
def test_splits_may_be_outside_or_inside_the_classes(pattern, tmp_path):
    for split, count in (("train", 3), ("Test", 1)):
        class_folders(tmp_path, count, pattern.replace("{split}", split) + "/{index}.NPY")
    photo(tmp_path / "preview.png")
    splits = open_clouds(tmp_path, TableOptions(), print)
    assert {name: list(split.labels) for name, split in splits.items()} == {
        "train": sorted(3 * list(SIDES)),
        "test": list(SIDES),
    }
    assert task_for(tmp_path) == "points"


@pytest.mark.parametrize("pattern", ["{split}/{label}", "{label}/{split}"])
def test_a_class_may_be_called_train(pattern, tmp_path):
    for split, label in np.broadcast([["train"], ["test"]], ["car", "train"]):
        write(tmp_path / pattern.format(split=split, label=label) / f"{split}-{label}.npy", ellipsoid(0))
    for name, split in open_clouds(tmp_path, TableOptions(), print).items():
        assert list(split.labels) == ["car", "train"]
        assert all(file.endswith(f"{name}-{label}.npy") for file, label in zip(split.images, split.labels))


def test_a_cloud_outside_its_classs_splits_is_named(tmp_path):
    class_folders(tmp_path, 1, "{label}/train/{index}.npy")
    write(tmp_path / "rod" / "loose.npy", ellipsoid(0))
    with pytest.raises(DataError, match=r"loose\.npy: not inside CLASS/train"):
        opened(tmp_path)


def test_previews_do_not_hide_the_clouds(tmp_path):
    class_folders(tmp_path, 3)
    for label in SIDES:
        photo(tmp_path / label / "preview.png")
    assert task_for(tmp_path) == "points"


@pytest.mark.parametrize(
    ("beside", "array"),
    [
        (["{}.npy"], ellipsoid(0)),
        (["{}.hands.npy", "{}.face.npy", "{}.body.npy"], ellipsoid(0)),
        (["{}_hands.npy", "{}_face.npy", "{}_body.npy"], ellipsoid(0)),
        (["a{}.npy", "b{}.npy", "c{}.npy"], np.eye(30)),
    ],
)
def test_photos_with_arrays_beside_them_stay_photos(beside, array, tmp_path):
    for label, index in np.broadcast([["cat"], ["dog"]], range(3)):
        photo(tmp_path / label / f"{index}.png")
        for name in beside:
            write(tmp_path / label / name.format(index), array)
    assert task_for(tmp_path) == "classify"


def test_all_bad_files_are_listed_together(tmp_path):
    class_folders(tmp_path, 2, "train/{label}/{index}.npy")
    write(tmp_path / "train/rod/nan.npy", np.full((5, 3), np.nan))
    write(tmp_path / "test/cone/0.npy", ellipsoid(99))
    for split in ("train", "test"):  # These two have the same bytes.
        (tmp_path / split / "rod").mkdir(exist_ok=True)
        (tmp_path / split / "rod/empty.ply").touch()
    splits, _ = scorable(opened(tmp_path), print)
    with pytest.raises(DataError, match="4 bad clouds or labels") as caught:
        load_clouds(splits, list(SIDES), 8, torch.device("cpu"), print)
    assert all(
        word in str(caught.value) for word in ("'cone'", "nan.npy", "test/rod/empty", "train/rod/empty")
    )


def disguised(points):
    """In another order, unit and place, and with fewer digits."""
    return (points[::-1] * 25.4 + 1000).round(2)


def test_copies_stay_on_one_side_of_the_validation_split(tmp_path):
    for path in list(class_folders(tmp_path).glob("*/*.npy")):
        write(path.with_suffix(".xyz"), disguised(np.load(path)))
    splits = with_validation(opened(tmp_path))
    train, validation = ({file[:-4] for file in splits[name].images} for name in ("train", "validation"))
    assert len(validation) == 3 and len(train) == 15


def test_a_copy_of_a_learned_cloud_is_not_scored_though_its_original_is_gone(tmp_path):
    record = record_of(opened(class_folders(tmp_path / "old"))["train"])
    class_folders(tmp_path / "new", 2, first_seed=100)
    write(tmp_path / "new/rod/copy.xyz", disguised(np.load(tmp_path / "old/rod/3.npy")))
    new = opened(tmp_path / "new", record)["train"]
    assert list(new.images[new.identity.is_learned]) == [str(tmp_path / "new/rod/copy.xyz")]


def test_meshes_are_copies_by_their_surface_and_not_by_their_corners(tmp_path):
    corners, faces = ellipsoid(0, 4), np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    write(tmp_path / "a/closed.off", corners, faces)
    write(tmp_path / "a/copy.obj", disguised(corners * 100), 3 - faces)
    write(tmp_path / "b/open.off", corners, faces[:3])
    closed, copy, with_hole = opened(tmp_path)["train"].identity.pictures
    assert closed == copy != with_hole
