"""Whether an export computes what the model does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vit.classifier import Classifier
from vit.exporting.tools import Arguments, Reader, first_line, seeded
from vit.preprocessing import Preprocessing
from vit.registry import task_of

BATCH_SIZES = (1, 3)  # Neither is the one with which a graph is traced.
# An output may be off by the sum of these two.
SHARE_OF_SPREAD = 1e-3  # of how far the outputs move from one input to another
SHARE_OF_SIZE = 1e-5  # of the largest output, for the rounding of fp32
MOST_GREY_LEVELS = 2.5  # Libraries round each of a resize's two passes in their own way.


class MismatchError(ValueError):
    """The export is not the model."""


@contextmanager
def naming_failures() -> Iterator[None]:
    """Each library has exceptions of its own, and any of them means that the export is of no use."""
    try:
        yield
    except (MismatchError, MemoryError):
        raise
    except Exception as error:
        raise MismatchError(f"it fails ({first_line(error)})") from error


def largest_difference(model: Classifier, reader: Reader) -> float:
    """Between the model's outputs and the export's, on random inputs. More than rounding is refused."""
    batches = _batches(model)
    wanted = _joined([_outputs(model, batch) for batch in batches])
    with naming_failures():
        found = _joined([reader(batch) for batch in batches])
    if not all(x.isfinite().all() for x in wanted):
        raise ValueError("the model's outputs are not finite, so no export of it can be checked")
    if [x.shape for x in found] != [x.shape for x in wanted]:
        raise MismatchError("its outputs have other shapes than the model's")

    allowed = [SHARE_OF_SPREAD * _spread(x) + SHARE_OF_SIZE * x.abs().max() for x in wanted]
    differences = torch.stack([_by_example(x - y) for x, y in zip(found, wanted)], dim=1)
    agrees = (differences <= torch.stack(allowed)).all(dim=1)  # one for each example
    examples = [{name: x[row] for name, x in batch.items()} for batch in batches for row in _rows(batch)]
    others = [example for example, ok in zip(examples, agrees) if not ok]
    if len(others) > len(examples) / 2 or not all(_is_a_tie(model, example, allowed) for example in others):
        raise MismatchError(f"its outputs differ from the model's by up to {differences.max():.2g}")
    return differences[agrees].max().item()


def hides_its_input(model: Classifier) -> bool:
    """Whether the outputs barely depend on the input, as with a new head of zeros. Then a wrong body would pass."""
    outputs = _joined([_outputs(model, batch) for batch in _batches(model)])
    return any(SHARE_OF_SPREAD * _spread(x) <= SHARE_OF_SIZE * x.abs().max() / 10 for x in outputs)


@torch.no_grad()
def with_noisy_weights(model: Classifier) -> Classifier:
    """A copy in which no layer is silent."""
    copy = deepcopy(model)
    with seeded():
        for weight in copy.parameters():
            inputs = weight[0].numel() if weight.ndim > 1 else 1
            weight.add_(torch.randn_like(weight), alpha=min(0.1, inputs**-0.5))
    return copy


def check_preprocessing(ours: Preprocessing, theirs: Callable[[Image.Image], Tensor]) -> None:
    """On a wide and on a tall picture, which are as full of detail as the model's input can be."""
    chance = np.random.default_rng(0)
    side = max(ours.resize)
    for size in [(2 * side + 3, side + 7), (side + 11, 3 * side)]:
        noise = chance.integers(64, 192, (side // 2 + 1, side // 2 + 1, 3), dtype=np.uint8)
        picture = Image.fromarray(noise).resize(size, Image.Resampling.NEAREST)
        picture = picture.convert("L" if len(ours.mean) == 1 else "RGB")
        wanted, found = ours(picture), theirs(picture)
        grey_level = 1 / (255 * torch.tensor(ours.std)[:, None, None])
        if found.shape != wanted.shape or ((found - wanted).abs() > MOST_GREY_LEVELS * grey_level).any():
            raise MismatchError("it does not resize and crop a photo as the model's preprocessing does")


def _is_a_tie(model: Classifier, example: Arguments, allowed: list[Tensor]) -> bool:
    """Whether the model's own output jumps when this input is changed by little more than rounding.

    Token merging picks the best matches. Where two are equally good, either is right, and runtimes differ.
    """
    copies = {name: torch.stack([x] * 16) for name, x in example.items()}
    with seeded():
        for x in copies.values():
            if x.is_floating_point():
                x *= 1 + 1e-4 * torch.randn_like(x)
    return any(_spread(x) > limit for x, limit in zip(_outputs(model, copies), allowed))


def _batches(model: Classifier) -> list[Arguments]:
    with seeded():
        return [task_of(model).example_inputs(model, size) for size in BATCH_SIZES]


def _rows(batch: Arguments) -> range:
    return range(len(next(iter(batch.values()))))


@torch.no_grad()
def _outputs(model: Classifier, batch: Arguments) -> list[Tensor]:
    result = model(*batch.values())
    return [result] if isinstance(result, Tensor) else list(result)


def _joined(results: list[list[Tensor]]) -> list[Tensor]:
    """Each output, with the examples of all batches."""
    return [torch.cat(parts).double() for parts in zip(*results)]


def _spread(x: Tensor) -> Tensor:
    return (x.amax(dim=0) - x.amin(dim=0)).max()


def _by_example(difference: Tensor) -> Tensor:
    return difference.abs().reshape(len(difference), -1).amax(dim=1)
