"""The families of point-cloud models, and the architectures that have a name."""

from typing import Any

from vit.tasks.points.models import groups, light, pct, point_transformer

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type]] = {
    "point_vit": (groups.PointViTConfig, groups.PointViT),
    "light_point_vit": (light.LightPointViTConfig, light.LightPointViT),
    "pct": (pct.PCTConfig, pct.PCT),
    "point_transformer": (point_transformer.PointTransformerConfig, point_transformer.PointTransformer),
}

NAMED: dict[str, Any] = groups.NAMED | light.NAMED | pct.NAMED | point_transformer.NAMED
