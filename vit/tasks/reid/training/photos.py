"""What the model reads of each photo: its pixels, or the tokens that the frozen blocks have made of them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vit.data.augment import LIGHTING_DICE, MOVING_DICE, move, moving_grid, relight
from vit.data.examples import Batch, Examples
from vit.data.storage import large_tensor
from vit.speed.precision import finite
from vit.tasks.reid.models.base import Reidentifier
from vit.tasks.reid.training.recipes import ReidRecipe
from vit.training.objective import Forward
from vit.training.runner import Runner, images_per_batch

ERASING_DICE = 5
DICE = MOVING_DICE + LIGHTING_DICE + ERASING_DICE


class Method(nn.Module):
    """One of a model's methods as a module, so that it can be accelerated. `first` are its first arguments."""

    def __init__(self, model: nn.Module, name: str, *first: Any) -> None:
        super().__init__()
        self.model = model
        self.name = name
        self.first = first

    def forward(self, *inputs: Tensor) -> Any:
        return getattr(self.model, self.name)(*self.first, *inputs)


class Photos:
    """The whole model runs on the pixels, which may be augmented."""

    columns = ("pixels", "known_camera")  # of the examples, which `inputs` reads

    def __init__(self, model: Reidentifier, recipe: ReidRecipe) -> None:
        self.model = model
        self.recipe = recipe

    def describer(self) -> nn.Module:
        """The module from `inputs` to a `Description`."""
        return Method(self.model, "describe")

    def inputs(self, batch: Batch, dice: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """With `dice`, they are for training."""
        pixels = batch["pixels"].float()
        if dice is not None:
            pixels = _augmented(pixels, dice, self.recipe)
        return self.model.preprocessing.normalize(pixels), batch["known_camera"]


def _augmented(pixels: Tensor, dice: Tensor, recipe: ReidRecipe) -> Tensor:
    moving, lighting, erasing = dice.split([MOVING_DICE, LIGHTING_DICE, ERASING_DICE], dim=1)
    if recipe.moves:
        pixels = move(pixels, moving_grid(pixels, moving, recipe))
    if recipe.light:
        pixels = relight(pixels, lighting, recipe)
    return erased(pixels, erasing, recipe.erase) if recipe.erase else pixels


def erased(pixels: Tensor, dice: Tensor, share: float) -> Tensor:
    """Random erasing: in this share of the images a rectangle turns grey, as if something stood in front."""
    choice, y, x, height, width = dice.T[..., None, None, None]  # each (batch, 1, 1, 1)
    rows, columns = ((torch.arange(side, device=pixels.device) + 0.5) / side for side in pixels.shape[2:])
    # Each side of the rectangle is from 0.15 to 0.6 of the image's.
    is_in_rows = 2 * (rows[:, None] - y).abs() < 0.15 + 0.45 * height
    is_in_columns = 2 * (columns - x).abs() < 0.15 + 0.45 * width
    return pixels.masked_fill(is_in_rows & is_in_columns & (choice < share), 127.5)


class FrozenPhotos(Photos):
    """The first blocks are frozen and nothing is augmented, so their tokens are computed once. For a CPU."""

    columns = ("tokens", "textures")

    def __init__(self, model: Reidentifier, recipe: ReidRecipe, frozen_blocks: int) -> None:
        super().__init__(model, recipe)
        self.frozen_blocks = frozen_blocks

    def describer(self) -> nn.Module:
        return Method(self.model, "describe_from", self.frozen_blocks)

    def inputs(self, batch: Batch, dice: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return batch["tokens"].float(), batch["textures"].float()

    def with_tokens(self, examples: Examples, advance: Callable[[int], None]) -> Examples:
        """The same examples with `columns` in place of their pixels. They are kept in bf16."""
        at_once = images_per_batch(self.model.config.image_shape, examples.device)
        batches = torch.arange(len(examples)).split(at_once)
        stored: Batch = {}

        def fill(forward: Forward) -> Batch:
            for rows, batch in zip(batches, examples.batches(batches)):
                for name, x in zip(self.columns, forward(*Photos.inputs(self, batch))):
                    if name not in stored:
                        stored[name] = large_tensor((len(examples), *x.shape[1:]), torch.bfloat16, x.device)
                    stored[name][rows] = finite(x).bfloat16()
                advance(len(rows))
            return {}

        Runner(Method(self.model, "tokens_before", self.frozen_blocks), self.recipe.precision).run(fill)
        others = {name: x for name, x in examples.columns.items() if name not in Photos.columns}
        return Examples(**others, **stored)
