"""Token merging (Bolya et al., 2023): every block joins the few tokens that are most alike.

Sky is sky, whether one token says so or twenty. The sequence shrinks from block to block, and a
trained model needs no retraining. A token's size is the number of patches that it stands for.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.checks import checked_grid, refuse_mask
from vit.classifier import Grid
from vit.model import ViTConfig
from vit.recording import record
from vit.variants.parts import AttentionWithQKV, VariantBlock


@torch.no_grad()
def match(keys: Tensor, pairs: int, protected: int) -> Tensor:
    """Each token's place after the merge: (batch, tokens). The order is kept.

    Every even token picks the odd one that is most like it, and the `pairs` best matches are made.
    """
    # The first `protected` tokens, such as the class token, neither pick nor are picked.
    first_even = protected + protected % 2
    first_odd = protected + 1 - protected % 2
    keys = F.normalize(keys.float(), dim=-1)
    similarity = keys[:, first_even::2] @ keys[:, first_odd::2].transpose(
        -2, -1
    )  # cosines: (batch, even, odd)
    best, partner = similarity.max(dim=2)
    chosen = best.topk(pairs, dim=1).indices
    leaving = first_even + 2 * chosen  # counted among all tokens, and no longer among the even ones
    receiving = first_odd + 2 * partner.gather(1, chosen)

    stays = torch.ones_like(keys[..., 0], dtype=torch.long).scatter(1, leaving, 0)
    place = stays.cumsum(dim=1) - 1
    return place.scatter(1, leaving, place.gather(1, receiving))


def merge(x: Tensor, size: Tensor, place: Tensor, remaining: int) -> tuple[Tensor, Tensor]:
    """The mean, weighted by size, of the tokens that go to each place; and the new sizes."""
    places = torch.arange(remaining, device=x.device)
    goes_to = place[:, None] == places[:, None]  # (batch, remaining, tokens)
    weights = goes_to * size[:, None]
    size = weights.sum(dim=2)
    # Autocast would round every token to half precision in this product. The meta device has no autocast.
    with torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False):
        return (weights / size[..., None]).to(x.dtype) @ x, size


class Merges:
    """What has been merged so far in one pass through the blocks."""

    def __init__(self, x: Tensor, grid: Grid) -> None:
        batch, tokens, _ = x.shape
        self.protected = tokens - grid[0] * grid[1]  # the class token and its like
        self.size = torch.ones(batch, tokens, device=x.device)
        # For each of the tokens that the pass began with, the index of the token that now holds it.
        self.home = torch.arange(tokens, device=x.device).expand(batch, tokens)

    def bias(self) -> Tensor | None:
        """Proportional attention: with this on the scores, a key of size 3 draws as much as three keys would."""
        if self.size.shape == self.home.shape:  # Nothing has been merged yet.
            return None
        return self.size.log()[:, None, None]

    def join(self, x: Tensor, keys: Tensor, pairs: int) -> Tensor:
        """The tokens that are left when the `pairs` with the most similar keys have been merged."""
        place = match(keys, pairs, self.protected)
        x, self.size = merge(x, self.size, place, x.shape[1] - pairs)
        self.home = place.gather(1, self.home)
        return x

    def spread(self, x: Tensor) -> Tensor:
        """The whole grid again, with each merged token in all its places."""
        return x.gather(1, self.home[..., None].expand(-1, -1, x.shape[2]))


class MergingBlock(VariantBlock):
    """It merges between its attention and its MLP, and so returns fewer tokens than it was given."""

    def __init__(self, config: ViTConfig, drop_path: float, pairs: int, layer_scale: float | None) -> None:
        super().__init__(config, drop_path, AttentionWithQKV(config), layer_scale)
        self.pairs = pairs

    def forward(
        self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None, merges: Merges | None = None
    ) -> Tensor:
        """`merges` is what the earlier blocks have merged, and is brought up to date. Without it, give the grid."""
        refuse_mask(self, mask, "a hidden token could be merged with a visible one")
        merges = merges or Merges(x, checked_grid(self, grid, tokens=x.shape[1]))
        branch, qkv = self.attn(self.norm1(x), merges.bias())
        x = x + self.drop(self.ls1(branch))
        record(self, after_attn=x)

        pairs = min(self.pairs, (x.shape[1] - merges.protected) // 2)
        if pairs > 0:
            keys = qkv[:, :, 1].mean(dim=2)  # the mean over the heads
            x = merges.join(x, keys, pairs)
            record(self, merged=x, home=merges.home)
        return x + self.mlp_branch(x, grid=None)
