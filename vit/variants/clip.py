"""CLIP's image tower (Radford et al., 2021): a ViT that was trained to match images with their captions.

It has one more LayerNorm, before the first block. At the end, a projection takes the class token into
the space that images share with texts. Those vectors are the features, and are compared by their cosine.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.checks import check_at_least
from vit.classifier import Grid, linear_head
from vit.recording import record
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.minis import minis


@dataclass(frozen=True)
class CLIPConfig(AdaptableConfig):
    norm_eps: float = 1e-5
    quick_gelu: bool = False  # in place of `activation`
    projection: int = 0  # the width of the shared space, or 0 to leave the class token as it is
    # transformers' classifier reads the mean patch in place of the class token, and has no last norm.
    pool_patches: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(0, self, "projection")


class QuickGELU(nn.Module):
    """The approximation of GELU with which OpenAI's weights were trained."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


class CLIP(Adaptable):
    config: CLIPConfig

    def __init__(self, config: CLIPConfig) -> None:
        dim, width = config.dim, config.projection
        super().__init__(config, head=linear_head(width or dim, config.num_classes))
        self.get_submodule("patch_embed.proj").register_parameter("bias", None)
        self.first_norm = nn.LayerNorm(dim, eps=config.norm_eps)
        self.projection = nn.Linear(dim, width, bias=False) if width else nn.Identity()
        if config.quick_gelu:
            for block in self.blocks:
                block.set_submodule("mlp.act", QuickGELU())
        if config.pool_patches:
            self.set_submodule("norm", nn.Identity())

    def embed(self, images: Tensor, grid: Grid) -> Tensor:
        x = self.first_norm(super().embed(images, grid))
        record(self, first_norm=x)
        return x

    def pool(self, tokens: Tensor) -> Tensor:
        vector = tokens[:, 1:].mean(dim=1) if self.config.pool_patches else tokens[:, 0]
        return self.projection(vector)  # (batch, 512)

    def vector_and_map(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The patches go through the projection too, so that they are as wide as the vector."""
        vector, last_map = super().vector_and_map(images)
        return vector, self.projection(last_map.movedim(1, -1)).movedim(-1, 1)


NAMED = minis("clip", CLIPConfig, quick_gelu=True, projection=48)
