"""CrossViT (Chen et al., 2021): a narrow ViT on small patches beside a wide one on large patches.

After each round of blocks, each class token visits the other branch and reads its patches. Only one
token asks, so the exchange costs almost nothing.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice, check_counts
from vit.model import ViT, ViTConfig
from vit.model.config import Grid
from vit.model.patches import PatchEmbedding, to_image, to_tokens
from vit.model.recorder import SILENT, Recorder
from vit.variants.class_attention import ClassAttention
from vit.variants.deit import TwoHeads
from vit.variants.stages import Staged, StagedConfig


@dataclass(frozen=True)
class CrossViTConfig(StagedConfig):
    """dims, depths (in one round), heads and mlp_ratios are the fine branch's, then the coarse one's."""

    patch_size: int = 12
    coarse_patch_size: int = 16
    coarse_size: int = 224  # the side to which the coarse branch resizes the image
    rounds: int = 3
    conv_stem: bool = False  # the paper's †

    def branch(self, index: int) -> ViTConfig:
        size, patch = [(self.image_size, self.patch_size), (self.coarse_size, self.coarse_patch_size)][index]
        depth = self.rounds * self.depths[index]
        return self.stage(
            index, image_size=size, patch_size=patch, depth=depth, drop_path=self.drop_path, num_classes=0
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(self, 2, "dims")
        check_at_least(1, self, "rounds")
        self.branch(0), self.branch(1)
        if self.conv_stem:
            check_choice(self, patch_size=STEMS, coarse_patch_size=STEMS)


STEMS = {
    12: [(7, 4, 3), (3, 3, 0), (3, 1, 1)],
    16: [(7, 4, 3), (3, 2, 1), (3, 2, 1)],
}  # kernel, stride, padding


class Stem(PatchEmbedding):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        del self.proj
        widths = [config.channels, config.dim // 4, config.dim // 2, config.dim]
        first, second, third = (nn.Conv2d(widths[n], widths[n + 1], *STEMS[self.size][n]) for n in range(3))
        self.stem = nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), third)

    def forward(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return record(
            "patch_embed", to_tokens(self.stem(images.contiguous(memory_format=torch.channels_last)))
        )


class Visit(nn.Module):
    """A class token takes on the other branch's width, attends to its patches, and comes back."""

    def __init__(self, home: ViTConfig, host: ViTConfig) -> None:
        super().__init__()
        self.there, self.back = (
            nn.Sequential(nn.LayerNorm(a.dim, eps=a.norm_eps), nn.GELU(), nn.Linear(a.dim, b.dim))
            for a, b in [(home, host), (host, home)]
        )
        self.norm1, self.attn = nn.LayerNorm(host.dim, eps=host.norm_eps), ClassAttention(host)

    def forward(self, own: Tensor, other: Tensor, record: Recorder) -> Tensor:
        guest = record("there", self.there(own[:, :1]))
        tokens = record("norm1", self.norm1(torch.cat([guest, other[:, 1:]], dim=1)))
        guest = guest + self.attn(tokens, record=record.inside("attn"))
        return torch.cat([record("back", self.back(guest)), own[:, 1:]], dim=1)


class CrossViT(Staged):
    no_attention_maps = "its class tokens pass between two branches, which have different patches"

    def __init__(self, config: CrossViTConfig) -> None:
        super().__init__(config)
        self.fine, self.coarse = ViT(fine := config.branch(0)), ViT(coarse := config.branch(1))
        if config.conv_stem:
            self.fine.patch_embed, self.coarse.patch_embed = Stem(fine), Stem(coarse)
        self.fine_visits = nn.ModuleList(Visit(fine, coarse) for _ in range(config.rounds))
        self.coarse_visits = nn.ModuleList(Visit(coarse, fine) for _ in range(config.rounds))
        self.head = TwoHeads(config.dims, config.num_classes) if config.num_classes else nn.Identity()

    def both_branches(self, images: Tensor, record: Recorder) -> list[Tensor]:
        if images.ndim != 4 or images.shape[1] != self.config.channels:
            self.fine.patch_embed.grid(images)  # which says what is wrong
        branches = {"fine": self.fine, "coarse": self.coarse}
        x = {
            name: branch.embed(
                _resized(images, branch.config.image_shape), branch.config.grid, record.inside(name)
            )
            for name, branch in branches.items()
        }  # (batch, 1 + 34², 192) and (batch, 1 + 24², 384)
        for turn in range(self.config.rounds):
            for (name, branch), depth in zip(branches.items(), self.config.depths):
                for index in range(turn * depth, (turn + 1) * depth):
                    inside = record.inside(f"{name}.blocks.{index}")
                    x[name] = branch.blocks[index](x[name], branch.config.grid, inside)
            x = {
                "fine": self.fine_visits[turn](x["fine"], x["coarse"], record.inside(f"fine_visits.{turn}")),
                "coarse": self.coarse_visits[turn](
                    x["coarse"], x["fine"], record.inside(f"coarse_visits.{turn}")
                ),
            }
        return [record(f"{name}.norm", branch.norm(x[name])) for name, branch in branches.items()]

    def features(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        return record("features", torch.cat([x[:, 0] for x in self.both_branches(images, record)], dim=1))

    def encode_on_grid(self, images: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        """Both branches side by side, on the coarse grid."""
        (fine, coarse), grid = self.both_branches(images, record), self.coarse.config.grid
        patches = to_tokens(F.adaptive_avg_pool2d(to_image(fine[:, 1:], self.fine.config.grid), grid))
        return torch.cat([torch.cat([fine[:, :1], patches], dim=1), coarse], dim=2), grid


def _resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    return images if images.shape[2:] == size else F.interpolate(images, size, mode="bicubic")


NAMED = {
    f"crossvit_{name}{suffix}": CrossViTConfig(
        side, dims=(dim, 2 * dim), depths=(1, depth), heads=(dim // 32,) * 2, mlp_ratios=(3, 3),
        coarse_size=coarse, conv_stem="dagger" in suffix,
    )
    for name, dim, depth in [("9", 128, 3), ("15", 192, 5), ("18", 224, 6)]
    for suffix, side, coarse in [("_240", 240, 224), ("_dagger_240", 240, 224), ("_dagger_408", 408, 384)]
    if (name, side) != ("9", 408)
} | {
    f"crossvit_mini_{side}": CrossViTConfig(
        side, 4, dims=(32, 64), depths=(1, 1), heads=(1, 2), mlp_ratios=(2, 2), num_classes=10,
        coarse_patch_size=side // 4, coarse_size=side, rounds=2,
    )
    for side in (28, 32)
}  # fmt: skip
