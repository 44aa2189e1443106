"""Segmentation's settings, its named recipes, and which of them suits which data."""

import math
from dataclasses import dataclass, replace

from vit.checkpoints.loading import find_input_size
from vit.checks import as_pair, check_at_least, check_choice, check_fraction, check_number
from vit.data.augment import Distortion
from vit.data.dataset import Split
from vit.data.survey import survey
from vit.preprocessing import MAX_PIXELS
from vit.tasks.classify.recipes import fitted_to_backbone
from vit.tasks.dense.starting import starts_from_plain_vit
from vit.tasks.segment.models.base import SegmentationConfig
from vit.tasks.segment.models.decoders import DECODERS
from vit.tasks.segment.tiles import Size, tile_corners, working_size
from vit.tasks.segment.training.scale import choose_scale
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request

TILE = 256  # pixels, for a model that takes any size
# A finer grid of patches finds smaller things, and takes longer. On a CPU, only a small set gets it.
COARSE_GRID = 16
FINE_GRID = 24
MOST_TILES_FOR_FINE_GRID = 128


@dataclass(frozen=True)
class SegmentationRecipe(Distortion, Recipe):
    dice_weight: float = 1.0  # of the soft Dice loss, beside cross-entropy's 1
    # With a frozen backbone, an example is a square of this side from a tile. With 0 it is the whole tile.
    crop: int = 0
    grid: int = COARSE_GRID  # how many patches of a pretrained ViT lie along a tile

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "warp", "shift", "light")
        check_choice(self, flip=(True, False))
        check_number(self, "dice_weight")
        check_at_least(0, self, "crop")
        check_at_least(1, self, "grid")

    def examples_per_tile(self, tile: Size) -> int:
        """So that an epoch sees about as many pixels as the tiles have."""
        return max(1, round(math.prod(tile) / self.crop**2)) if self.crop else 1


_WHOLE_TILES = SegmentationRecipe(batch_size=4, warp=0.15, shift=0.1, light=0.15)
RECIPES = {
    "segment-freeze": SegmentationRecipe(
        epochs=60, most_images=40_000, batch_size=16, crop=64, optimizer="adamw", learning_rate=5e-3
    ),
    "segment-finetune": replace(
        _WHOLE_TILES, epochs=20, most_images=40_000, optimizer="adamw", learning_rate=4e-5, head_boost=125
    ),
    "segment-cpu": replace(_WHOLE_TILES, epochs=100, most_images=4_000, learning_rate=5e-3),
    # Not tuned.
    "segment-gpu": replace(_WHOLE_TILES, epochs=300, most_images=200_000, batch_size=16, learning_rate=3e-3),
}


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, SegmentationRecipe]:
    """As `Task.choose_recipe`. The recipe's `architecture` gets the tile's size and the photos' scale."""
    name = request.recipe or _suitable_recipe(request, on_gpu)
    recipe = replace(find_recipe(name, SegmentationRecipe), **request.settings)
    _check_augmentation(recipe, bool(request.freeze))
    if "grid" in request.settings and not starts_from_plain_vit(request):
        raise ValueError("grid is for a new decoder over a pretrained ViT: for this model, set zoom")

    tile = _tile_size(request, train)
    truths = train.annotated()
    scale = request.architecture["scale"] if "scale" in request.architecture else choose_scale(truths, tile)
    SegmentationConfig(scale=scale)  # It refuses a scale that is no number.
    sizes = [working_size(truth.size, tile, scale) for truth in truths]
    if max(map(math.prod, sizes)) > MAX_PIXELS:
        raise ValueError(
            f"scale {scale:g} enlarges an image past the limit of {MAX_PIXELS // 10**6} million pixels"
        )
    tiles = sum(len(tile_corners(size, tile)) for size in sizes)

    recipe = recipe.fitted(tiles * recipe.examples_per_tile(tile))
    if name == "segment-finetune" and not request.recipe:
        recipe = fitted_to_backbone(recipe, request)
    if decoder := DECODERS.get(request.options.get("decoder", "")):
        recipe = _at_share_of_rate(recipe, decoder.rate_share)
    grid = FINE_GRID if on_gpu or tiles <= MOST_TILES_FOR_FINE_GRID else COARSE_GRID
    return name, replace(recipe, grid=grid, architecture={"image_size": tile, "scale": scale})


def _suitable_recipe(request: Request, on_gpu: bool) -> str:
    if request.freeze:
        return "segment-freeze"
    if request.pretrained:
        return "segment-finetune"
    return "segment-gpu" if on_gpu else "segment-cpu"


def _at_share_of_rate(recipe: SegmentationRecipe, share: float) -> SegmentationRecipe:
    """For the decoder. A backbone that is fine-tuned keeps its own rate."""
    if recipe.head_boost > 1:
        return replace(recipe, head_boost=recipe.head_boost * share)
    return replace(recipe, learning_rate=recipe.learning_rate * share)


def _check_augmentation(recipe: SegmentationRecipe, freeze: bool) -> None:
    if freeze and (recipe.moves or recipe.light):
        raise ValueError(
            "a frozen backbone sees each tile once, so warp, shift, flip and light cannot act: add --no-freeze"
        )
    if recipe.crop and not freeze:
        raise ValueError("crop cuts up a frozen backbone's maps: add --freeze, or set a smaller image_size")


def _tile_size(request: Request, train: Split) -> Size:
    if "image_size" in request.architecture:
        return SegmentationConfig(image_size=request.architecture["image_size"]).image_shape
    if request.model is None or starts_from_plain_vit(request):
        return as_pair(min(TILE, 32 * math.ceil(survey(train).side / 32)))
    return find_input_size(request.model) if request.module is None else request.module.preprocessing.size
