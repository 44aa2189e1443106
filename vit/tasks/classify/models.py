"""From a plan to the model that it trains."""

from typing import Any

from torch import nn

from vit.checkpoints import load
from vit.model import Classifier
from vit.registry import DEFAULT_TASK, task_name
from vit.training.plan import Plan
from vit.variants import FAMILIES, build, named_config, override


def new_model(plan: Plan, classes: list[str]) -> Classifier:
    changes = plan.recipe.architecture | {"num_classes": len(classes)}
    if plan.model is not None and plan.pretrained:
        model = _for_fine_tuning(load(plan.model), changes, classes)
    else:
        config = named_config(plan.model) if plan.model else FAMILIES[plan.recipe.family][0]()
        model = build(override(config, changes))
    model.labels = classes
    return model


def _for_fine_tuning(pretrained: Classifier, changes: dict[str, Any], classes: list[str]) -> Classifier:
    """The pretrained model with a head for these classes."""
    if (task := task_name(pretrained)) != DEFAULT_TASK:
        raise ValueError(f"a model of the task {task} cannot be trained further: start from its backbone")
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
