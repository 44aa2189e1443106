"""The squared error over hidden pixels: under a fresh mask in training, and a fixed one for every score."""

from typing import Any

from einops import reduce, repeat
from torch import Tensor

from vit.data.augment import DISTORTING_DICE, distort
from vit.data.examples import Batch
from vit.model import Classifier
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.masking import fixed_noise, take, to_patches, visible_and_hidden
from vit.tasks.mae.model import squared_error, targets
from vit.tasks.mae.recipes import MAERecipe
from vit.training.objective import Forward, Objective

ROUNDING = 1e-9  # A squared error below this is none.


class Reconstruction(Objective):
    """For examples that have only "pixels"."""

    def __init__(self, model: Classifier, recipe: MAERecipe) -> None:
        self.model = model
        self.recipe = recipe
        height, width = model.preprocessing.size
        self.patches = height * width // model.config.patch_size**2
        # The mask comes from the dice too. So it is the same in a resumed run, and in any piece of a batch.
        self.dice = self.patches + DISTORTING_DICE

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        noise, distorting = dice.split([self.patches, DISTORTING_DICE], dim=1)
        pixels = distort(batch["pixels"].float(), distorting, self.recipe)
        images = self.model.preprocessing.normalize(pixels)
        return squared_error(forward(images, noise), targets(images, noise, self.model.config))

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        return errors(self.model, forward, batch)

    def score(self, measured: Batch) -> dict[str, float]:
        return {"loss": measured["error"].mean().item()}


def errors(model: Classifier, forward: Forward, batch: Batch) -> Batch:
    """Each image's "error" under the fixed mask, and as its "baseline" the error of a guess that takes no model."""
    images = model.preprocessing.normalize(batch["pixels"].float())
    noise = fixed_noise(images, model.config.patch_size)
    wanted = targets(images, noise, model.config)
    return {
        "error": squared_error(forward(images, noise), wanted),
        "baseline": squared_error(flat_guess(images, noise, model.config), wanted),
    }


def flat_guess(images: Tensor, noise: Tensor, config: MAEConfig) -> Tensor:
    """A patch in the mean colour of the visible ones: (batch, 1, values). Normalised, that is all zeros."""
    if config.norm_pix_loss:
        return images.new_zeros(len(images), 1, 1)
    visible, _ = visible_and_hidden(noise, config.mask_ratio)
    patches = take(to_patches(images, config.patch_size), visible)
    colour = reduce(patches, "b n (pixels c) -> b c", "mean", c=config.channels)
    return repeat(colour, "b c -> b 1 (pixels c)", pixels=config.patch_size**2)


def scores(measured: Batch) -> dict[str, Any]:
    """The score "explained" is the share of the flat guess's error that the model removes, if there is any."""
    loss = measured["error"].double().mean().item()
    baseline = measured["baseline"].double().mean().item()
    explained = 1 - loss / baseline if baseline > ROUNDING else None
    return {"images": len(measured["error"]), "loss": loss, "explained": explained}
