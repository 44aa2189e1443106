"""Classification's settings, its named recipes, and which of them suits which data."""

import math
from dataclasses import dataclass, replace
from typing import Any

from vit.checkpoints.loading import find_config
from vit.checks import check_choice, check_fraction, check_number
from vit.data.augment import Augmentation
from vit.data.dataset import Split
from vit.data.held_out import has_met_no_label
from vit.data.survey import Survey, survey
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.variants.timm_backbone import TimmConfig, has_batch_norm


@dataclass(frozen=True)
class ClassificationRecipe(Augmentation, Recipe):
    label_smoothing: float = 0.1
    class_weights: bool = False  # make every class count equally, however few images it has
    distillation: str = "hard"  # with a teacher: learn its first choice, or with "soft" its probabilities
    teacher_share: float = 0.5  # of the loss
    temperature: float = 1.0  # softens both sides of the soft loss
    family: str = "vit"  # when no model is given: the textbook ViT, or "conv_stem"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "label_smoothing", "warp", "shift", "light")
        check_number(self, "mixup", "cutmix", "teacher_share", "temperature")
        check_choice(self, flip=(True, False), class_weights=(True, False))
        check_choice(self, family=("vit", "conv_stem"), distillation=("hard", "soft"))
        if self.teacher_share > 1 or not self.temperature:
            raise ValueError("teacher_share must be at most 1, and temperature above 0")
        if self.mixup + self.cutmix > 1:
            raise ValueError("mixup and cutmix are shares of the images: together at most 1")


def _sizes(
    image_size: int, patch_size: int, overlap: int, dim: int, depth: int, heads: int
) -> dict[str, Any]:
    """On little data, the depthwise MLP supplies what a plain ViT would have to learn."""
    sizes = {"image_size": image_size, "patch_size": patch_size, "patch_overlap": overlap}
    return sizes | {"dim": dim, "depth": depth, "heads": heads, "mlp": "depthwise", "mlp_ratio": 2.0}


# Tuned on MNIST's validation split.
_CPU = ClassificationRecipe(family="conv_stem", batch_size=256, learning_rate=1e-2, warp=0.08, shift=0.04)
# Sized for an H100, and not tuned.
_GPU = ClassificationRecipe(epochs=100, batch_size=512, warp=0.15, shift=0.075, compile=True)
_COLOUR: dict[str, Any] = {"light": 0.1, "cutmix": 0.5}

RECIPES = {
    "mnist-cpu": replace(_CPU, most_images=385_000, architecture=_sizes(32, 8, 0, 64, 2, 2)),
    "colour-cpu": replace(_CPU, most_images=360_000, light=0.1, architecture=_sizes(32, 8, 0, 96, 2, 3)),
    "photos-cpu": replace(
        _CPU, most_images=160_000, batch_size=128, light=0.1, architecture=_sizes(64, 16, 0, 96, 2, 3)
    ),
    "mnist-gpu": replace(_GPU, most_images=1_650_000, architecture=_sizes(28, 4, 2, 128, 6, 4)),
    "colour-gpu": replace(_GPU, **_COLOUR, most_images=4_500_000, architecture=_sizes(32, 4, 2, 256, 7, 4)),
    "cifar10-gpu": replace(
        _GPU,
        epochs=160,
        shift=0.125,
        flip=True,
        light=0.3,
        cutmix=1.0,
        architecture=_sizes(32, 4, 2, 256, 7, 4),
    ),
    "photos-gpu": replace(
        _GPU, **_COLOUR, most_images=3_000_000, batch_size=256, architecture=_sizes(112, 16, 4, 256, 8, 4)
    ),
    "finetune": ClassificationRecipe(
        epochs=5,
        batch_size=32,
        accumulate=2,
        optimizer="adamw",
        learning_rate=5e-5,
        head_boost=40,
        compile=True,
        warp=0.1,
        shift=0.05,
        light=0.1,
    ),
    # For a small model that `--task mae` has trained. It was tuned on 480 images of MNIST's train split.
    "finetune-small": ClassificationRecipe(
        epochs=120, most_images=300_000, learning_rate=6e-3, warp=0.25, shift=0.1, compile=True
    ),
    "freeze": ClassificationRecipe(epochs=50, most_images=2_000_000, batch_size=256, optimizer="adamw"),
}
BODY_BOOST = 20  # on the learning rate for fine-tuning, where the usual one is too gentle
WIDEST_SMALL_MODEL = 384


