"""Choosing a model to start from, and taking over its weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vit.checkpoints import load
from vit.checkpoints.loading import find_config
from vit.data.dataset import Split
from vit.model import Classifier
from vit.tasks.classify.models import FREE_SETTINGS, centred, preprocessing_for
from vit.tasks.dense.maps import takes_any_size
from vit.training.default_model import with_default_model
from vit.training.plan import Plan
from vit.training.request import Request
from vit.variants import family_of, override, skeleton


def choose_backbone(
    request: Request, own: Sequence[str], train: Split, device: torch.device, note: Callable[[str], None]
) -> Request:
    """As `Task.choose_model`. The task's `own` settings, unlike a backbone's, are no reason to start from scratch."""
    backbones = {name: x for name, x in request.architecture.items() if name not in own}
    chosen = with_default_model(replace(request, architecture=backbones), train, device, note)
    return replace(chosen, architecture=request.architecture)


def refuse_freezing_random_weights(request: Request) -> None:
    if request.freeze and not request.pretrained:
        raise ValueError("--freeze keeps pretrained weights fixed, so it needs --model with a checkpoint")


def pretrained_config(request: Request) -> Any:
    """The config of the checkpoint that a run starts from, or None if it starts from scratch."""
    if not request.pretrained:
        return None
    return find_config(str(request.model)) if request.module is None else request.module.config


def starts_from_plain_vit(request: Request) -> bool:
    return takes_any_size(pretrained_config(request))


def model_to_start_from(plan: Plan, module: Classifier | None) -> Classifier | None:
    """The user's module or the plan's checkpoint, or None for a run from scratch."""
    start = module or (load(str(plan.model)) if plan.pretrained else None)
    return None if start is None else start.without_pretraining_parts()


def check_is_backbone(start: Classifier | None) -> None:
    if start is not None and type(start).task != Classifier.task:
        raise ValueError(
            f"a model of the task {start.task} cannot be a backbone: start from its own backbone"
        )


def check_settings(
    settings: Mapping[str, Any], own: Sequence[str], from_data: Sequence[str], has_weights: bool
) -> None:
    if has_weights and (fixed := settings.keys() - FREE_SETTINGS - set(own)):
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a model with weights can change")
    if given := settings.keys() & set(from_data):
        raise ValueError(f"{min(given)} is not a setting: it follows from the data")


def with_backbone_settings(config: Any, settings: dict[str, Any], has_weights: bool) -> Any:
    """For a config that has a `backbone`, its `family` and a `zoom`."""
    if not has_weights:  # A table of positions is made for the size that it will see.
        settings["image_size"] = tuple(round(side * config.zoom) for side in config.image_shape)
    backbone = override(config.backbone, settings)
    return replace(config, backbone=backbone, family=family_of(backbone), channels=backbone.channels)


def for_other_classes(weights: dict[str, Tensor], model: Classifier, config: Any) -> dict[str, Tensor]:
    """Without the weights whose shapes, in a model of this config, depend on how many classes there are."""
    two, three = (skeleton(replace(config, num_classes=count)).state_dict() for count in (2, 3))
    own = model.state_dict()
    return {
        name: x
        for name, x in weights.items()
        if two[name].shape == three[name].shape and x.shape == own[name].shape
    }


def fit_preprocessing(model: Classifier, plan: Plan, train: Split, is_new: bool) -> None:
    """For the model's own size, and for these images."""
    whole = model.preprocessing.uncropped().at_size(model.config.image_shape)
    model.preprocessing = preprocessing_for(plan, whole, train.images)
    if is_new:
        model.preprocessing = centred(model.preprocessing, train.images)
