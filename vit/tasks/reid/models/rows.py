"""LA-Transformer's rows (Sharma et al., 2021): a local feature for each row of patches.

They suit subjects that are always upright and tightly framed, so that a row always shows the same part.
Rows need only a map of features, so any backbone can have them.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vit import checks
from vit.tasks.reid.models.base import Description, ReidConfig, Reidentifier
from vit.variants import build

ROW_WEIGHT = 8  # beside the global feature's 1


def row_features(whole: Tensor, patches: Tensor) -> Tensor:
    """From (batch, dim) and (batch, rows, columns, dim) to (batch, rows, dim)."""
    return (whole[:, None] + ROW_WEIGHT * patches.mean(dim=2)) / (1 + ROW_WEIGHT)


@dataclass(frozen=True, kw_only=True)
class MapReidConfig(ReidConfig):
    dim: int  # the width of the backbone's features
    rows: int = 4  # The map is averaged into this many, whatever its size.

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_at_least(1, self, "dim", "rows")
        if self.parts == "jigsaw":
            raise ValueError(f"the jigsaw needs a plain ViT, which {self.family} is not: set parts=rows")
        checks.check_choice(self, parts=("none", "rows"))


class MapReidentifier(Reidentifier):
    """For a backbone that is no plain ViT, such as Swin or a ResNet."""

    config: MapReidConfig

    def __init__(self, config: MapReidConfig) -> None:
        super().__init__(config)
        self.backbone = build(config.backbone)
        rows = config.rows if config.parts == "rows" else 0
        self.head = self.new_head(config.dim, views=1 + rows, textures=0)

    def describe(self, images: Tensor, cameras: Tensor | None = None) -> Description:
        whole, last_map = self.backbone.vector_and_map(images)
        views = whole[:, None]
        if self.config.parts == "rows":
            patches = F.adaptive_avg_pool2d(last_map, (self.config.rows, 1)).movedim(1, -1)
            views = torch.cat([views, row_features(whole, patches)], dim=1)
        return Description(views, textures=views[:, :0])
