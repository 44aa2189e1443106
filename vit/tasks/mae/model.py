"""The masked autoencoder (He et al., 2022). Shapes are the default config's: 196 patches, of which 49 are visible.

The encoder is the textbook ViT, and is given the visible patches alone, so it does a quarter of its usual work.
A narrow decoder then paints the hidden ones. It is only a means of training, and is dropped afterwards.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.classifier import Grid
from vit.model import ViT
from vit.model.block import Block
from vit.model.patches import patch_grid, split_prefix
from vit.model.positions import learned_tokens, resize_positions
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.masking import take, to_patches, visible_and_hidden
from vit.variants import skeleton
from vit.variants.positions import sincos


class MaskedAutoencoder(ViT):
    """A ViT with no head, and a decoder beside it. `features` and all else that it inherits see every patch."""

    config: MAEConfig
    task = "mae"

    def __init__(self, config: MAEConfig) -> None:
        super().__init__(config)
        self.pos_embed = waves(config.grid, config.dim)  # (1, 197, 768)
        self.decoder = Decoder(config)

    def forward(self, images: Tensor, noise: Tensor | None = None) -> Tensor:
        """The features, as from any model with no head. With `noise`, the reconstruction."""
        return super().forward(images) if noise is None else self.reconstruct(images, noise)

    def reconstruct(self, images: Tensor, noise: Tensor) -> Tensor:
        """The pixels of the hidden patches, in the order in which `visible_and_hidden` gives their places."""
        grid = patch_grid(images, self.config)  # (14, 14)
        if noise.shape != (wanted := (len(images), grid[0] * grid[1])):
            raise ValueError(f"noise needs a number for each patch, {wanted}, and is {tuple(noise.shape)}")
        visible, hidden = visible_and_hidden(noise, self.config.mask_ratio)  # (batch, 49), (batch, 147)

        # Each token gets its position first, so that it still knows its place when the others are gone.
        class_token, patches = split_prefix(self.embed(images, grid), grid)  # patches: (batch, 196, 768)
        x = torch.cat([class_token, take(patches, visible)], dim=1)  # (batch, 50, 768)
        for block in self.blocks:
            x = block(x)
        return self.decoder(self.norm(x), visible, hidden, grid)  # (batch, 147, 768)

    def loss(self, images: Tensor, noise: Tensor) -> Tensor:
        """Each image's mean squared error over its hidden pixels: (batch,)."""
        return squared_error(self.reconstruct(images, noise), targets(images, noise, self.config))

    def without_pretraining_parts(self) -> ViT:
        """The encoder as a plain ViT, which shares its weights with this model."""
        encoder = skeleton(self.config.downstream)
        assert isinstance(encoder, ViT)
        for name in ("patch_embed", "cls_token", "pos_embed", "blocks", "norm"):
            setattr(encoder, name, getattr(self, name))
        encoder.preprocessing = self.preprocessing
        encoder.pretrained = self.pretrained
        encoder.learned_from = self.learned_from
        return encoder.train(self.training)


class Decoder(nn.Module):
    def __init__(self, config: MAEConfig) -> None:
        super().__init__()
        self.config = sizes = config.decoder
        self.embed = nn.Linear(config.dim, sizes.dim)
        self.mask_token = learned_tokens(1, sizes.dim)  # (1, 1, 512)
        self.pos_embed = waves(sizes.grid, sizes.dim)  # (1, 197, 512)
        self.blocks = nn.ModuleList([*(Block(sizes) for _ in range(sizes.depth - 1)), LastBlock(sizes)])
        self.norm = nn.LayerNorm(sizes.dim, eps=sizes.norm_eps)
        self.to_pixels = nn.Linear(sizes.dim, sizes.patch_size**2 * sizes.channels)

    def forward(self, encoded: Tensor, visible: Tensor, hidden: Tensor, grid: Grid) -> Tensor:
        batch, seen, _ = encoded.shape  # (batch, 50, 768)
        # The same learned token stands in for every hidden patch. Only their positions tell them apart.
        blanks = self.mask_token.expand(batch, hidden.shape[1], -1)  # (batch, 147, 512)
        x = torch.cat([self.embed(encoded), blanks], dim=1)  # (batch, 197, 512)

        # Attention ignores the order of its tokens. So they stay shuffled, and the positions are shuffled to match.
        table = resize_positions(self.pos_embed, self.config.grid, grid, self.config.antialias_positions)
        rows = F.pad(1 + torch.cat([visible, hidden], dim=1), (1, 0))  # Row 0 is the class token's.
        x = x + F.embedding(rows, table[0])

        *earlier, last = self.blocks
        for block in earlier:
            x = block(x)
        x = last(x, leave_out=seen)  # (batch, 147, 512)
        return self.to_pixels(self.norm(x))  # (batch, 147, 768)


class LastBlock(Block):
    """No loss is taken on the visible patches. So once attention has read them, they are left out."""

    def forward(
        self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None, leave_out: int = 0
    ) -> Tensor:
        branch = self.attn(self.norm1(x), mask)  # (batch, 197, 512)
        x = x[:, leave_out:] + self.drop(branch[:, leave_out:])  # (batch, 147, 512)
        return x + self.drop(self.mlp(self.norm2(x)))


def waves(grid: Grid, dim: int) -> nn.Parameter:
    """A table of positions that begins as sines and cosines, in which neighbours are alike from the first step.

    The paper keeps the table fixed. Here it goes on to learn, like any ViT's.
    """
    table = torch.zeros(1, 1 + grid[0] * grid[1], dim)
    if not table.is_meta:  # A model that is about to be loaded has no values yet.
        table[0, 1:] = sincos(grid, dim, table.device)
    return nn.Parameter(table)


def targets(images: Tensor, noise: Tensor, config: MAEConfig) -> Tensor:
    """What `reconstruct` should give: (batch, 147, 768)."""
    _, hidden = visible_and_hidden(noise, config.mask_ratio)
    patches = take(to_patches(images, config.patch_size), hidden).float()
    if not config.norm_pix_loss:
        return patches
    mean, spread = mean_and_spread(patches)
    return (patches - mean) / spread


def mean_and_spread(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Of each patch's values: two of (batch, patches, 1). Even a flat patch has a spread to divide by."""
    mean = patches.mean(dim=-1, keepdim=True)
    variance = patches.var(dim=-1, keepdim=True)
    return mean, (variance + 1e-6).sqrt()


def squared_error(predicted: Tensor, wanted: Tensor) -> Tensor:
    """The mean for each image, in fp32: (batch,)."""
    return (predicted.float() - wanted).square().mean(dim=(1, 2))
