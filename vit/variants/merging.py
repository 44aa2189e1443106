"""Token merging (Bolya et al., 2023): every block joins the few tokens that are most alike.

Sky is sky, whether one token says so or twenty. The sequence shrinks from block to block, and a
trained model needs no retraining. A token's size is the number of patches that it stands for.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.model.block import Block, Stack
from vit.model.config import NO_GRID, Grid
from vit.model.recorder import SILENT, Recorder


@torch.no_grad()
def match(keys: Tensor, pairs: int, protected: int) -> Tensor:
    """Each token's place after the merge: (batch, tokens). The order is kept.

    Every even token picks the odd one that is most like it, and the `pairs` best matches are made.
    """
    keys = F.normalize(keys.float(), dim=-1)
    similarity = keys[:, ::2] @ keys[:, 1::2].mT  # cosines: (batch, even, odd)
    similarity[:, : (protected + 1) // 2] = similarity[:, :, : protected // 2] = -torch.inf
    best, partner = similarity.max(dim=2)
    leaving = best.topk(pairs, dim=1).indices

    stays = torch.ones_like(keys[..., 0], dtype=torch.long).scatter(1, 2 * leaving, 0)
    place = stays.cumsum(dim=1) - 1
    return place.scatter(1, 2 * leaving, place.gather(1, 2 * partner.gather(1, leaving) + 1))


def merge(x: Tensor, size: Tensor, place: Tensor, remaining: int) -> tuple[Tensor, Tensor]:
    """The mean, weighted by size, of the tokens that go to each place; and the new sizes."""
    goes_to = (
        place[:, None] == torch.arange(remaining, device=x.device)[:, None]
    )  # (batch, remaining, tokens)
    weights = goes_to * size[:, None]
    size = weights.sum(dim=2)
    with torch.autocast(
        x.device.type if x.device.type != "meta" else "cpu", enabled=False
    ):  # x stays as exact
        return (weights / size[..., None]).to(x.dtype) @ x, size


class MergingStack(Stack):
    def __init__(self, blocks: Iterable[nn.Module], pairs: int = 0) -> None:
        super().__init__(blocks)
        self.pairs = pairs

    def forward(self, x: Tensor, grid: Grid, record: Recorder = SILENT, keep: int | None = None) -> Tensor:
        protected = x.shape[1] - grid[0] * grid[1]  # the class token and its like
        size = torch.ones(x.shape[:2], device=x.device)
        home = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])  # where each first token is now

        for index, block in enumerate(self):
            assert isinstance(block, Block)
            step, kept = record.inside(str(index)), keep if index == len(self) - 1 else None
            attn = step.inside("attn")
            qkv = block.attn.project(step("norm1", block.norm1(x)), attn)
            # Proportional attention: a key of size 3 draws as much as three equal keys would.
            mixed = block.attn.attend(qkv, grid, attn, bias=size.log()[:, None, None] if index else None)
            branch = attn("proj", block.attn.proj(attn("mixed", mixed[:, :kept])))
            x = step("after_attn", x[:, :kept] + block.drop(branch))

            if (pairs := min(self.pairs, (x.shape[1] - protected) // 2)) > 0:
                place = match(qkv[:, :, 1].mean(dim=2), pairs, protected)
                x, size = merge(x, size, place, x.shape[1] - pairs)
                step("merged", x)
                home = step("home", place.gather(1, home))
            x = block.feed_forward(x, NO_GRID, step)

        # Whoever wants the patches gets the whole grid, with each merged token in all its places.
        return x if keep else x.gather(1, home[..., None].expand(-1, -1, x.shape[2]))
