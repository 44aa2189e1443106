"""Any of timm's models as a backbone. timm is needed for this file alone, and only when it is used."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import as_pair, check_size
from vit.model.config import Grid
from vit.model.patches import to_tokens
from vit.model.recorder import Recorder
from vit.variants.stages import Staged


def import_timm(architecture: str) -> ModuleType:
    try:
        import timm
    except ImportError:
        raise ValueError(
            f"{architecture} is not one of our models. For timm's, run: pip install timm"
        ) from None
    # timm would take a name with a colon for a place to download from.
    if ":" in architecture or not timm.is_model(architecture):
        raise ValueError(f"{architecture!r} is neither one of our architectures nor one of timm's")
    return timm


@dataclass(frozen=True)
class TimmConfig:
    architecture: str
    image_size: int | tuple[int, int] = 224
    channels: int = 3
    num_classes: int = 0

    @property
    def image_shape(self) -> tuple[int, int]:
        return as_pair(self.image_size)

    def __post_init__(self) -> None:
        check_size(self, "image_size")


class TimmBackbone(Staged):
    no_attention_maps = "it is timm's"

    def __init__(self, config: TimmConfig, weights: dict[str, Tensor] | None = None) -> None:
        super().__init__(config)
        timm = import_timm(config.architecture)
        given = {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": weights}} if weights else {}
        with torch.device("cpu"):  # never the meta device: timm computes buffers that no checkpoint holds
            self.net: Any = timm.create_model(config.architecture, num_classes=0, **given)
        self.head = nn.Identity()

    def encode_on_grid(self, images: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        """timm's pooled vector, then its last map, which each family lays out in its own way."""
        try:
            last = self.net.forward_features(images)
        except AssertionError as error:
            raise ValueError(f"{self.config.architecture} does not take these images: {error}") from error
        vector = self.net.forward_head(last, pre_logits=True)
        last = last[-1] if isinstance(last, list | tuple) else last
        if last.ndim == 3:  # tokens, with any prefix in front of a square grid
            side = math.isqrt(last.shape[1])
            patches, grid = last[:, -side * side :], (side, side)
        elif getattr(self.net, "output_fmt", "NCHW") == "NHWC":
            patches, grid = last.flatten(1, 2), (last.shape[1], last.shape[2])
        else:
            patches, grid = to_tokens(last), (last.shape[2], last.shape[3])
        dim = max(vector.shape[1], patches.shape[2])  # Some heads widen the features.
        return torch.cat([F.pad(x, (0, dim - x.shape[2])) for x in (vector[:, None], patches)], dim=1), grid
