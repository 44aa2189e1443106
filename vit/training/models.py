"""From a plan to the model that it trains."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from vit.checkpoints import load
from vit.checkpoints.timm_backbone import is_foreign, load_timm_backbone
from vit.model import Classifier
from vit.tasks.fuse import Fused
from vit.training.plan import Plan
from vit.variants import FAMILIES, build, named_config, override


def new_model(plan: Plan, classes: list[str]) -> Classifier:
    torch.manual_seed(plan.seed)
    changes = plan.recipe.architecture | {"num_classes": len(classes)}
    if plan.model is not None and plan.pretrained:
        model = _adapt(load(plan.model), changes, classes)
    else:
        config = named_config(plan.model) if plan.model else FAMILIES[plan.recipe.family][0]()
        model = build(override(config, changes))
    model.labels = classes
    return model


def new_backbone(plan: Plan) -> Classifier:
    """A model with no head, ours or timm's. It sees the whole photo: a crop could cut off what matters."""
    if plan.model and is_foreign(plan.model):
        torch.manual_seed(plan.seed)
        backbone = load_timm_backbone(plan.model, plan.recipe.architecture)
    else:
        backbone = new_model(plan, [])
    backbone.preprocessing = replace(
        backbone.preprocessing, resize=backbone.preprocessing.size, keep_proportions=False
    )
    return backbone


def _adapt(pretrained: Classifier, changes: dict[str, Any], classes: list[str]) -> Classifier:
    """The pretrained model with a head for these classes."""
    if isinstance(pretrained, Fused):
        raise ValueError("a model that reads a table cannot be trained further: start from its backbone")
    size = changes.pop("image_size", None)  # the positions are resized as the model runs
    if fixed := changes.keys() - {"num_classes", "dropout", "attention_dropout", "drop_path", "merge"}:
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a pretrained model can change")
    model = build(override(pretrained.config, changes))
    weights = pretrained.state_dict()
    if pretrained.labels != classes:
        weights = {name: x for name, x in weights.items() if not name.startswith("head")}
        for parameter in model.head.parameters():  # A random head would push noise into the good weights.
            nn.init.zeros_(parameter)
    model.load_state_dict(model.state_dict() | weights)
    model.preprocessing = pretrained.preprocessing
    if size is not None:
        model.preprocessing = model.preprocessing.at_size(
            override(model.config, {"image_size": size}).image_shape
        )
    return model
