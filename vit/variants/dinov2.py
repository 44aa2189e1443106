"""DINOv2's network (Oquab et al., 2023): a ViT with LayerScale and, optionally, register tokens.

Registers (Darcet et al., 2023) are extra tokens with no place in the image. They give the model
somewhere to keep global notes, which it otherwise writes over background patches.
"""

from dataclasses import dataclass

import torch
from einops import repeat
from torch import Tensor, nn

from vit.checks import check_at_least
from vit.model.classifier import linear_head
from vit.model.config import Grid
from vit.model.recorder import SILENT, Recorder
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.layer_scale import add_layer_scale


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
        super().__init__(config)
        add_layer_scale(self.blocks, config.layer_scale)
        if config.registers:
            self.reg_token = nn.Parameter(
                nn.init.normal_(torch.empty(1, config.registers, config.dim), std=0.02)
            )
        if config.pool_patches:
            self.head = linear_head(2 * config.dim, config.num_classes)

    def embed(self, images: Tensor, grid: Grid, record: Recorder) -> Tensor:
        x = super().embed(images, grid, record)
        if not self.config.registers:
            return x
        registers = repeat(self.reg_token, "1 n d -> b n d", b=images.shape[0])
        return record("with_registers", torch.cat([x[:, :1], registers, x[:, 1:]], dim=1))

    def features(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        if not self.config.pool_patches:
            return super().features(images, record)
        x = self.encode(images, record)
        patches = x[:, 1 + self.config.registers :]
        return record("features", torch.cat([x[:, 0], patches.mean(dim=1)], dim=1))
