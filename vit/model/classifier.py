"""What every image classifier here has, so that saving, predicting and tracing work on all of them."""

from typing import Any

from torch import Tensor, nn

from vit.model.recorder import SILENT, Recorder
from vit.preprocessing import Preprocessing


class Classifier(nn.Module):
    """images → `features` → `head` → logits, with the class names and the preprocessing it expects."""

    head: nn.Module

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.labels = [str(index) for index in range(config.num_classes)]
        self.preprocessing = Preprocessing.plain(config.image_shape, config.channels)

    def features(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        """One vector for each image: (batch, dim)."""
        raise NotImplementedError

    def head_input(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return self.features(images, record)

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return record("logits", self.head(self.head_input(images, record)))  # (batch, classes)


def linear_head(dim: int, num_classes: int) -> nn.Module:
    """With no classes, the model's output is its features."""
    return nn.Linear(dim, num_classes) if num_classes else nn.Identity()
