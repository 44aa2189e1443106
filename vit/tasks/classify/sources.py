"""DATA -> splits: a name, a folder of class folders, a folder of idx files, or a table of paths and labels."""

import gzip
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vit.data.class_folders import as_split, read_layout, with_one_spelling
from vit.data.dataset import Split, Splits
from vit.data.finding import SUFFIXES, find_images
from vit.data.layout import find_layout, layout_in_version_1
from vit.data.medium import IMAGES
from vit.data.tables.options import IMAGES_AND_LABELS, TableNeeds, TableOptions
from vit.files import PathLike, contents

TORCHVISION_SETS = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10"}
NAMES = ("digits", *TORCHVISION_SETS)


def open_data(
    data: PathLike,
    options: TableOptions | None = None,
    note: Callable[[str], None] = lambda text: None,
    needs: TableNeeds = IMAGES_AND_LABELS,
) -> Splits:
    """Find the images and their labels. No image file is opened yet. A path that exists wins over a name."""
    path = Path(data).expanduser()
    options = options or TableOptions()
    if path.is_file():
        from vit.data.tables.image_table import read_image_table  # pandas is slow to import

        return read_image_table(path, options, needs, note)
    if needs.features or options.images:
        raise ValueError(f"{data} is not a table, which --images, fusions and fused models need")
    if path.is_dir() and not (path / "run.json").exists():  # runs are often named after their data
        return idx_files(path) or _folders(path, options, note, needs)
    name = os.fspath(data).lower()
    if name == "digits":
        return _digits()
    if name in TORCHVISION_SETS:
        return _torchvision(name)
    raise ValueError(f"{data}: no such table or folder of data, and not one of {', '.join(NAMES)}")


def _digits() -> Splits:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return {"train": Split.of_arrays((digits.images * 255 / 16).round().astype(np.uint8), digits.target)}


def _torchvision(name: str) -> Splits:
    from torch.hub import get_dir
    from torchvision import datasets

    splits = {}
    for split in ("train", "test"):
        try:
            loaded = getattr(datasets, TORCHVISION_SETS[name])(
                Path(get_dir(), "data"), split == "train", download=True
            )
        except (RuntimeError, OSError) as error:
            raise ValueError(
                f"cannot download {name}. Offline, use `digits` or a folder of your own"
            ) from error
        names = None if name == "mnist" else loaded.classes
        splits[split] = Split.of_arrays(np.asarray(loaded.data), np.asarray(loaded.targets).tolist(), names)
    return splits


def _folders(root: Path, options: TableOptions, note: Callable[[str], None], needs: TableNeeds) -> Splits:
    if not options.version_1:
        return with_one_spelling(
            read_layout(find_layout(root, note, IMAGES), note, IMAGES), needs.classes, note
        )
    splits = {
        name: as_split(folder, _listed_in_version_1(classes), IMAGES)
        for name, (folder, classes) in layout_in_version_1(root).items()
    }
    return with_one_spelling(splits, needs.classes, note) if needs.classes else splits


def _listed_in_version_1(folders: list[Path]) -> list[tuple[Path, str]]:
    """For its runs, which knew an image only by its suffix."""
    found = [(path, folder.name) for folder in folders for path in find_images(folder)]
    return [(path, label) for path, label in found if path.suffix.lower() in SUFFIXES]


def idx_files(folder: Path) -> Splits:
    """MNIST's format: train-images-idx3-ubyte and its three companions, gzipped or not."""
    files = {}
    for path in contents(folder):
        match = re.search(r"(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(\.gz)?$", path.name.lower())
        if match and path.is_file():
            files["train" if match[1] == "train" else "test", match[2]] = path

    splits = {}
    for split in dict.fromkeys(split for split, _ in files):
        if (split, "images") not in files or (split, "labels") not in files:
            raise ValueError(f"{folder} needs both an images and a labels idx file for its {split} split")
        images = _read_idx(files[split, "images"], dimensions=3)
        labels = _read_idx(files[split, "labels"], dimensions=1)
        if len(images) != len(labels) or not len(images):
            raise ValueError(f"{folder} has {len(images)} {split} images and {len(labels)} labels")
        splits[split] = Split.of_arrays(images, labels.tolist())
    return splits


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Four bytes for the type, the size of each dimension as a big-endian integer, then the values."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            if file.read(4) != bytes([0, 0, 8, dimensions]):
                raise ValueError("its first four bytes are wrong")
            shape = np.frombuffer(file.read(4 * dimensions), ">u4").tolist()
            return np.frombuffer(bytearray(file.read()), np.uint8).reshape(shape)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole idx file of bytes: {error}") from error
