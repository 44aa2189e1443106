"""How well a masked autoencoder reconstructs image files, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vit.data.decoding import Item, as_image, decode_batches
from vit.data.result_folder import Layout
from vit.model import Classifier
from vit.tasks.mae.objective import errors
from vit.tasks.mae.pictures import paint, strip
from vit.text import fp32_digits, number
from vit.training.runner import Runner, images_per_batch

LAYOUT = Layout("errors.csv", {"picture": "reconstructions/{}.png"}, notes={})


@dataclass(frozen=True)
class Reconstructed:
    path: str
    reconstruction_error: float | None  # the loss under the fixed mask; None if the file could not be read
    error: str | None = None
    # A picture is made only when it is asked for, so that a long list of results stays small.
    draw: Callable[[], Image.Image] | None = field(default=None, repr=False, compare=False)

    def record(self) -> dict[str, Any]:
        return {"path": self.path, **self.columns()}

    def lines(self) -> list[str]:
        if self.reconstruction_error is None:
            return [self.path]
        return [self.path, f"  reconstruction error {number(self.reconstruction_error)}"]

    def columns(self) -> dict[str, Any]:
        return {"reconstruction_error": self.reconstruction_error}

    def pictures(self) -> dict[str, Image.Image]:
        return {"picture": self.draw()} if self.draw else {}


def reconstruct_files(
    model: Classifier, images: Iterable[Item], batch_size: int | None, precision: str
) -> Iterator[Reconstructed]:
    runner = Runner(model, precision)
    device = next(model.parameters()).device
    batch_size = batch_size or images_per_batch(model.preprocessing.size, device)

    def errors_of(pixels: list[Tensor]) -> list[float]:
        if not pixels:
            return []
        batch = {"pixels": torch.stack(pixels).to(device)}
        return runner.run(partial(errors, model, batch=batch))["error"].tolist()

    def draw(image: Item) -> Image.Image:
        pixels = model.preprocessing.pixels(as_image(image, model.preprocessing))
        return strip(model, paint(model, runner, pixels[None]))

    # The generator is a function of its own, so that a wrong precision is refused before it is iterated.
    def results() -> Iterator[Reconstructed]:
        for decoded in decode_batches(batched(images, batch_size), model.preprocessing):
            found = iter(errors_of([x for _, x in decoded if isinstance(x, Tensor)]))
            for image, x in decoded:
                if isinstance(x, Tensor):
                    yield Reconstructed(str(image), fp32_digits(next(found)), draw=partial(draw, image))
                else:
                    yield Reconstructed(str(image), None, str(x))

    return results()
