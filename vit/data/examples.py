"""What the training loop reads: named columns, each with one row for each example."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from vit.data.dataset import DataError, Splits
from vit.data.decoding import decode_batches
from vit.data.images import ImageError
from vit.devices import free_memory, send
from vit.preprocessing import Preprocessing

DECODED_BYTES = 2**28  # the most in one batch of resized images, while the files are checked
RESIDENT_BYTES: int | None = None  # Set it to overrule `resident_limit`.

Batch = dict[str, Tensor]  # a column's name -> the rows of a few examples


@dataclass(frozen=True)
class StreamedImages:
    """A column of images that are decoded and resized when they are asked for."""

    images: np.ndarray
    preprocessing: Preprocessing
    device: torch.device

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.images), *_image_shape(self.preprocessing)

    def __getitem__(self, chosen: Tensor) -> "StreamedImages":
        return replace(self, images=self.images[chosen.cpu().numpy()])

    def batches(self, indices: Sequence[Tensor]) -> Iterator[Tensor]:
        # Every copy from a GPU waits for it, so the indices of all batches come over in one.
        on_cpu = torch.cat(list(indices)).cpu().split([len(chosen) for chosen in indices])
        for batch in decode_batches((self.images[chosen.numpy()] for chosen in on_cpu), self.preprocessing):
            pixels = []
            for _, x in batch:
                if isinstance(x, ImageError):  # The file has changed since it was checked.
                    raise x
                pixels.append(x)
            yield send(torch.stack(pixels), self.device)


Column = Tensor | StreamedImages


class Examples:
    """Columns of equal length on one device, such as `Examples(pixels=images, label=classes)`.

    A column that is called "pixels" holds images as bytes: (examples, channels, height, width).
    """

    def __init__(self, **columns: Column) -> None:
        lengths = {name: column.shape[0] for name, column in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"examples need columns of one length, and these have {lengths}")
        self.columns = columns
        first = next(iter(columns.values()))
        self.count = first.shape[0]
        self.device = first.device

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, name: str) -> Tensor:
        """A whole column."""
        column = self.columns[name]
        if isinstance(column, StreamedImages):
            raise ValueError(f"the column {name} is too large to hold at once: read it with `batches`")
        return column

    def with_columns(self, **columns: Column) -> "Examples":
        return Examples(**self.columns | columns)

    def subset(self, chosen: Tensor) -> "Examples":
        return Examples(**{name: column[chosen] for name, column in self.columns.items()})

    def batches(self, indices: Sequence[Tensor]) -> Iterator[Batch]:
        """A batch for each tensor of indices, in turn."""
        readers = [_batches_of(column, indices) for column in self.columns.values()]
        for rows in zip(*readers):
            yield dict(zip(self.columns, rows))


def _batches_of(column: Column, indices: Sequence[Tensor]) -> Iterator[Tensor]:
    if isinstance(column, StreamedImages):
        return column.batches(indices)
    return (column[chosen] for chosen in indices)


def resident_limit(device: torch.device) -> int:
    """A data set up to this many bytes, once resized, lives on the device. A larger one is read again each epoch."""
    if RESIDENT_BYTES is not None:
        return RESIDENT_BYTES
    return free_memory(device) // 4 if device.type == "cuda" else 2**30


def load_examples(
    splits: Splits,
    classes: list[str],
    preprocessing: Preprocessing,
    device: torch.device,
    advance: Callable[[int], None] = lambda count: None,
) -> dict[str, Examples]:
    """Each split's "pixels", and as its "label" the number of each image's class."""
    labels, problems = number_labels(splits, classes)
    images = {name: split.images for name, split in splits.items()}
    pixels = load_pixels(images, preprocessing, device, advance, problems)
    return {name: Examples(pixels=pixels[name], label=labels[name].to(device)) for name in splits}


def number_labels(splits: Splits, classes: list[str]) -> tuple[dict[str, Tensor], list[str]]:
    """Each split's labels as places among `classes`, and a problem for each class that is not among them."""
    number = {name: index for index, name in enumerate(classes)}
    problems = [
        f"{name} split: the class {label!r} is not one that the model is trained on"
        for name, split in splits.items()
        for label in split.classes()
        if label not in number
    ]
    labels = {
        name: torch.tensor([number.get(label, -1) for label in split.labels])
        for name, split in splits.items()
    }
    return labels, problems


def load_pixels(
    images: dict[str, np.ndarray],
    preprocessing: Preprocessing,
    device: torch.device,
    advance: Callable[[int], None] = lambda count: None,
    other_problems: Sequence[str] = (),
) -> dict[str, Column]:
    """Decode every file once, so that none can fail in the middle of training. All problems are raised together."""
    count = sum(len(part) for part in images.values())
    fits = count * math.prod(_image_shape(preprocessing)) <= resident_limit(device)
    problems = list(other_problems)

    columns: dict[str, Column] = {}
    for name, part in images.items():
        pixels = _read(part, preprocessing, device if fits else None, problems, advance)
        columns[name] = StreamedImages(part, preprocessing, device) if pixels is None else pixels
    if problems:
        raise DataError(f"{len(problems)} bad images or labels: mend or remove them", problems)
    return columns


def _image_shape(preprocessing: Preprocessing) -> tuple[int, int, int]:
    return len(preprocessing.mean), *preprocessing.size


def _read(
    images: np.ndarray,
    preprocessing: Preprocessing,
    keep_on: torch.device | None,
    problems: list[str],
    advance: Callable[[int], None],
) -> Tensor | None:
    """Check the images, and with `keep_on` return them on that device. They are file names, or pixels."""
    shape = _image_shape(preprocessing)
    if images.dtype != object:
        arrays = torch.from_numpy(images.reshape(*images.shape[:3], -1))
        arrays = rearrange(arrays, "n height width c -> n c height width")
        ready = arrays.shape[1:] == shape and preprocessing.resize == preprocessing.size
        if ready or keep_on is None:
            advance(len(images))
            return arrays.contiguous().to(keep_on) if keep_on else None

    # A batch at a time, straight to the device: a large card may hold more than the computer's own memory.
    pixels = torch.empty(len(images), *shape, dtype=torch.uint8, device=keep_on) if keep_on else None
    at_once = min(64, max(1, DECODED_BYTES // math.prod(shape)))
    starts = range(0, len(images), at_once)
    batches = decode_batches((images[start : start + at_once] for start in starts), preprocessing)
    for start, batch in zip(starts, batches):
        problems += [str(x) for _, x in batch if isinstance(x, ImageError)]
        if pixels is not None and not problems:
            decoded = torch.stack([x for _, x in batch if isinstance(x, Tensor)])
            pixels[start : start + len(batch)] = send(decoded, pixels.device)
        advance(len(batch))
    return pixels
