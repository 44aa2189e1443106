"""The settings of masked pretraining, its named recipes, and which of them suits which data."""

import math
from dataclasses import dataclass, replace
from typing import Any

from vit.checks import check_choice, check_fraction
from vit.data.augment import Distortion
from vit.data.dataset import Split
from vit.data.survey import survey
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request


@dataclass(frozen=True)
class MAERecipe(Distortion, Recipe):
    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "warp", "shift", "light")
        check_choice(self, flip=(True, False))


def _sizes(image_size: int, patch_size: int, dim: int, depth: int, decoder_dim: int) -> dict[str, Any]:
    """The decoder works on every token and is dropped afterwards, so it gets a quarter of the blocks."""
    return {
        "image_size": image_size,
        "patch_size": patch_size,
        "dim": dim,
        "depth": depth,
        "heads": dim // 32,
        "mlp_ratio": 2.0,
        "decoder_dim": decoder_dim,
        "decoder_depth": depth // 4,
        "decoder_heads": decoder_dim // 32,
        "decoder_mlp_ratio": 2.0,
    }


# The masks are most of the augmentation, so a small set can be seen many times.
_CPU = MAERecipe(epochs=200, batch_size=256, learning_rate=1e-2)
_GPU = MAERecipe(epochs=400, batch_size=512, learning_rate=3e-3, warp=0.15, shift=0.075, compile=True)

RECIPES = {
    # Tuned on MNIST's train split. Four of its 16 patches show too little, so it hides only half.
    "mae-small-cpu": replace(
        _CPU, most_images=180_000, architecture=_sizes(32, 8, 64, 4, 64) | {"mask_ratio": 0.5}
    ),
    # The others are not tuned.
    "mae-photos-cpu": replace(
        _CPU,
        most_images=100_000,
        batch_size=128,
        warp=0.15,
        shift=0.075,
        architecture=_sizes(64, 8, 96, 4, 64),
    ),
    "mae-small-gpu": replace(_GPU, most_images=10_000_000, architecture=_sizes(32, 4, 192, 8, 128)),
    "mae-photos-gpu": replace(_GPU, most_images=10_000_000, architecture=_sizes(112, 8, 384, 12, 256)),
    "mae-continue": MAERecipe(
        epochs=10,
        batch_size=32,
        accumulate=2,
        optimizer="adamw",
        learning_rate=5e-5,
        warp=0.15,
        shift=0.075,
        compile=True,
    ),
}


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, MAERecipe]:
    """As `Task.choose_recipe`."""
    if request.freeze:
        raise ValueError("masked pretraining is there to train the encoder: leave out --freeze")
    images = survey(train)
    from_scratch = f"mae-{'photos' if images.shows_photos else 'small'}-{'gpu' if on_gpu else 'cpu'}"
    name = request.recipe or ("mae-continue" if request.pretrained else from_scratch)
    recipe = find_recipe(name, MAERecipe).fitted(len(train))
    if request.model:  # It has sizes of its own.
        return name, replace(recipe, architecture={})
    if not recipe.architecture:
        raise ValueError(f"the recipe {name} has no model of its own: give one with --model")

    sizes = recipe.architecture | {"channels": 1 if not train.on_disk and train.images.ndim == 3 else 3}
    if not request.architecture.keys() & {"image_size", "patch_size"}:
        sizes = _no_larger_than(sizes, images.side)
    return name, replace(recipe, architecture=sizes)


def _no_larger_than(sizes: dict[str, Any], side: int) -> dict[str, Any]:
    """Small images get smaller patches, and as many of them. An enlarged image would have little to hide."""
    patches_across = sizes["image_size"] // sizes["patch_size"]
    patch_size = min(sizes["patch_size"], max(2, math.ceil(side / patches_across)))
    return sizes | {"image_size": patches_across * patch_size, "patch_size": patch_size}
