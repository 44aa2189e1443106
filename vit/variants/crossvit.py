"""CrossViT (Chen et al., 2021): a narrow ViT on small patches beside a wide one on large patches.

After each round of blocks, each class token visits the other branch and reads its patches. Only one
token asks, so the exchange costs almost nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice, check_counts, check_images, check_whole_patches
from vit.classifier import Classifier, Grid, MapSize
from vit.model import ViT, ViTConfig
from vit.model.patches import to_image, to_tokens
from vit.variants.cross_attention import ClassAttention
from vit.variants.deit import TwoHeads
from vit.variants.parts import Stem
from vit.variants.stages import StagedConfig

# For each patch size, the kernel, stride and padding of the stem's three convolutions.
STEMS = {
    12: [(7, 4, 3), (3, 3, 0), (3, 1, 1)],
    16: [(7, 4, 3), (3, 2, 1), (3, 2, 1)],
}


@dataclass(frozen=True)
class CrossViTConfig(StagedConfig):
    """dims, depths (in one round), heads and mlp_ratios are the fine branch's, then the coarse one's."""

    patch_size: int = 12
    coarse_patch_size: int = 16
    coarse_size: int = 224  # the side to which the coarse branch resizes the image
    rounds: int = 3
    conv_stem: bool = False  # the paper's †

    def branch(self, index: int) -> ViTConfig:
        return self.stage(
            index,
            image_size=(self.image_size, self.coarse_size)[index],
            patch_size=(self.patch_size, self.coarse_patch_size)[index],
            depth=self.rounds * self.depths[index],
            drop_path=self.drop_path,
            num_classes=0,
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(self, 2, "dims")
        check_at_least(1, self, "rounds", "coarse_patch_size", "coarse_size")
        check_whole_patches(self.image_size, self.patch_size)
        check_whole_patches(self.coarse_size, self.coarse_patch_size)
        if self.conv_stem:
            check_choice(self, patch_size=STEMS, coarse_patch_size=STEMS)


def stem(config: ViTConfig) -> Stem:
    first, second, third = STEMS[config.patch_size]
    return Stem(
        nn.Conv2d(config.channels, config.dim // 4, *first),
        nn.ReLU(inplace=True),
        nn.Conv2d(config.dim // 4, config.dim // 2, *second),
        nn.ReLU(inplace=True),
        nn.Conv2d(config.dim // 2, config.dim, *third),
    )


def change_width(old: ViTConfig, new: ViTConfig) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(old.dim, eps=old.norm_eps), nn.GELU(), nn.Linear(old.dim, new.dim))


class Visit(nn.Module):
    """A class token takes on the other branch's width, attends to its patches, and comes back."""

    def __init__(self, home: ViTConfig, host: ViTConfig) -> None:
        super().__init__()
        self.there = change_width(home, host)
        self.back = change_width(host, home)
        self.norm1 = nn.LayerNorm(host.dim, eps=host.norm_eps)
        self.attn = ClassAttention(host)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        guest = self.there(own[:, :1])
        tokens = torch.cat([guest, other[:, 1:]], dim=1)
        guest = guest + self.attn(self.norm1(tokens))
        return torch.cat([self.back(guest), own[:, 1:]], dim=1)


class CrossViT(Classifier):
    no_attention_maps = "its class tokens pass between two branches, which have different patches"

    def __init__(self, config: CrossViTConfig) -> None:
        super().__init__(config)
        fine = config.branch(0)
        coarse = config.branch(1)
        self.fine = ViT(fine, patch_embed=stem(fine) if config.conv_stem else None)
        self.coarse = ViT(coarse, patch_embed=stem(coarse) if config.conv_stem else None)
        self.fine_visits = nn.ModuleList(Visit(fine, coarse) for _ in range(config.rounds))
        self.coarse_visits = nn.ModuleList(Visit(coarse, fine) for _ in range(config.rounds))
        self.head = TwoHeads(config.dims, config.num_classes) if config.num_classes else nn.Identity()

    def rounds(self, images: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Both branches' tokens after each round. Those of the last have been through the final norms."""
        check_images(images.shape, self.config.channels)
        fine = _embed(self.fine, images)  # (batch, 1 + 34², 192)
        coarse = _embed(self.coarse, images)  # (batch, 1 + 24², 384)
        for turn in range(self.config.rounds):
            fine = _run_blocks(self.fine, fine, turn, self.config.depths[0])
            coarse = _run_blocks(self.coarse, coarse, turn, self.config.depths[1])
            # Both visits read the other branch as it was before either of them.
            fine, coarse = self.fine_visits[turn](fine, coarse), self.coarse_visits[turn](coarse, fine)
            if turn < self.config.rounds - 1:
                yield fine, coarse
        yield self.fine.norm(fine), self.coarse.norm(coarse)

    def features(self, images: Tensor) -> Tensor:
        *_, (fine, coarse) = self.rounds(images)
        return torch.cat([fine[:, 0], coarse[:, 0]], dim=1)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        """After each round, both branches side by side on the coarse grid."""
        grid = self.coarse.config.grid
        for fine, coarse in self.rounds(images):
            pooled = F.adaptive_avg_pool2d(to_image(fine[:, 1:], self.fine.config.grid), grid)
            tokens = torch.cat([fine[:, :1], to_tokens(pooled)], dim=1)
            yield torch.cat([tokens, coarse], dim=2), grid

    @property
    def map_sizes(self) -> list[MapSize]:
        """The grid is the same for any image, so the stride is that for the config's height, rounded."""
        stride = round(self.config.image_shape[0] / self.coarse.config.grid[0])
        return [MapSize(sum(self.config.dims), stride)] * self.config.rounds


def _embed(branch: ViT, images: Tensor) -> Tensor:
    if images.shape[2:] != branch.config.image_shape:
        images = F.interpolate(images, branch.config.image_shape, mode="bicubic")
    return branch.embed(images, branch.config.grid)


def _run_blocks(branch: ViT, x: Tensor, turn: int, depth: int) -> Tensor:
    """Through the `depth` blocks that belong to this round."""
    for index in range(turn * depth, (turn + 1) * depth):
        x = branch.blocks[index](x, grid=branch.config.grid)
    return x


NAMED = {
    f"crossvit_{name}{suffix}": CrossViTConfig(
        image_size=side,
        dims=(dim, 2 * dim),
        depths=(1, depth),
        heads=(dim // 32, dim // 32),
        mlp_ratios=(3, 3),
        coarse_size=coarse,
        conv_stem="dagger" in suffix,
    )
    for name, dim, depth in [("9", 128, 3), ("15", 192, 5), ("18", 224, 6)]
    for suffix, side, coarse in [("_240", 240, 224), ("_dagger_240", 240, 224), ("_dagger_408", 408, 384)]
    if (name, side) != ("9", 408)
} | {
    f"crossvit_mini_{side}": CrossViTConfig(
        image_size=side,
        patch_size=4,
        dims=(32, 64),
        depths=(1, 1),
        heads=(1, 2),
        mlp_ratios=(2, 2),
        num_classes=10,
        coarse_patch_size=side // 4,
        coarse_size=side,
        rounds=2,
    )
    for side in (28, 32)
}
