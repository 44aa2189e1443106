"""A classifier's head reads only the class token, so the last block need not update the patches.

The class token still attends to every patch. What is skipped is the patches' output projection and MLP:
6% of ViT-B's products, and 30% of those of a model with two blocks.
"""

from typing import Any

from torch import Tensor, nn

from vit.classifier import Grid
from vit.model import ViT
from vit.model.attention import Attention
from vit.model.block import Block
from vit.speed.layers import FusedDepthwiseMLP, FusedMLP
from vit.speed.twins import Twins, acts_as, is_stock, is_watched
from vit.variants.adaptable import Adaptable
from vit.variants.conv_stem import ConvStemViT
from vit.variants.deepvit import DeepViT, ReAttention
from vit.variants.deit import DeiT
from vit.variants.dinov2 import DINOv2
from vit.variants.localvit import LocalBlock, LocalViT
from vit.variants.merging import Merges, MergingBlock
from vit.variants.parts import AttentionWithQKV, VariantBlock
from vit.variants.pit import PiT
from vit.variants.positions import RelativeAttention, RotaryAttention
from vit.variants.t2t import T2T

# These models' heads read only the class tokens, and these attentions end in their `proj`.
# A subclass with methods of its own may do otherwise, so it is computed in full.
MODELS = (ViT, Adaptable, ConvStemViT, DeepViT, DeiT, DINOv2, LocalViT, PiT, T2T)
ATTENTIONS = (Attention, AttentionWithQKV, ReAttention, RelativeAttention, RotaryAttention)


class FirstTokens(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, x: Tensor) -> Tensor:
        return x[:, : self.count]


class LastBlock(VariantBlock):
    """Its attention returns only the class tokens, and so does the block."""

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        branch = self.attention_branch(x, grid, mask)  # (batch, 1, 768)
        x = x[:, : branch.shape[1]] + branch
        return x + self.mlp_branch(x, grid=None)


class LastMergingBlock(MergingBlock):
    """No later block would gain from a merge, so there is none."""

    def forward(
        self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None, merges: Merges | None = None
    ) -> Tensor:
        assert merges is not None
        branch, _ = self.attn(self.norm1(x), merges.bias())
        count = branch.shape[1]
        merges.home = merges.home[:, :count]
        x = x[:, :count] + self.drop(self.ls1(branch))
        return x + self.mlp_branch(x, grid=None)


class LastLocalBlock(LocalBlock):
    """Its feed-forward changes only the patches, so all of that is skipped."""

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        branch = self.attn(self.norm1(x), mask)
        return x[:, : branch.shape[1]] + self.drop(branch)


class LastDepthwiseMLP(FusedDepthwiseMLP):
    """The class token goes round the convolution. The filter gets a gradient of 0, as in the whole model."""

    def forward(self, x: Tensor, grid: Grid | None = None) -> Tensor:
        return self.on_grid(x, grid=(0, 0))  # None of these tokens is a patch.


LAST_BLOCKS: dict[type, type[nn.Module]] = {
    Block: LastBlock,
    VariantBlock: LastBlock,
    MergingBlock: LastMergingBlock,
    LocalBlock: LastLocalBlock,
}
LAST_MLPS: dict[type, type[nn.Module]] = {FusedMLP: FusedMLP, FusedDepthwiseMLP: LastDepthwiseMLP}


def skip_last_patches(model: Any, twins: Twins) -> None:
    """Give this twin the short route to its head's input. `encode` and `feature_maps` keep the long one."""
    # A model that is built around a ViT may name the blocks of which it reads only the class token.
    for path in getattr(model, "class_token_blocks", ()):
        if _can_shorten(block := model.get_submodule(path)):
            model.set_submodule(path, _short_block(block, 1, twins))
    if not _can_skip(model):
        return
    last = _short_block(_last_block(model), model.cls_token.shape[1], twins)
    if isinstance(model, PiT):
        stages = [*model.stages[:-1], _ending_in(last, model.stages[-1])]
        short: Any = twins.make(model, type(model), stages=nn.ModuleList(stages))
    else:
        short = twins.make(model, type(model), blocks=_ending_in(last, model.blocks))
    model.features = short.features
    model.head_input = short.head_input


def _last_block(model: Any) -> Any:
    blocks: Any = model.stages[-1] if isinstance(model, PiT) else model.blocks
    return blocks[-1]


def _ending_in(last: nn.Module, blocks: Any) -> nn.ModuleList:
    return nn.ModuleList([*blocks[:-1], last])


def _can_skip(model: Any) -> bool:
    if acts_as(type(model)) not in MODELS or getattr(model.config, "pool_patches", False):
        return False
    if vars(model).keys() & {"features", "head_input", "encode", "pool"}:  # Someone has replaced a method.
        return False
    # Any other layer might mix the tokens, and a hook expects to see all of them.
    return is_stock(model.norm, nn.LayerNorm) and _can_shorten(_last_block(model))


def _can_shorten(block: Any) -> bool:
    if type(block) not in LAST_BLOCKS or type(block.attn) not in ATTENTIONS:
        return False
    if hasattr(block, "mlp") and type(block.mlp) not in LAST_MLPS:
        return False
    if hasattr(block, "local") and any(weight.requires_grad for weight in block.local.parameters()):
        return False  # Skipped, they would get no gradient, which DistributedDataParallel does not allow.
    if hasattr(block, "norm2") and type(block.norm2) is not nn.LayerNorm:
        return False
    return not any(is_watched(part) for part in block.modules())


def _short_block(block: Any, count: int, twins: Twins) -> nn.Module:
    proj = nn.Sequential(FirstTokens(count), block.attn.proj)
    parts: dict[str, nn.Module] = {"attn": twins.make(block.attn, type(block.attn), proj=proj)}
    if type(block) is Block:
        parts |= {"ls1": nn.Identity(), "ls2": nn.Identity()}
    if hasattr(block, "mlp"):
        parts["mlp"] = twins.make(block.mlp, LAST_MLPS[type(block.mlp)])
    return twins.make(block, LAST_BLOCKS[type(block)], **parts)
