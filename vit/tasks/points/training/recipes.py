"""The settings for point clouds, the named recipes, and which of them suits which model."""

from dataclasses import dataclass, replace

from vit.checkpoints.loading import find_config
from vit.checks import check_choice, check_fraction
from vit.data.dataset import Split
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.variants import skeleton


@dataclass(frozen=True)
class PointsRecipe(Recipe):
    # Mirror half of the clouds in x. That is wrong where left and right parts are different classes.
    flip: bool = False
    turn: bool = False  # turn each cloud about z, by any angle
    stretch: float = 0.25  # the largest relative change in length, along each axis
    shift: float = 0.1  # the largest move along each axis, where the cloud's radius is 1
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "stretch", "shift", "label_smoothing")
        check_choice(self, flip=(True, False), turn=(True, False))


_SMALL = PointsRecipe(epochs=200, batch_size=32, learning_rate=1e-2, weight_decay=0.2)
RECIPES = {
    # Tuned on validation clouds of LDraw's parts. The other two are not tuned.
    "points-cpu": replace(_SMALL, most_images=100_000),
    "points-gpu": replace(_SMALL, most_images=1_000_000),
    "points-large": PointsRecipe(epochs=200, most_images=2_000_000, batch_size=32, learning_rate=1e-3),
}
LARGE = 1_000_000  # parameters. The papers' presets have more, and need a lower rate.
FEWEST_EPOCHS = 10  # however large the set is


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, PointsRecipe]:
    """As `Task.choose_recipe`."""
    name = request.recipe or _suitable_recipe(request, on_gpu)
    recipe = find_recipe(name, PointsRecipe)
    most_images = request.settings.get("most_images", max(recipe.most_images, FEWEST_EPOCHS * len(train)))
    return name, replace(recipe, most_images=most_images).fitted(len(train))


def _suitable_recipe(request: Request, on_gpu: bool) -> str:
    if request.model and _parameters(request) > LARGE:
        return "points-large"
    return "points-gpu" if on_gpu else "points-cpu"


def _parameters(request: Request) -> int:
    model = request.module or skeleton(find_config(str(request.model)))
    return sum(parameter.numel() for parameter in model.parameters())
