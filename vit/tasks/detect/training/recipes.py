"""Detection's settings, its named recipes, and which of them suits which data."""

import math
from dataclasses import dataclass, replace

from vit.checks import check_at_least, check_choice, check_fraction, check_number
from vit.data.dataset import Split
from vit.tasks.classify.recipes import fitted_to_backbone
from vit.tasks.dense.starting import pretrained_config, starts_from_plain_vit
from vit.tasks.detect.boxes import AGREEMENTS
from vit.tasks.detect.canvas import Size
from vit.tasks.detect.models.base import DetectorConfig
from vit.tasks.detect.models.sets import SetConfig
from vit.tasks.detect.models.yolo import YOLOv8Config
from vit.tasks.detect.training.mosaic import Rearrangement
from vit.tasks.detect.training.sizing import USUAL_SIDE, choose_canvas
from vit.tasks.detect.truth import has_objects
from vit.training.plan import find_recipe
from vit.training.recipe import Recipe
from vit.training.request import Request


@dataclass(frozen=True)
class DetectionRecipe(Rearrangement, Recipe):
    box_loss: str = "auto"  # "iou", "giou", "ciou" or "siou". With "auto", each model takes its paper's.
    light: float = 0.0  # the largest relative change in brightness, contrast and saturation
    grid: int = 20  # the most patches of a pretrained ViT that lie along the canvas

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, box_loss=("auto", *AGREEMENTS), flip=(True, False), upend=(True, False))
        check_fraction(self, "light")
        check_number(self, "rescale", "mosaic")
        if self.mosaic > 1:
            raise ValueError(f"mosaic is a share of the examples, so at most 1, not {self.mosaic}")
        check_at_least(1, self, "grid")


_AUGMENTED = DetectionRecipe(batch_size=8, rescale=0.3, mosaic=0.5, light=0.2)
_GENTLE = replace(_AUGMENTED, epochs=30, optimizer="adamw")
RECIPES = {
    # A frozen backbone has seen each photo upright, so its maps tell left from right even when they are flipped.
    "detect-freeze": replace(
        _AUGMENTED, epochs=100, most_images=5_000, learning_rate=4e-3, flip=True, upend=True
    ),
    "detect-cpu": replace(_AUGMENTED, epochs=100, most_images=5_000, learning_rate=5e-3),
    # The last three are not tuned.
    "detect-gpu": replace(_AUGMENTED, epochs=300, most_images=300_000, batch_size=16, learning_rate=3e-3),
    "detect-finetune": replace(_GENTLE, most_images=40_000, learning_rate=4e-5, head_boost=100),
    "detect-sets": replace(_GENTLE, most_images=40_000, learning_rate=5e-5, head_boost=40, mosaic=0),
}
FEWEST_EPOCHS = 8  # however large the set is


def choose_recipe(request: Request, train: Split, on_gpu: bool) -> tuple[str, DetectionRecipe]:
    """As `Task.choose_recipe`. The recipe's `architecture` gets the canvas's size."""
    truths = train.annotated()
    if not has_objects(truths):
        raise ValueError(
            "the training images have no box to learn from, apart from crowds and difficult ones"
        )
    if "grid" in request.settings and not starts_from_plain_vit(request):
        raise ValueError(
            "grid is for a new head over a pretrained ViT: for this model, set zoom or image_size"
        )
    name = request.recipe or _suitable_recipe(request, on_gpu)
    recipe = replace(find_recipe(name, DetectionRecipe), **request.settings)

    asked = request.architecture.get("image_size")
    canvas = choose_canvas(truths) if asked is None else DetectorConfig(image_size=asked).image_shape
    if "most_images" not in request.settings:
        recipe = replace(recipe, most_images=_most_images(recipe, canvas, len(train)))
    recipe = recipe.fitted(len(train))
    if name == "detect-finetune" and not request.recipe:
        recipe = fitted_to_backbone(recipe, request)
    return name, replace(recipe, architecture={"image_size": canvas})


def _most_images(recipe: DetectionRecipe, canvas: Size, photos: int) -> int:
    """A large canvas costs more and holds more objects, so it is seen less often."""
    share = min(1, USUAL_SIDE / math.sqrt(math.prod(canvas)))
    return max(round(recipe.most_images * share), FEWEST_EPOCHS * photos)


def _suitable_recipe(request: Request, on_gpu: bool) -> str:
    if request.freeze:
        return "detect-freeze"
    start = pretrained_config(request)
    if isinstance(start, SetConfig):
        return "detect-sets"
    # A YOLO has learned only from an earlier run, and goes on at the same rate.
    if start is not None and not isinstance(start, YOLOv8Config):
        return "detect-finetune"
    return "detect-gpu" if on_gpu else "detect-cpu"
