"""From what the user asked for to every setting of a run."""

import json
import math
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from vit.checkpoints.loading import is_architecture_name
from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.data.images import ImageError
from vit.data.tables.options import TableOptions
from vit.files import write_text
from vit.speed.acceleration import WORTH_COMPILING
from vit.training.recipes import RECIPES, Recipe, choose_recipe

PLAN_VERSION = 1
RECIPE_FIELDS = {each.name for each in fields(Recipe)} - {"architecture"}


@dataclass(frozen=True)
class Plan:
    """A run's run.json. The recipe is written out in full, so resuming does not depend on today's recipes."""

    model: str | None  # a checkpoint, the name of an architecture, or None for the recipe's own ViT
    freeze: bool
    seed: int
    recipe_name: str
    recipe: Recipe
    fingerprints: dict[str, str]  # of the data's splits
    teacher: str | None = None
    fusion: str | None = None  # how a table's rows join the images, if they do
    columns: dict[str, str | None] = field(default_factory=dict)  # the table's, as the user named them

    @property
    def pretrained(self) -> bool:
        return self.model is not None and not is_architecture_name(self.model)

    def read_as_before(self, options: TableOptions) -> TableOptions:
        """For resuming: other groups would set other images aside for validation."""
        for name, column in options.column_names().items():
            if column not in (None, self.columns.get(name)):
                raise ValueError(
                    f"cannot resume with {name} {column}: this run started with {self.columns.get(name)}"
                )
        return options.or_else(self.columns)

    @property
    def backbone(self) -> str:
        """In words, for the user."""
        if self.freeze and not self.pretrained:
            return f"{self.model}, frozen with RANDOM weights (a checkpoint has a name such as timm/resnet50.a1_in1k)"
        return f"{self.model or 'a ViT'}{' from scratch' * (not self.pretrained)}"

    def write(self, path: Path) -> None:
        write_text(path, json.dumps({"format_version": PLAN_VERSION, **asdict(self)}, indent=2))

    @classmethod
    def read(cls, path: Path) -> "Plan":
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("format_version") > PLAN_VERSION:
                raise ValueError("it is from a newer version: upgrade vit-from-scratch")
            return cls(**stored | {"recipe": Recipe(**stored["recipe"])})
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path}: {error}") from error


def new_plan(
    train: Split, on_gpu: bool, fingerprints: dict[str, str], /, *,
    model: str | None = None, recipe: str | None = None, seed: int = 0, freeze: bool = False,
    teacher: str | None = None, fusion: str | None = None, **settings: Any,
) -> Plan:  # fmt: skip
    """`settings` are fields of the recipe, or else of the model's config."""
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    if "num_classes" in settings:
        raise ValueError("num_classes is not a setting: the model gets one class for each label in the data")
    pretrained = model is not None and not is_architecture_name(model)
    if freeze and not pretrained and not (fusion and model):
        raise ValueError("--freeze keeps pretrained weights fixed, so it needs --model with a checkpoint")
    if freeze and teacher:
        raise ValueError("a teacher needs the images in every step, and --freeze keeps only their features")
    side, grey = _survey(train)
    usual = "freeze" if freeze else "finetune" if pretrained else None
    name = recipe or ("fusion-" * bool(fusion) + usual if usual else choose_recipe(side, grey, on_gpu))
    if name not in RECIPES:
        raise ValueError(f"unknown recipe {name!r}: choose from {', '.join(RECIPES)}")
    chosen = RECIPES[name].fitted(len(train))
    if fusion:
        if teacher or settings.get("mixup") or settings.get("cutmix"):
            raise ValueError("a teacher, mixup and cutmix work on images alone, not on images with a table")
        chosen = replace(chosen, class_weights=True, mixup=0.0, cutmix=0.0)
    if not (model or chosen.architecture):
        raise ValueError(f"the recipe {name} has no model of its own: give one with --model")

    architecture: dict[str, Any] = {}
    if not pretrained:
        architecture = _shrink(chosen.architecture, side) if chosen.architecture else {}
        if model:  # A named ViT has sizes of its own. The CNN takes any, so it follows the recipe.
            architecture = {"image_size": architecture.get("image_size", side)} if model == "cnn" else {}
        architecture["channels"] = 1 if not train.on_disk and train.images.ndim == 3 else 3
    architecture |= {key: value for key, value in settings.items() if key not in RECIPE_FIELDS}
    changes = {key: value for key, value in settings.items() if key in RECIPE_FIELDS}
    chosen = replace(chosen, architecture=architecture, **changes)
    if "compile" not in changes:  # It gains little on a CPU, and a short run does not repay it.
        is_long = chosen.epochs * len(train) >= WORTH_COMPILING
        chosen = replace(chosen, compile=chosen.compile and on_gpu and is_long)
    return Plan(model, freeze, seed, name, chosen, fingerprints, teacher, fusion)


def resumed_plan(plan: Plan, fingerprints: dict[str, str], /, **asked: Any) -> Plan:
    """The stored plan, provided that nothing else is asked for now.

    The epochs may grow, and the settings that suit a run to its machine may change.
    """
    if fingerprints != plan.fingerprints:
        raise ValueError("cannot resume: the images or labels are not those that this run started with")
    epochs = asked.pop("epochs", plan.recipe.epochs)
    if epochs < plan.recipe.epochs:
        raise ValueError(f"cannot resume with {epochs} epochs: this run was planned for {plan.recipe.epochs}")
    for_machine = {name: asked.pop(name) for name in ("accumulate", "compile", "precision") if name in asked}
    stored = asdict(plan.recipe) | plan.recipe.architecture | asdict(plan) | {"recipe": plan.recipe_name}
    for name, value in json.loads(json.dumps(asked)).items():
        if stored.get(name) != value:
            raise ValueError(f"cannot resume with {name} {value}: this run started with {stored.get(name)}")
    return replace(plan, recipe=replace(plan.recipe, epochs=epochs, **for_machine))


def _survey(split: Split) -> tuple[int, bool]:
    """The usual longer side of the images, and whether they are grey, from a few across the set."""
    sides, grey = [], True
    for item in split.images[:: math.ceil(len(split) / 32)]:
        try:
            image = as_image(item)
        except ImageError:
            continue  # it is listed with the others when all files are checked
        sides.append(max(image.size))
        grey &= not np.ptp(np.asarray(image.convert("RGB").resize((16, 16))), axis=2).any()
    return round(median(sides or [32])), grey


def _shrink(architecture: dict[str, Any], side: int) -> dict[str, Any]:
    """Images of half the recipe's size or less get smaller patches, and as many of them."""
    size, patch, overlap = (architecture[key] for key in ("image_size", "patch_size", "patch_overlap"))
    smaller = patch
    while smaller % 2 == 0 and size // patch * smaller >= 2 * side:
        smaller //= 2
    sizes = {"image_size": size // patch * smaller, "patch_size": smaller}
    return architecture | sizes | {"patch_overlap": math.ceil(overlap * smaller / patch)}
