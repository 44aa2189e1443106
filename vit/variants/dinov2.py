"""DINOv2's network (Oquab et al., 2023): a ViT with LayerScale and, optionally, register tokens.

Registers (Darcet et al., 2023) are extra tokens with no place in the image. They give the model
somewhere to keep global notes, which it otherwise writes over background patches.
"""

from dataclasses import dataclass

import torch
from einops import repeat
from torch import Tensor, nn

from vit.model import ViT, ViTConfig
from vit.model.checks import check_at_least
from vit.model.classifier import linear_head
from vit.model.config import Grid
from vit.model.recorder import SILENT, Recorder


@dataclass(frozen=True)
class DINOv2Config(ViTConfig):
    layer_scale: float = 1e-5  # the scales' starting value
    registers: int = 0
    pool_patches: bool = False  # whether the features are the class token and the mean patch, side by side

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(0, self, "registers")


class ScaledLinear(nn.Linear):
    """LayerScale: a branch's last layer, times a learned factor for each channel.

    The factors start small, so every block starts close to the identity.
    """

    def __init__(self, in_features: int, out_features: int, start: float) -> None:
        super().__init__(in_features, out_features)
        self.gamma = nn.Parameter(torch.full((out_features,), float(start)))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * self.gamma


class DINOv2(ViT):
    config: DINOv2Config

    def __init__(self, config: DINOv2Config) -> None:
        super().__init__(config)
        for index in range(config.depth):
            attn_proj = ScaledLinear(config.dim, config.dim, config.layer_scale)
            self.set_submodule(f"blocks.{index}.attn.proj", attn_proj)
            mlp_fc2 = ScaledLinear(config.hidden_dim, config.dim, config.layer_scale)
            self.set_submodule(f"blocks.{index}.mlp.fc2", mlp_fc2)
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
