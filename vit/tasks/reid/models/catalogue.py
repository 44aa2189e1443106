"""The families of re-identifiers, and the architecture that has a name."""

from typing import Any

from vit.model import ViTConfig
from vit.tasks.reid.models.rows import MapReidConfig, MapReidentifier
from vit.tasks.reid.models.transreid import TransReID, TransReIDConfig

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type]] = {
    "transreid": (TransReIDConfig, TransReID),
    "map_reid": (MapReidConfig, MapReidentifier),
}

NAMED: dict[str, Any] = {
    # The paper's. Its table of positions has a row for each of 21×10 patches.
    "transreid_base": TransReIDConfig(
        family="vit", backbone=ViTConfig((21 * 16, 10 * 16), num_classes=0, drop_path=0.1), stride=12
    ),
}
