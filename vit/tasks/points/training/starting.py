"""From a plan to the model that it trains."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from vit.checkpoints import load
from vit.checkpoints.fine_tuning import starting_from
from vit.model import Classifier
from vit.tasks.points.models.base import PointConfig
from vit.tasks.points.models.catalogue import FAMILIES, NAMED
from vit.tasks.points.models.point_transformer import PointTransformerConfig
from vit.training.plan import Plan
from vit.variants import build, named_config, override

DEFAULT_MODEL = "point_vit_mini"
OWN_SETTINGS = tuple(
    sorted(
        {field.name for config_type, _ in FAMILIES.values() for field in fields(config_type)}
        - {"num_classes"}
    )
)
# No weight has a shape that depends on these.
FREE_SETTINGS = {"points", "groups", "centres", "neighbours", "dropout", "drop_path", "group_dropout"}


def new_model(plan: Plan, classes: Sequence[str], module: Classifier | None) -> Classifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    start = module or (load(str(plan.model)) if plan.pretrained else None)
    config = named_config(plan.model or DEFAULT_MODEL) if start is None else start.config
    if not isinstance(config, PointConfig):
        raise ValueError(f"{plan.model} reads images. For point clouds, choose from {', '.join(NAMED)}")
    settings = plan.recipe.architecture
    if "num_classes" in settings:
        raise ValueError("num_classes is not a setting: the model gets one class for each label in the data")

    changes = settings | {"num_classes": len(classes)}
    if start is None:
        model = build(override(config, changes))
    elif fixed := settings.keys() - FREE_SETTINGS:
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a model with weights can change")
    else:
        _check_same_stages(config, settings)
        model = starting_from(start, changes, new_head=start.labels != list(classes))
    model.labels = list(classes)
    return model


def _check_same_stages(config: PointConfig, settings: dict[str, Any]) -> None:
    """Point Transformer has a stage for each of its numbers of neighbours."""
    if isinstance(config, PointTransformerConfig) and override(config, settings).widths != config.widths:
        raise ValueError(
            f"a model with weights keeps its {len(config.widths)} stages: give neighbours for each"
        )
