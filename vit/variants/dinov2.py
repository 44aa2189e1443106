"""DINOv2's network (Oquab et al., 2023): a ViT with LayerScale and, optionally, register tokens.

Registers (Darcet et al., 2023) are extra tokens with no place in the image. They give the model
somewhere to keep global notes, which it otherwise writes over background patches.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from vit.checks import check_at_least
from vit.classifier import Grid, linear_head
from vit.model.positions import learned_tokens, prepend
from vit.recording import record
from vit.variants.adaptable import Adaptable, AdaptableConfig


@dataclass(frozen=True)
class DINOv2Config(AdaptableConfig):
    layer_scale: float = 1e-5  # the scales' starting value
    registers: int = 0
    pool_patches: bool = False  # whether the features are the class token and the mean patch, side by side

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(0, self, "registers")


class DINOv2(Adaptable):
    config: DINOv2Config

    def __init__(self, config: DINOv2Config) -> None:
        head = linear_head(2 * config.dim, config.num_classes) if config.pool_patches else None
        super().__init__(config, head=head, layer_scale=config.layer_scale)
        if config.registers:
            self.reg_token = learned_tokens(config.registers, config.dim)

    def embed(self, images: Tensor, grid: Grid) -> Tensor:
        x = super().embed(images, grid)
        if not self.config.registers:
            return x
        cls_token, patches = x[:, :1], x[:, 1:]
        x = torch.cat([cls_token, prepend(self.reg_token, patches)], dim=1)
        record(self, with_registers=x)
        return x

    def features(self, images: Tensor) -> Tensor:
        if not self.config.pool_patches:
            return super().features(images)
        x = self.encode(images)
        patches = x[:, 1 + self.config.registers :]
        return torch.cat([x[:, 0], patches.mean(dim=1)], dim=1)
