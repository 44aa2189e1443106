"""The families of point-cloud models, and the architectures that have a name."""

from typing import Any

from vit.tasks.points.models import groups, pct, point_transformer

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type]] = {
    "point_vit": (groups.PointViTConfig, groups.PointViT),
    "pct": (pct.PCTConfig, pct.PCT),
    "point_transformer": (point_transformer.PointTransformerConfig, point_transformer.PointTransformer),
}

NAMED: dict[str, Any] = groups.NAMED | pct.NAMED | point_transformer.NAMED
