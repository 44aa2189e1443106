"""DeiT (Touvron et al., 2021): a second token beside the class token, which learns to agree with a teacher.

The class token's head is trained on the labels, and the distillation token's on the teacher's answers
(vit/training/distillation.py). A CNN as the teacher passes on what a ViT lacks the data to find out.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.model.recorder import SILENT, Recorder
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.stages import learned_tokens, minis


@dataclass(frozen=True)
class DeiTConfig(AdaptableConfig):
    pass


class TwoHeads(nn.ModuleList):
    """A linear head for each of two vectors that come side by side. The answer is the mean of their logits."""

    apart = False  # While it is set, training gets both: (batch, 2, classes).

    def __init__(self, dims: tuple[int, ...], num_classes: int) -> None:
        super().__init__(nn.Linear(dim, num_classes) for dim in dims)
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        logits = torch.stack([head(part) for head, part in zip(self, x.split(list(self.dims), dim=1))], dim=1)
        return logits if self.apart and self.training else logits.mean(dim=1)


class DeiT(Adaptable):
    def __init__(self, config: DeiTConfig) -> None:
        super().__init__(config)
        self.cls_token = learned_tokens(2, config.dim)  # the class token, then the distillation token
        if config.positions == "learned":
            self.pos_embed = learned_tokens(self.pos_embed.shape[1] + 1, config.dim)
        if config.num_classes:
            self.head = TwoHeads((config.dim, config.dim), config.num_classes)

    def head_input(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        tokens = self.encode(images, record, cls_only=not record.active)
        features = record("features", tokens[:, 0])  # (batch, 192)
        return record("both_tokens", tokens[:, :2].flatten(1)) if self.config.num_classes else features


NAMED = minis("deit", DeiTConfig)