def choose_recipe(
    request: Request, train: Split, on_gpu: bool, frozen: str, pretrained: str
) -> tuple[str, ClassificationRecipe]:
    """As `Task.choose_recipe`. `frozen` and `pretrained` name the recipes for those two kinds of model."""
    if "num_classes" in request.architecture:
        raise ValueError("num_classes is not a setting: the model gets one class for each label in the data")
    images = survey(train)
    if request.recipe:
        name = request.recipe
    elif request.freeze:
        name = frozen
    elif request.pretrained:
        name = "finetune-small" if is_small_autoencoder(request) else pretrained
    else:
        name = _from_scratch(images, on_gpu)

    recipe = find_recipe(name, ClassificationRecipe).fitted(len(train))
    if not request.model and not recipe.architecture:
        raise ValueError(f"the recipe {name} has no model of its own: give one with --model")
    if name == pretrained and not request.recipe:
        recipe = fitted_to_backbone(recipe, request)
    if request.pretrained or request.module is not None:  # Its sizes are settled.
        return name, replace(recipe, architecture={})
    architecture = _architecture(request.model, recipe, images.side)
    architecture["channels"] = 1 if not train.on_disk and train.images.ndim == 3 else 3
    return name, replace(recipe, architecture=architecture)


def fitted_to_backbone[Kind: Recipe](recipe: Kind, request: Request) -> Kind:
    """A recipe for fine-tuning is made for a large ViT."""
    if is_timms_with_batch_norm(request):
        return for_batch_norm(recipe)
    return with_faster_body(recipe) if is_small_autoencoder(request) else recipe


def _starting_config(request: Request) -> Any:
    return find_config(str(request.model)) if request.module is None else request.module.config


def is_small_autoencoder(request: Request) -> bool:
    """Such a model has yet to meet a label, and has far more to learn than a large one that has seen the world."""
    return (
        has_met_no_label(request.inherited_record()) and _starting_config(request).dim <= WIDEST_SMALL_MODEL
    )


def is_timms_with_batch_norm(request: Request) -> bool:
    config = _starting_config(request)
    return isinstance(config, TimmConfig) and has_batch_norm(config)


def for_batch_norm[Kind: Recipe](recipe: Kind) -> Kind:
    """A ResNet hardly moves at the rate that suits a ViT, and takes noisy statistics from a part of a batch."""
    return replace(with_faster_body(recipe), accumulate=1)


def with_faster_body[Kind: Recipe](recipe: Kind) -> Kind:
    head_boost = max(1, recipe.head_boost // BODY_BOOST)  # So the head keeps its rate.
    return replace(recipe, learning_rate=recipe.learning_rate * BODY_BOOST, head_boost=head_boost)


def _from_scratch(images: Survey, on_gpu: bool) -> str:
    hardware = "gpu" if on_gpu else "cpu"
    if images.shows_photos:
        return f"photos-{hardware}"
    return f"mnist-{hardware}" if images.is_grey else f"colour-{hardware}"


def _architecture(model: str | None, recipe: Recipe, side: int) -> dict[str, Any]:
    """The sizes of a model that is trained from scratch."""
    sizes = _shrink(recipe.architecture, side) if recipe.architecture else {"image_size": side}
    if model is None:
        return sizes
    if model == "cnn":  # It takes images of any size, so it follows the recipe.
        return {"image_size": sizes["image_size"]}
    return {}  # A named ViT has sizes of its own.


def _shrink(architecture: dict[str, Any], side: int) -> dict[str, Any]:
    """Images of half the recipe's size or less get smaller patches, and as many of them."""
    patch = architecture["patch_size"]
    patches_across = architecture["image_size"] // patch
    smaller = patch
    while smaller % 2 == 0 and patches_across * smaller >= 2 * side:
        smaller //= 2
    return architecture | {
        "image_size": patches_across * smaller,
        "patch_size": smaller,
        "patch_overlap": math.ceil(architecture["patch_overlap"] * smaller / patch),
    }
