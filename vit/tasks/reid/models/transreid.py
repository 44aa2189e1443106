"""TransReID (He et al., 2021): a plain ViT with overlapping patches, side information and a jigsaw branch.

The shapes are the paper's: ViT-B/16 on 256×128 pixels with a stride of 12, which gives 21×10 patches.
One thing is added for a ViT that has few photos to learn from. Its last blocks have learned to ignore
colour and texture, which tell individuals apart, so the mean patch of some earlier blocks is kept too.
"""

import copy
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit import checks
from vit.classifier import Classifier, Grid
from vit.model import ViT, ViTConfig
from vit.model.patches import PatchEmbedding, split_prefix
from vit.tasks.reid.models.base import Description, ReidConfig, Reidentifier
from vit.tasks.reid.models.jigsaw import RUNS, jigsaw_runs
from vit.tasks.reid.models.rows import row_features
from vit.variants import build
from vit.variants.cait import CaiTConfig

SIDE_WEIGHT = 3.0  # how strongly a camera's vector is added to the tokens


def is_plain_vit(config: Any) -> bool:
    """Whether the same tokens pass through one list of blocks, from the first to the last."""
    return (
        isinstance(config, ViTConfig) and not isinstance(config, CaiTConfig) and not vars(config).get("merge")
    )


def can_overlap(backbone: Classifier) -> bool:
    return type(backbone.patch_embed) is PatchEmbedding


