"""Presets for small images, which train on a CPU in minutes."""

from typing import Any


def minis(family: str, config_type: type, **changes: Any) -> dict[str, Any]:
    """A single-stage family's presets, of about 0.15 million parameters."""
    sizes = {"patch_size": 4, "dim": 64, "depth": 4, "heads": 2, "mlp_ratio": 2, "num_classes": 10} | changes
    return {f"{family}_mini_{side}": config_type(image_size=side, **sizes) for side in (28, 32)}
