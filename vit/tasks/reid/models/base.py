"""What every re-identifier has: views of an image to learn from, and one embedding to compare."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit import checks
from vit.classifier import Classifier, Config
from vit.data.dataset import natural_order
from vit.tasks.dense.maps import read_backbone
from vit.tasks.reid.models.head import Head


@dataclass(frozen=True, kw_only=True)
class ReidConfig(Config):
    family: str  # the backbone's
    backbone: Any  # its config, with no classes
    image_size: int | tuple[int, int] = (256, 128)
    channels: int = 3
    parts: str = "none"  # which local features stand beside the global one
    whitening: int = 0  # how many directions it turns down. With 0 there is none, as in the paper.
    identities: int = 2  # the individuals that training tells apart
    num_classes: int = 0  # the individuals that `vit predict` can name
    threshold: float = 0.0  # the least similarity at which it names one

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_size(self, "image_size")
        checks.check_at_least(1, self, "channels", "identities")
        checks.check_at_least(0, self, "num_classes", "whitening")
        if not -1 <= self.threshold <= 1:
            raise ValueError(f"threshold is a cosine similarity, from -1 to 1, not {self.threshold}")
        read_backbone(self)


class Description(NamedTuple):
    """All that the backbone says of some images."""

    views: Tensor  # (batch, 1 + parts, dim): the global feature, then the local ones. The losses train these.
    textures: Tensor  # (batch, levels, dim): the mean patch after some earlier blocks, if the model reads any


class Reidentifier(Classifier):
    """images → `describe` → one embedding of unit length. Photos of one individual lie close together."""

    config: ReidConfig
    backbone: Classifier
    head: Head
    task = "reid"
    no_attention_maps = "it gives an embedding, and no class to explain: use vit similar"

    def new_head(self, dim: int, views: int, textures: int) -> Head:
        config = self.config
        return Head(dim, views, textures, config.identities, config.num_classes, config.whitening)

    def describe(self, images: Tensor, cameras: Tensor | None = None) -> Description:
        raise NotImplementedError

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> Tensor:
        return self.features(images, cameras)

    def features(self, images: Tensor, cameras: Tensor | None = None) -> Tensor:
        """The embedding. `cameras` holds a number for each image, or -1 where its camera is unknown."""
        return self.finish(joined(*self.describe(images, cameras)))

    def finish(self, vectors: Tensor) -> Tensor:
        """From `joined` descriptions to embeddings."""
        return F.normalize(self.head.whitening(vectors), dim=1)

    def channel_weights(self) -> Tensor:
        """What `joined` multiplies each channel by."""
        views = len(self.head.necks)
        ones = torch.ones(self.known.shape[1]).view(1, -1, self.head.dim)
        return joined(ones[:, :views], ones[:, views:])[0]

    def features_in_head(self) -> list[nn.Module]:
        return [self.head.whitening]

    @property
    def known(self) -> Tensor:
        """The mean embedding of each individual in `labels`."""
        return self.head.known

    def enrol(self, names: Sequence[str], embeddings: Tensor) -> None:
        """Know these individuals from now on, and no others. Each embedding is of a photo, and has a name."""
        self.labels = natural_order(names)
        number = {name: index for index, name in enumerate(self.labels)}
        rows = torch.tensor([number[name] for name in names], dtype=torch.int64)
        sums = torch.zeros(len(number), embeddings.shape[1]).index_add(0, rows, embeddings.float().cpu())
        self.head.known = F.normalize(sums).to(self.known)
        self.config = replace(self.config, num_classes=len(self.labels))


def joined(views: Tensor, textures: Tensor) -> Tensor:
    """One long vector, in which the local features together have half the length of the global one.

    So the jigsaw's four are each divided by 4, as in the paper. The textures together count as much as
    the global feature.
    """
    whole, parts = views[:, :1], views[:, 1:]
    parts = parts / (2 * math.sqrt(max(1, parts.shape[1])))
    textures = textures / math.sqrt(max(1, textures.shape[1]))
    return torch.cat([whole, parts, textures], dim=1).flatten(1)
