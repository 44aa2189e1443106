"""An image becomes a sequence: cut it into patches and map each to a vector."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.model.config import Grid, ViTConfig
from vit.model.recorder import SILENT, Recorder
from vit_kernels.layers import PatchConv


def to_tokens(image: Tensor) -> Tensor:
    return rearrange(image, "b d rows cols -> b (rows cols) d")


def to_image(patches: Tensor, grid: Grid) -> Tensor:
    return rearrange(patches, "b (rows cols) d -> b d rows cols", rows=grid[0], cols=grid[1])


class PatchEmbedding(nn.Module):
    """One linear layer applied to every patch, which is a convolution that steps a patch at a time."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.channels, self.size, self.overlap = config.channels, config.patch_size, config.patch_overlap
        self.window = self.size + 2 * self.overlap
        self.proj: nn.Conv2d = PatchConv(
            config.channels, config.dim, self.window, stride=self.size, padding=self.overlap
        )

    def grid(self, images: Tensor) -> Grid:
        """How many rows and columns of patches these images have."""
        if images.ndim != 4 or images.shape[1] != self.channels:
            raise ValueError(
                f"images must be (batch, {self.channels}, height, width), not {tuple(images.shape)}"
            )
        height, width = images.shape[2:]
        if height % self.size or width % self.size or not (height and width):
            raise ValueError(f"images of {height}×{width} are not a multiple of the patch size, {self.size}")
        return height // self.size, width // self.size

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:  # (batch, 3, 112, 112)
        if record.active:  # The convolution never writes out the patches' pixels: (batch, 49, 3·16·16).
            record("patches", F.unfold(images, self.window, padding=self.overlap, stride=self.size).mT)
        x = self.proj(images)  # (batch, 768, 7, 7)
        return record("patch_embed", to_tokens(x))  # (batch, 49, 768)
