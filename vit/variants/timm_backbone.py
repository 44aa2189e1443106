"""Any of timm's models as a backbone. timm is needed for this file alone, and only when it is used."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_size
from vit.classifier import Classifier, Config, MapSize
from vit.model.patches import to_image, to_tokens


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
class TimmConfig(Config):
    architecture: str
    image_size: int | tuple[int, int] = 224
    channels: int = 3
    num_classes: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "image_size")


class TimmBackbone(Classifier):
    no_attention_maps = "it is timm's"

    def __init__(self, config: TimmConfig, weights: dict[str, Tensor] | None = None) -> None:
        super().__init__(config)
        timm = import_timm(config.architecture)
        given = {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": weights}} if weights else {}
        with torch.device("cpu"):  # never the meta device: timm computes buffers that no checkpoint holds
            self.net: Any = timm.create_model(config.architecture, num_classes=0, **given)
        self.head = nn.Identity()

    def encode(self, images: Tensor) -> Tensor:
        """timm's pooled vector as a class token, then the patches."""
        vector, last_map = self.vector_and_map(images)
        return torch.cat([vector[:, None], to_tokens(last_map)], dim=1)

    def vector_and_map(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What timm's head reads and what it pools that into. The narrower of the two is padded with zeros."""
        with self._naming_bad_images():
            output = self.net.forward_features(images)
        vector = self.net.forward_head(output, pre_logits=True)
        last_map = self._as_map(output[-1] if isinstance(output, list | tuple) else output)
        dim = max(vector.shape[1], last_map.shape[1])
        vector = F.pad(vector, (0, dim - vector.shape[1]))
        last_map = F.pad(last_map, (0, 0, 0, 0, 0, dim - last_map.shape[1]))
        return vector, last_map

    @property
    def map_sizes(self) -> list[MapSize]:
        if not (hasattr(self.net, "feature_info") and hasattr(self.net, "forward_intermediates")):
            raise ValueError(f"timm has no feature maps for {self.config.architecture}")
        return [MapSize(level["num_chs"], level["reduction"]) for level in self.net.feature_info]

    def feature_maps(self, images: Tensor, at: Sequence[int] = (-1,)) -> list[Tensor]:
        """The levels are timm's."""
        wanted = self.level_indices(at)
        in_order = sorted(set(wanted))  # timm gives each once, and the earliest first.
        with self._naming_bad_images():
            maps = self.net.forward_intermediates(
                images, indices=in_order, norm=True, intermediates_only=True
            )
        return [maps[in_order.index(index)] for index in wanted]

    def _as_map(self, output: Tensor) -> Tensor:
        """Each of timm's families lays out its last map in its own way."""
        if output.ndim == 3:  # tokens, with any prefix in front of a square grid
            side = math.isqrt(output.shape[1])
            return to_image(output[:, -side * side :], (side, side))
        if getattr(self.net, "output_fmt", "NCHW") == "NHWC":
            return output.permute(0, 3, 1, 2)
        return output

    @contextmanager
    def _naming_bad_images(self) -> Iterator[None]:
        try:
            yield
        except AssertionError as error:
            raise ValueError(f"{self.config.architecture} does not take these images: {error}") from error
