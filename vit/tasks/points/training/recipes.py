"""The settings for point clouds, the named recipes, and which of them suits which data."""

from dataclasses import dataclass, replace

from vit.checks import check_choice, check_fraction
from vit.data.dataset import Split
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request


@dataclass(frozen=True)
class PointsRecipe(Recipe):
    flip: bool = True  # mirror half of the clouds in x
    stretch: float = 0.15  # the largest relative change in length, along each axis
    label_smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction(self, "stretch", "label_smoothing")
        check_choice(self, flip=(True, False))


RECIPES = {
    "points-cpu": PointsRecipe(epochs=100, most_images=80_000, batch_size=32),
    "points-gpu": PointsRecipe(epochs=300, most_images=1_000_000, batch_size=32),
}


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, PointsRecipe]:
    """As `Task.choose_recipe`."""
    name = request.recipe or ("points-gpu" if on_gpu else "points-cpu")
    recipe = replace(find_recipe(name, PointsRecipe), **request.settings)
    return name, recipe.fitted(len(train))
