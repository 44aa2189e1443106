"""Small conveniences for the lessons, so that their cells hold only the idea."""

import json
import os
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor

import vit
from vit.course import tutorials_folder
from vit.data.images import sample_photo
from vit.defaults import DEFAULT_CLASSIFIER
from vit.devices import choose_device
from vit.preprocessing import Preprocessing
from vit_kernels.backends import HAS_TRITON as HAS_TRITON
from vit_kernels.backends import device_obstacle

PRETRAINED = DEFAULT_CLASSIFIER
DEVICE = choose_device()
# Where Triton kernels run. On the CPU that is the interpreter, which a card too old for Triton also gets.
KERNEL_DEVICE = torch.device("cpu") if device_obstacle(DEVICE) else DEVICE
SHORT = bool(os.environ.get("VIT_SHORT_LESSONS"))  # the tests train for less time


def use_full_fp32() -> None:
    """On a GPU, convolutions and tl.dot would otherwise drop digits of fp32 that a lesson compares."""
    torch.backends.cudnn.allow_tf32 = False
    os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")


def photo(name: str = "portrait") -> Image.Image:
    """The "portrait" comes with matplotlib; "flower" and "china" come with scikit-learn."""
    if name == "portrait":
        return vit.load_image(sample_photo())
    from sklearn.datasets import load_sample_image

    return Image.fromarray(load_sample_image(f"{name}.jpg"))


def sample_image(size: int = 112, name: str = "portrait") -> Tensor:
    """The middle square of a photo as a model's input: (1, 3, size, size), from -1 to 1, on DEVICE."""
    square = ImageOps.fit(photo(name), (448, 448))
    return Preprocessing.plain((size, size), 3)(square)[None].to(DEVICE)


def shapes(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        print(f"{name:>12}: {tuple(tensor.shape)}")


def results(*names: str) -> dict[str, Any]:
    """The first of these that exists in benchmarks/results."""
    return next(all_results(*names))


def all_results(*names: str) -> Iterator[dict[str, Any]]:
    """Each of these that exists in benchmarks/results."""
    for name in names:
        path = tutorials_folder().parent / f"benchmarks/results/{name}.json"
        if path.exists():
            yield json.loads(path.read_text(encoding="utf-8"))
