"""CoaT-Lite (Xu et al., 2021): attention whose cost grows in line with the tokens, so it can afford 3,136.

Without the softmax between them, (Q·Kᵀ)·V can be bracketed as Q·(Kᵀ·V), and Kᵀ·V is only dim × dim.
Every query then reads the same summary of the image. Depthwise convolutions add what is near it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import check_choice, check_whole_patches, refuse_mask
from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model import ViTConfig
from vit.model.patches import patch_grid, to_image, to_tokens
from vit.model.positions import learned_tokens, prepend
from vit.recording import record
from vit.variants.parts import GridAttention, VariantBlock, packed_qkv
from vit.variants.positions import ConditionalPositions
from vit.variants.stages import NormedPatches, StagedConfig, pyramid
from vit_kernels.reference import split_qkv


@dataclass(frozen=True)
class CoaTConfig(StagedConfig):
    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole_patches(self.image_size, pyramid(self)[-1].stride)
        check_choice(self, attention_dropout=[0])  # There are no attention weights to drop.
        if any(dim % 8 for dim in self.dims):
            raise ValueError(f"dims {self.dims} must be multiples of 8")


class FactorisedAttention(GridAttention):
    def __init__(self, config: ViTConfig, nearby: Callable[[Tensor, Grid], Tensor]) -> None:
        super().__init__(config)
        self.nearby = nearby

    def mix(self, x: Tensor, mask: Tensor | None, grid: Grid) -> Tensor:
        """Q·(softmax(K)ᵀ·V)/√d + Q ⊙ conv(V), with the softmax over the tokens."""
        refuse_mask(self, mask, "it never forms a score between two tokens")
        qkv = packed_qkv(self, x)
        q, k, v = split_qkv(qkv)  # three of (batch, heads, tokens, d)
        summary = k.softmax(dim=2).transpose(-2, -1) @ v  # (batch, heads, d, d)
        record(self, summary=summary)
        far = rearrange(q @ (summary * self.scale), "b h n d -> b n (h d)")

        queries, _, values = qkv.flatten(3).unbind(dim=2)  # with the heads side by side
        nearby = self.nearby(values, grid)
        record(self, nearby=nearby)
        return torch.addcmul(far, queries, nearby)  # far + queries * nearby


class Stage(nn.Module):
    """Its blocks share one set of convolutions, so the stage owns them."""

    def __init__(self, config: CoaTConfig, index: int) -> None:
        super().__init__()
        # A later stage takes the one before it for an image, and cuts that into patches of 2×2.
        own = config.stage(index, channels=config.dims[index - 1], patch_size=2) if index else config.stage(0)
        self.config = own
        self.patch_embed = NormedPatches(own)
        self.cls_token = learned_tokens(1, own.dim)
        self.positions = ConditionalPositions(own.dim)
        self.widths = [own.dim * eighths // 8 for eighths in (2, 3, 3)]
        self.filters = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width)
            for width, size in zip(self.widths, (3, 5, 7))
        )
        self.blocks = nn.ModuleList(
            VariantBlock(own, rate, FactorisedAttention(own, self.nearby))
            for rate in config.drop_paths(index)
        )

    def nearby(self, values: Tensor, grid: Grid) -> Tensor:
        """Some heads look 3 patches wide, some 5 and some 7. The class token has nothing near it."""
        filtered = []
        for convolution, part in zip(self.filters, values[:, 1:].split(self.widths, dim=2)):
            filtered.append(to_tokens(convolution(to_image(part.contiguous(), grid))))
        return F.pad(torch.cat(filtered, dim=2), (0, 0, 1, 0))

    def forward(self, image: Tensor) -> tuple[Tensor, Grid]:
        grid = patch_grid(image, self.config)
        x = prepend(self.cls_token, self.patch_embed(image))  # (batch, 1 + 3136, 64)
        record(self, tokens=x)
        for index, block in enumerate(self.blocks):
            x = self.positions(x, grid)
            record(self, **{f"blocks.{index}.positioned": x})
            x = block(x, grid=grid)
        return x, grid


class CoaT(Classifier):
    no_attention_maps = "its factorised attention never forms a weight between two tokens"

    def __init__(self, config: CoaTConfig) -> None:
        super().__init__(config)
        self.stages = nn.ModuleList(Stage(config, index) for index in range(len(config.dims)))
        self.norm = nn.LayerNorm(config.dims[-1], eps=config.norm_eps)
        self.head = linear_head(config.dims[-1], config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return pyramid(self.config)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        *earlier, last = self.stages
        for stage in earlier:
            x, grid = stage(images)
            yield x, grid
            images = to_image(x[:, 1:], grid)  # The next stage starts with a new class token.
        x, grid = last(images)
        yield self.norm(x), grid


NAMED = {
    f"coat_lite_{name}": CoaTConfig(dims=dims, depths=depths, heads=(8,) * 4, mlp_ratios=(8, 8, 4, 4))
    for name, dims, depths in [
        ("tiny", (64, 128, 256, 320), (2, 2, 2, 2)),
        ("mini", (64, 128, 320, 512), (2, 2, 2, 2)),
        ("small", (64, 128, 320, 512), (3, 4, 6, 3)),
    ]
} | {
    f"coat_mini_{side}": CoaTConfig(
        side, step, dims=(32, 80), depths=(2, 2), heads=(4, 4), mlp_ratios=(2, 2), num_classes=10
    )
    for side, step in [(28, 2), (32, 4)]
}
