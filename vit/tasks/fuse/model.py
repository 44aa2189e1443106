"""Backbone → adapter → fusion → reducer → classifier."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice
from vit.model import Classifier
from vit.model.patches import to_tokens
from vit.tasks.fuse.encoder import Field
from vit.tasks.fuse.fusions import FUSIONS, REGIONS, Head
from vit.training.features import read_by_head, same_features
from vit.variants import build, family_of
from vit.variants.catalogue import find_family
from vit.variants.dinov2 import DINOv2
from vit.variants.timm_backbone import TimmBackbone


def region_tokens(backbone: Classifier, images: Tensor) -> Tensor:
    """Any backbone in one form: its feature vector, then the mean token of each region. (batch, 10, dim)."""
    vector, places = backbone.vector_and_map(images)
    return torch.cat([vector[:, None], to_tokens(F.adaptive_avg_pool2d(places, REGIONS))], dim=1)


@torch.no_grad()
def check_backbone(backbone: Classifier) -> None:
    """The vector in `region_tokens` must be the one that the backbone's own head would read."""
    shape = (1, len(backbone.preprocessing.mean), *backbone.preprocessing.size)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(next(backbone.parameters()))
    vector, _ = backbone.eval().vector_and_map(noise)
    read = read_by_head(backbone, noise)
    if read is not None and isinstance(backbone, DINOv2) and backbone.config.pool_patches:
        read, _ = read.chunk(2, dim=1)  # The other half is the mean patch, which the regions hold.
    if read is not None and isinstance(backbone, TimmBackbone):
        vector = vector[:, : read.shape[1]]  # Zeros follow if its map is wider.
    if read is None or not same_features(read, vector):
        raise ValueError(
            f"fusion reads `pool` of a backbone's last level, and {type(backbone).__name__} gives its head "
            "something else: override `pool` in place of `forward` or `features`"
        )


class Adapter(nn.Module):
    """`region_tokens` of one backbone, as a module."""

    def __init__(self, backbone: Classifier) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        return region_tokens(self.backbone, images)


@torch.no_grad()
def feature_width(backbone: Classifier) -> int:
    blank = torch.zeros(1, len(backbone.preprocessing.mean), *backbone.preprocessing.size)
    return region_tokens(backbone.eval(), blank.to(next(backbone.parameters()))).shape[2]


@dataclass(frozen=True)
class FusedConfig:
    family: str  # the backbone's, with its config and its features' width
    backbone: Any
    dim: int
    fusion: str
    fields: tuple[Field, ...]  # the table's encoder
    num_classes: int

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.backbone.image_shape

    @property
    def channels(self) -> int:
        return self.backbone.channels

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def numbers(self) -> list[str]:
        """The columns that are not categories."""
        return [field.name for field in self.fields if field.categories is None]

    def __post_init__(self) -> None:
        check_at_least(1, self, "dim")
        check_choice(self, fusion=[*FUSIONS, "image"])
        if isinstance(self.backbone, dict):  # as JSON gives them back
            config_type, _ = find_family(self.family)
            object.__setattr__(self, "backbone", config_type(**self.backbone))
            object.__setattr__(self, "fields", tuple(Field(**field) for field in self.fields))  # type: ignore[arg-type]


class Fused(Classifier):
    """`model(images, rows)`, where `rows` is `encoder.encode(model.config.fields, cells)`."""

    task = "fuse"
    config: FusedConfig

    def __init__(self, config: FusedConfig, backbone: Classifier | None = None) -> None:
        super().__init__(config)
        self.backbone = backbone or build(config.backbone)
        self.head = Head(
            config.fusion, config.dim, [field.width for field in config.fields], config.num_classes
        )

    @classmethod
    def around(cls, backbone: Classifier, fusion: str, fields: tuple[Field, ...], labels: list[str]) -> Self:
        config = FusedConfig(
            family_of(backbone.config), backbone.config, feature_width(backbone), fusion, fields, len(labels)
        )
        model = cls(config, backbone)
        model.labels = labels
        model.preprocessing = backbone.preprocessing
        model.learned_from = backbone.learned_from
        return model

    def features(self, images: Tensor) -> Tensor:
        return self.head_input(images)[:, 0]

    def head_input(self, images: Tensor) -> Tensor:
        return region_tokens(self.backbone, images)

    def blank_inputs(self, images: Tensor) -> tuple[Tensor, ...]:
        """Rows in which every cell is empty."""
        width = sum(field.width for field in self.config.fields)
        return (images.new_zeros(len(images), width),)

    def forward(self, images: Tensor, rows: Tensor | None = None) -> Tensor:
        if rows is None:
            raise ValueError("this model reads a table's row with each image, and was given none")
        return self.head(self.head_input(images), rows.to(images.dtype))