@dataclass(frozen=True, kw_only=True)
class TransReIDConfig(ReidConfig):
    parts: str = "jigsaw"  # or "rows", or "none"
    # The pixels from one patch to the next. Below the patch's size they overlap, and 0 stands for that size.
    stride: int = 0
    cameras: tuple[str, ...] = ()  # those that have a vector of side information
    textures: tuple[int, ...] = ()  # the blocks, from 0, whose mean patch joins the embedding

    @property
    def grid(self) -> Grid:
        patch = self.backbone.patch_size
        rows, columns = ((side - patch) // (self.stride or patch) + 1 for side in self.image_shape)
        return rows, columns

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_choice(self, parts=("jigsaw", "rows", "none"))
        checks.check_at_least(0, self, "stride")
        patch, depth = self.backbone.patch_size, self.backbone.depth
        if self.stride > patch:
            raise ValueError(f"a stride of {self.stride} would leave gaps between patches of {patch} pixels")
        if self.stride in (0, patch):
            checks.check_whole_patches(self.image_size, patch)
        if min(self.grid) < 1 or (self.parts == "jigsaw" and self.grid[0] * self.grid[1] < RUNS):
            raise ValueError(f"image_size {self.image_size} has too few patches of {patch} pixels")
        if not isinstance(self.textures, tuple) or not all(x in range(depth - 1) for x in self.textures):
            raise ValueError(f"textures is a list of blocks before the last, not {self.textures}, of {depth}")


class TransReID(Reidentifier):
    config: TransReIDConfig
    backbone: ViT

    def __init__(self, config: TransReIDConfig) -> None:
        super().__init__(config)
        backbone: Any = build(config.backbone)
        self.backbone = backbone
        dim = config.backbone.dim
        if config.stride not in (0, config.backbone.patch_size):
            if not can_overlap(backbone):
                raise ValueError("stride is for a ViT that embeds its patches with one convolution")
            # The same window takes shorter steps, so pretrained weights still fit. `embed` resizes the positions.
            backbone.patch_embed.proj.stride = (config.stride, config.stride)
        if config.cameras:
            self.side_embed = nn.Parameter(nn.init.normal_(torch.empty(len(config.cameras), dim), std=0.02))
        if config.parts == "jigsaw":  # The last block and the final norm exist twice.
            self.jigsaw_blocks = nn.ModuleList([copy.deepcopy(backbone.blocks[-1])])
            self.jigsaw_norm = copy.deepcopy(backbone.norm)
        parts = {"jigsaw": RUNS, "rows": config.grid[0], "none": 0}[config.parts]
        self.head = self.new_head(dim, views=1 + parts, textures=len(set(config.textures)))

    def describe(self, images: Tensor, cameras: Tensor | None = None) -> Description:
        return self.describe_from(0, *self.tokens_before(0, images, cameras))

    def tokens_before(self, block: int, images: Tensor, cameras: Tensor | None) -> tuple[Tensor, Tensor]:
        """The tokens as they enter this block, and the textures so far. Frozen blocks need be run only once."""
        checks.check_images(images.shape, self.config.channels)
        if images.shape[2:] != self.config.image_shape:
            height, width = self.config.image_shape
            raise ValueError(f"this model takes images of {height}×{width}, not {tuple(images.shape)}")
        x = self.backbone.embed(images, self.config.grid)  # (batch, 211, 768)
        if self.config.cameras:
            x = x + SIDE_WEIGHT * self.side_information(cameras)
        return self.through(range(block), x, textures=x[:, :0])

    def side_information(self, cameras: Tensor | None) -> Tensor:
        """Each image's camera's vector: (batch, 1, 768). An unknown camera gets the mean of them all."""
        usual = self.side_embed.mean(dim=0, keepdim=True)
        if cameras is None:
            return usual
        return torch.cat([self.side_embed, usual])[cameras, None]  # The number -1 picks the last row.

    def describe_from(self, block: int, x: Tensor, textures: Tensor) -> Description:
        """The rest of `describe`, from the results of `tokens_before`."""
        grid = self.config.grid
        last = len(self.backbone.blocks) - 1
        x, textures = self.through(range(block, last), x, textures)

        tokens = self.backbone.norm(self.backbone.blocks[last](x, grid=grid))
        whole = self.pool(tokens)  # (batch, 768)
        views = [whole[:, None]]
        if self.config.parts == "jigsaw":
            views.append(self.jigsaw_features(x))  # (batch, 4, 768)
        if self.config.parts == "rows":
            _, patches = split_prefix(tokens, grid)
            views.append(row_features(whole, patches.unflatten(1, grid)))  # (batch, 21, 768)
        return Description(torch.cat(views, dim=1), textures)

    def through(self, blocks: range, x: Tensor, textures: Tensor) -> tuple[Tensor, Tensor]:
        for index in blocks:
            x = self.backbone.blocks[index](x, grid=self.config.grid)
            if index in self.config.textures:
                _, patches = split_prefix(x, self.config.grid)
                texture = F.layer_norm(patches, patches.shape[2:]).mean(dim=1, keepdim=True)
                textures = torch.cat([textures, texture], dim=1)
        return x, textures

    def jigsaw_features(self, x: Tensor) -> Tensor:
        """Each run of patches goes behind the class token, and alone through the copy of the last block."""
        prefix, patches = split_prefix(x, self.config.grid)
        runs = jigsaw_runs(patches)
        sequences = torch.cat([torch.cat([prefix, run], dim=1) for run in runs])  # (4 × batch, 53, 768)
        # A block that asks where its patches lie, as the depthwise MLP does, sees a run as one row.
        tokens = self.jigsaw_blocks[0](sequences, grid=(1, runs[0].shape[1]))
        features = self.pool(self.jigsaw_norm(tokens))
        return features.unflatten(0, (RUNS, -1)).transpose(0, 1)

    def pool(self, tokens: Tensor) -> Tensor:
        """The class token, or the mean patch of a ViT that has none."""
        return tokens[:, 0] if hasattr(self.backbone, "cls_token") else tokens.mean(dim=1)

    @property
    def class_token_blocks(self) -> list[str]:
        """Of these blocks' results only the class token is read, which `vit.accelerate` makes use of."""
        if self.config.parts == "rows" or not hasattr(self.backbone, "cls_token"):
            return []
        last = f"backbone.blocks.{len(self.backbone.blocks) - 1}"
        return [last, "jigsaw_blocks.0"] if self.config.parts == "jigsaw" else [last]
