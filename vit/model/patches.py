"""An image becomes a sequence: cut it into patches and map each to a vector."""

from einops import rearrange
from torch import Tensor, nn

from vit.checks import check_images
from vit.classifier import Grid
from vit.model.config import ViTConfig


class PatchEmbedding(nn.Module):
    """One linear layer applied to every patch, which is a convolution that steps a patch at a time.

    A variant may pass in a convolution of its own as `proj`.
    """

    def __init__(self, config: ViTConfig, proj: nn.Conv2d | None = None) -> None:
        super().__init__()
        size, overlap = config.patch_size, config.patch_overlap
        window = size + 2 * overlap
        self.proj = proj or nn.Conv2d(config.channels, config.dim, window, stride=size, padding=overlap)

    def forward(self, images: Tensor) -> Tensor:  # (batch, 3, 112, 112)
        x = self.proj(images)  # (batch, 768, 7, 7)
        return to_tokens(x)  # (batch, 49, 768)


def patch_grid(images: Tensor, config: ViTConfig) -> Grid:
    """How many rows and columns of patches these images have."""
    check_images(images.shape, config.channels, config.patch_size)
    return images.shape[2] // config.patch_size, images.shape[3] // config.patch_size


def to_tokens(image: Tensor) -> Tensor:
    return rearrange(image, "b d rows cols -> b (rows cols) d")


def to_image(patches: Tensor, grid: Grid) -> Tensor:
    return rearrange(patches, "b (rows cols) d -> b d rows cols", rows=grid[0], cols=grid[1])


def split_prefix(tokens: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The tokens in front that have no place in the image, such as the class token, and the patches."""
    count = tokens.shape[1] - grid[0] * grid[1]
    return tokens[:, :count], tokens[:, count:].contiguous()
