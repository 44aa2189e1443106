"""What the training loop reads: inputs by index, with their class numbers."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from vit.data.dataset import DataError, Split, Splits
from vit.data.decoding import decode_batches
from vit.data.images import ImageError
from vit.devices import free_memory, send
from vit.preprocessing import Preprocessing

RESIDENT_BYTES: int | None = None  # Set it to overrule `resident_limit`.


class Examples:
    """Inputs that are all in one tensor. With `preprocessing` they are images as bytes; without, vectors."""

    rows: Tensor | None = None  # a table's encoded rows, for a model that reads one beside each image

    def __init__(self, inputs: Tensor, labels: Tensor, preprocessing: Preprocessing | None = None) -> None:
        self.inputs, self.labels, self.preprocessing = inputs, labels, preprocessing

    def __len__(self) -> int:
        return len(self.labels)

    def beside(self, chosen: Tensor) -> tuple[Tensor, ...]:
        """The model's further arguments."""
        return () if self.rows is None else (self.rows[chosen],)

    def subset(self, chosen: Tensor) -> "Examples":
        return Examples(self.inputs[chosen], self.labels[chosen], self.preprocessing)

    def batches(self, indices: Sequence[Tensor]) -> Iterator[Tensor]:
        """The inputs for each tensor of indices, in turn."""
        return (self.inputs[chosen] for chosen in indices)


class StreamedExamples(Examples):
    """Images that are decoded and resized when they are asked for."""

    preprocessing: Preprocessing

    def __init__(self, images: np.ndarray, labels: Tensor, preprocessing: Preprocessing) -> None:
        self.images, self.labels, self.preprocessing = images, labels, preprocessing

    def subset(self, chosen: Tensor) -> Examples:
        return StreamedExamples(self.images[chosen.cpu().numpy()], self.labels[chosen], self.preprocessing)

    def batches(self, indices: Sequence[Tensor]) -> Iterator[Tensor]:
        # Every copy from a GPU waits for it, so the indices of all batches come over in one.
        on_cpu = torch.cat(list(indices)).cpu().split([len(chosen) for chosen in indices])
        for batch in decode_batches((self.images[chosen.numpy()] for chosen in on_cpu), self.preprocessing):
            pixels = []
            for _, x in batch:
                if isinstance(x, ImageError):  # it has changed since it was checked
                    raise x
                pixels.append(x)
            yield send(torch.stack(pixels), self.labels.device)


def resident_limit(device: torch.device) -> int:
    """A data set up to this many bytes, once resized, lives on the device. A larger one is read again each epoch."""
    if RESIDENT_BYTES is not None:
        return RESIDENT_BYTES
    return free_memory(device) // 4 if device.type == "cuda" else 2**30


def load_examples(
    splits: Splits, classes: list[str], preprocessing: Preprocessing, device: torch.device,
    advance: Callable[[int], None] = lambda count: None,
) -> dict[str, Examples]:  # fmt: skip
    """Check every label and decode every file once, so that nothing can fail in the middle of training."""
    number = {name: index for index, name in enumerate(classes)}
    problems = [
        f"{name} split: the class {label!r} is not one that the model is trained on"
        for name, split in splits.items()
        for label in split.classes()
        if label not in number
    ]
    shape = (len(preprocessing.mean), *preprocessing.size)
    resident = sum(map(len, splits.values())) * math.prod(shape) <= resident_limit(device)

    keep_on = device if resident else None
    pixels = {name: _read(split, preprocessing, keep_on, problems, advance) for name, split in splits.items()}
    if problems:
        raise DataError(f"{len(problems)} bad images or labels: mend or remove them", problems)

    examples = {}
    for name, split in splits.items():
        labels = torch.tensor([number[label] for label in split.labels], device=device)
        if (kept := pixels[name]) is not None:
            examples[name] = Examples(kept, labels, preprocessing)
        else:
            examples[name] = StreamedExamples(split.images, labels, preprocessing)
    return examples


def _read(
    split: Split,
    preprocessing: Preprocessing,
    keep_on: torch.device | None,
    problems: list[str],
    advance: Callable[[int], None],
) -> Tensor | None:
    shape = (len(preprocessing.mean), *preprocessing.size)
    if not split.on_disk:
        arrays = torch.from_numpy(split.images.reshape(*split.images.shape[:3], -1))
        arrays = rearrange(arrays, "n height width c -> n c height width")
        ready = arrays.shape[1:] == shape and preprocessing.resize == preprocessing.size
        if ready or keep_on is None:
            advance(len(split))
            return arrays.contiguous().to(keep_on) if keep_on else None

    # A batch at a time, straight to the device: a large card may hold more than the computer's own memory.
    pixels = torch.empty(len(split), *shape, dtype=torch.uint8, device=keep_on) if keep_on else None
    starts = range(0, len(split), 64)
    for start, batch in zip(
        starts, decode_batches((split.images[at : at + 64] for at in starts), preprocessing)
    ):
        problems += [str(x) for _, x in batch if isinstance(x, ImageError)]
        if pixels is not None and not problems:
            decoded = torch.stack([x for _, x in batch if isinstance(x, Tensor)])
            pixels[start : start + len(batch)] = send(decoded, pixels.device)
        advance(len(batch))
    return pixels
