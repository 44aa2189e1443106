"""Re-identification's settings, its named recipes, and which of them suits which data."""

from dataclasses import dataclass, replace
from typing import Any

from vit.checkpoints.loading import find_config
from vit.checks import check_at_least, check_choice, check_fraction, check_number
from vit.classifier import downstream_config
from vit.data.augment import Distortion
from vit.data.dataset import Split
from vit.tasks.classify.recipes import fitted_to_backbone
from vit.tasks.dense.starting import pretrained_config
from vit.tasks.reid.models.base import ReidConfig
from vit.tasks.reid.models.transreid import can_overlap, is_plain_vit
from vit.tasks.reid.training.sizing import choose_sizes
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.variants import skeleton


@dataclass(frozen=True)
class ReidRecipe(Distortion, Recipe):
    photos_each: int = 4  # K: a batch has this many photos of each of its individuals
    margin: float = 0.0  # of the triplet loss. With 0 it is the soft one, which has none.
    erase: float = 0.0  # the share of images in which a rectangle is painted over
    learning_blocks: int = 0  # Only so many of a plain ViT's last blocks learn. With 0, all of it does.
    side_information: bool = False  # learn a vector for each camera

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(2, self, "photos_each")
        check_at_least(0, self, "learning_blocks")
        check_number(self, "margin", "erase")
        check_fraction(self, "warp", "shift", "light")
        check_choice(self, flip=(True, False), side_information=(True, False))
        if self.erase > 1:
            raise ValueError(f"erase is a share of the images, so at most 1, not {self.erase}")

    @property
    def augments(self) -> bool:
        return bool(self.moves or self.light or self.erase)


# No default mirrors a photo, since the two flanks of a spotted animal differ.
_AUGMENTED = ReidRecipe(batch_size=32, warp=0.1, shift=0.06, light=0.1, erase=0.5)
RECIPES = {
    # Tuned on held-out dogs, where more patches gained more than longer training or the jigsaw.
    "reid-cpu": ReidRecipe(
        epochs=10,
        most_images=1_000,
        batch_size=32,
        optimizer="adamw",
        learning_rate=5e-5,
        head_boost=100,
        learning_blocks=3,
    ),
    # No weight that the embedding depends on can learn, so one epoch is enough. The whitening does the work.
    "reid-freeze": ReidRecipe(epochs=1, batch_size=32, optimizer="adamw"),
    # The rest are not tuned.
    "reid-finetune": replace(
        _AUGMENTED, epochs=30, most_images=400_000, optimizer="adamw", learning_rate=3e-5, head_boost=100
    ),
    "reid-scratch": replace(_AUGMENTED, epochs=100, most_images=100_000, learning_rate=2e-3),
    "reid-paper": ReidRecipe(
        epochs=120,
        batch_size=64,
        optimizer="sgd",
        learning_rate=8e-3,
        warmup=5 / 120,
        weight_decay=1e-4,
        flip=True,
        shift=0.06,
        erase=0.5,
    ),
}

PATCH_FROM_SCRATCH = 8


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, ReidRecipe]:
    """As `Task.choose_recipe`. The recipe's `architecture` gets the size of the images."""
    start = _start_config(request)
    backbone = start.backbone if isinstance(start, ReidConfig) else downstream_config(start)
    name = request.recipe or _suitable_recipe(request, backbone, on_gpu)
    recipe = replace(find_recipe(name, ReidRecipe), **request.settings)
    if name == "reid-finetune" and not request.recipe:
        recipe = fitted_to_backbone(recipe, request)
    recipe = _fitted(recipe, train, is_batch_given="batch_size" in request.settings)

    if isinstance(start, ReidConfig) or not (backbone is None or is_plain_vit(backbone)):
        return name, recipe  # These keep their own size.
    return name, replace(recipe, architecture=_sizes(request, backbone, train, on_gpu))


def _start_config(request: Request) -> Any:
    """None if the recipe's own small ViT is to be trained."""
    if request.module is not None:
        return request.module.config
    return pretrained_config(request) or (find_config(request.model) if request.model else None)


def _suitable_recipe(request: Request, backbone: Any, on_gpu: bool) -> str:
    if request.freeze:
        return "reid-freeze"
    if not request.pretrained:
        return "reid-scratch"
    is_quick = is_plain_vit(backbone) and not on_gpu and request.freeze is None
    return "reid-cpu" if is_quick else "reid-finetune"


def _fitted(recipe: ReidRecipe, train: Split, is_batch_given: bool) -> ReidRecipe:
    """A batch holds whole individuals, at least two, and none twice."""
    k = recipe.photos_each
    most = k * min(len(train.classes()), len(train) // k)
    if most < 2 * k:
        raise ValueError(
            f"a batch needs two individuals of {k} photos each: add photos, or set photos_each=2"
        )
    batch_size = min(most, max(2 * k, recipe.batch_size // k * k))
    if is_batch_given and batch_size != recipe.batch_size:
        raise ValueError(
            f"batch_size must be a multiple of photos_each ({k}), from {2 * k} to {most} for this data, "
            f"not {recipe.batch_size}"
        )
    return replace(recipe, epochs=recipe.fitted(len(train)).epochs, batch_size=batch_size)


def _sizes(request: Request, backbone: Any, train: Split, on_gpu: bool) -> dict[str, Any]:
    """Patches overlap unasked only in a pretrained ViT, and only at a size that is chosen here."""
    asked = request.architecture
    if "image_size" in asked:
        return {}
    patch = asked.get("patch_size", backbone.patch_size if backbone else PATCH_FROM_SCRATCH)
    may_overlap = request.pretrained and can_overlap(skeleton(backbone))
    stride = asked.get("stride", None if may_overlap else 0)
    if not isinstance(patch, int) or patch < 1 or not isinstance(stride, int | None):
        raise ValueError("patch_size and stride are whole numbers of pixels")
    return choose_sizes(train, patch, stride, request.pretrained, on_gpu)
