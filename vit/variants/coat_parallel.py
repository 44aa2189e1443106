"""The full CoaT (Xu et al., 2021): CoaT-Lite's stages, and then blocks that work on three scales at once.

In a pyramid, news travels one way, from the fine grids to the coarse ones. In a parallel block each scale
attends to its own tokens, and then gets the others' results too, resized to its grid.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_images
from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model.block import branch_dropout
from vit.model.mlp import MLP
from vit.model.patches import split_prefix, to_image, to_tokens
from vit.recording import record
from vit.variants.coat import CoaT, CoaTConfig, FactorisedAttention, Stage
from vit.variants.stages import pyramid

SCALES = 3  # The last three stages take part, or all of them if there are fewer.


@dataclass(frozen=True)
class ParallelCoaTConfig(CoaTConfig):
    parallel_depth: int = 6
    pool_patches: bool = False  # The head reads each scale's mean patch, in place of its class token.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(1, self, "parallel_depth")
        for name in ("dims", "mlp_ratios"):
            sizes = getattr(self, name)
            if len(set(sizes[-SCALES:])) > 1:
                raise ValueError(
                    f"{name} {sizes} must be equal in the last {SCALES} stages, which share an MLP"
                )


def resized(x: Tensor, grid: Grid, new_grid: Grid) -> Tensor:
    """The tokens on another grid. The class token has no place on either, and stays as it is."""
    if new_grid == grid:
        return x
    cls_token, patches = split_prefix(x, grid)
    image = F.interpolate(to_image(patches, grid), size=new_grid, mode="bilinear")
    return torch.cat([cls_token, to_tokens(image)], dim=1)


def exchange(results: Sequence[Tensor], grids: Sequence[Grid]) -> list[Tensor]:
    """For each scale, the sum of all the scales' results on its grid."""
    sums = []
    for new_grid in grids:
        first, *others = (resized(x, grid, new_grid) for x, grid in zip(results, grids))
        sums.append(sum(others, start=first))
    return sums


class Scale(nn.Module):
    """The layers of a parallel block that serve one scale alone. The convolutions are its stage's."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        config = stage.config
        self.norm1 = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.attn = FactorisedAttention(config, stage.nearby)
        self.norm2 = nn.LayerNorm(config.dim, eps=config.norm_eps)


class ParallelBlock(nn.Module):
    """Attention and an MLP, as in any block, but for several scales, which exchange what attention found."""

    def __init__(self, stages: Sequence[Stage], drop_path: float) -> None:
        super().__init__()
        config = stages[-1].config
        self.scales: Any = nn.ModuleList(Scale(stage) for stage in stages)
        self.mlp = MLP(config)
        self.drop = branch_dropout(drop_path, config.dropout)

    def forward(self, tokens: Sequence[Tensor], grids: Sequence[Grid]) -> list[Tensor]:
        """`tokens` has a tensor for each scale: (batch, 1 + 784, 152), then 1 + 196 and 1 + 49 tokens."""
        attended = [
            scale.attn(scale.norm1(x), grid=grid) for scale, x, grid in zip(self.scales, tokens, grids)
        ]
        tokens = [x + self.drop(branch) for x, branch in zip(tokens, exchange(attended, grids))]

        # The scales share the MLP. It takes each token alone, so they can all go through it together.
        normed = torch.cat([scale.norm2(x) for scale, x in zip(self.scales, tokens)], dim=1)
        branches = self.mlp(normed).split([x.shape[1] for x in tokens], dim=1)
        tokens = [x + self.drop(branch) for x, branch in zip(tokens, branches)]
        for scale, x in zip(self.scales, tokens):
            record(scale, after_mlp=x)
        return tokens


class ParallelCoaT(Classifier):
    no_attention_maps = CoaT.no_attention_maps
    in_pieces = "features"  # Its first stage is wide, so a whole batch would not stay in a CPU's cache.

    def __init__(self, config: ParallelCoaTConfig) -> None:
        super().__init__(config)
        stages = [Stage(config, index) for index in range(len(config.dims))]
        joined, dim = stages[-SCALES:], config.dims[-1]
        self.stages: Any = nn.ModuleList(stages)
        self.parallel_blocks: Any = nn.ModuleList(
            ParallelBlock(joined, config.drop_path) for _ in range(config.parallel_depth)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(dim, eps=config.norm_eps) for _ in joined)
        self.aggregate = nn.Linear(len(joined), 1)  # a weight for each scale, which starts as their mean
        nn.init.constant_(self.aggregate.weight, 1 / len(joined))
        nn.init.zeros_(self.aggregate.bias)
        self.head = linear_head(dim, config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return pyramid(self.config)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        """The last level's class token stands for all the scales."""
        check_images(images.shape, self.config.channels, self.map_sizes[-1].stride)
        tokens, grids = [], []
        for index, stage in enumerate(self.stages):
            x, grid = stage(images)
            images = to_image(x[:, 1:], grid)
            if index < len(self.stages) - SCALES:
                yield x, grid
            else:  # This level is not finished until the parallel blocks are.
                tokens.append(x)
                grids.append(grid)

        tokens = self.in_parallel(tokens, grids)
        yield from zip(tokens[:-1], grids)
        yield torch.cat([self.class_token(tokens), tokens[-1][:, 1:]], dim=1), grids[-1]

    def in_parallel(self, tokens: list[Tensor], grids: list[Grid]) -> list[Tensor]:
        """Before each block, each scale gets its positions again from its own stage."""
        joined = list(self.stages)[-SCALES:]
        for block in self.parallel_blocks:
            tokens = [stage.positions(x, grid) for stage, x, grid in zip(joined, tokens, grids)]
            for scale, x in zip(block.scales, tokens):
                record(scale, positioned=x)
            tokens = block(tokens, grids)
        tokens = [norm(x) for norm, x in zip(self.norms, tokens)]
        record(self, **{f"norms.{index}": x for index, x in enumerate(tokens)})
        return tokens

    def class_token(self, tokens: list[Tensor]) -> Tensor:
        """A weighted sum of one vector from each scale: (batch, 1, 152)."""
        vectors = [x[:, 1:].mean(dim=1) if self.config.pool_patches else x[:, 0] for x in tokens]
        return self.aggregate(torch.stack(vectors, dim=2)).mT


NAMED = {
    f"coat_{name}": ParallelCoaTConfig(dims=(152, dim, dim, dim), depths=(2,) * 4, heads=(8,) * 4)
    for name, dim in [("tiny", 152), ("mini", 216), ("small", 320)]
} | {
    f"coat_parallel_mini_{side}": ParallelCoaTConfig(
        side,
        step,
        dims=(56, 56),
        depths=(1, 1),
        heads=(4, 4),
        mlp_ratios=(2, 2),
        num_classes=10,
        parallel_depth=2,
    )
    for side, step in [(28, 2), (32, 4)]
}
