"""The likeliest labels of image files, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import batched

import torch
from torch import Tensor

from vit.data.decoding import Item, decode_batches
from vit.data.examples import Batch
from vit.model import Classifier
from vit.speed.acceleration import WORTH_COMPILING
from vit.tasks.classify.objective import compute_logits
from vit.tasks.one_label.ranking import Result, rank
from vit.training.runner import Runner


def classify_files(
    model: Classifier,
    images: Iterable[Item],
    top_k: int,
    batch_size: int | None,
    precision: str,
    columns: Batch | None = None,
) -> Iterator[Result]:
    """`columns` are the model's further arguments, with a row for each image."""
    answers = answer_each(model, images, partial(rank, model.labels, top_k), batch_size, precision, columns)
    return (Result(name, ranking or [], error) for name, ranking, error in answers)


def answer_each[Answer](
    model: Classifier,
    images: Iterable[Item],
    interpret: Callable[[Tensor], Sequence[Answer]],
    batch_size: int | None,
    precision: str,
    columns: Batch | None = None,
) -> Iterator[tuple[str, Answer | None, str | None]]:
    """For each image: its name, and either its answer or why it could not be read.

    `interpret` turns the logits of a batch into an answer for each of its images.
    """
    is_long = isinstance(images, Sized) and len(images) >= WORTH_COMPILING
    runner = Runner(model, precision, compiled=is_long)
    if batch_size is None:
        batch_size = 8 if next(model.parameters()).is_cpu else 64

    # The generator is a function of its own, so that a wrong precision is refused before it is iterated.
    def answers() -> Iterator[tuple[str, Answer | None, str | None]]:
        first_row = 0
        for decoded in decode_batches(batched(images, batch_size), model.preprocessing):
            readable = {row: x for row, (_, x) in enumerate(decoded, first_row) if isinstance(x, Tensor)}
            found: dict[int, Answer] = {}
            if readable:
                batch = {"pixels": torch.stack(list(readable.values()))}
                batch |= {name: column[list(readable)] for name, column in (columns or {}).items()}
                found = dict(zip(readable, interpret(_logits(model, runner, batch))))
            for row, (image, x) in enumerate(decoded, first_row):
                yield (str(image), found[row], None) if row in found else (str(image), None, str(x))
            first_row += len(decoded)

    return answers()


@torch.inference_mode()
def _logits(model: Classifier, runner: Runner, batch: Batch) -> Tensor:
    device = next(model.parameters()).device
    batch = {name: column.to(device) for name, column in batch.items()}
    measured = runner.run(lambda forward: {"logits": compute_logits(forward, batch, model.preprocessing)})
    return measured["logits"]
