"""DeiT (Touvron et al., 2021): a second token beside the class token, which learns to agree with a teacher.

The class token's head is trained on the labels, and the distillation token's on the teacher's answers
(vit/tasks/classify/distillation.py). A CNN as the teacher passes on what a ViT lacks the data to find out.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.classifier import Classifier
from vit.recording import record
from vit.units import without_units
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.minis import minis


@dataclass(frozen=True)
class DeiTConfig(AdaptableConfig):
    distilled: bool = True  # whether the distillation token has a head


class TwoHeads(nn.ModuleList):
    """A linear head for each of two vectors that come side by side. The answer is the mean of their logits."""

    def __init__(self, dims: tuple[int, ...], num_classes: int) -> None:
        super().__init__(nn.Linear(dim, num_classes) for dim in dims)
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return self.each(x).mean(dim=1)

    def each(self, x: Tensor) -> Tensor:
        """Both heads' logits, which distillation trains apart: (batch, 2, classes)."""
        return torch.stack([head(part) for head, part in zip(self, x.split(list(self.dims), dim=1))], dim=1)


def tokens_for_head(model: Classifier, images: Tensor) -> Tensor:
    """For TwoHeads, the class token and the distillation token side by side. For any other, the first alone."""
    tokens = model.encode(images)
    features = tokens[:, 0]  # (batch, 192)
    record(model, features=features)
    if not isinstance(without_units(model.head), TwoHeads):
        return features
    both_tokens = tokens[:, :2].flatten(1)  # (batch, 2 × 192)
    record(model, both_tokens=both_tokens)
    return both_tokens


class DeiT(Adaptable):
    class_tokens = 2  # the class token, then the distillation token

    def __init__(self, config: DeiTConfig) -> None:
        has_two_heads = config.distilled and config.num_classes > 0
        head = TwoHeads((config.dim, config.dim), config.num_classes) if has_two_heads else None
        super().__init__(config, head=head)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.head_input(images))

    def head_input(self, images: Tensor) -> Tensor:
        return tokens_for_head(self, images)


NAMED = minis("deit", DeiTConfig)
