"""A mask, or tokens without a grid, is honoured or refused. It is never dropped."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble
from vit.model.attention import Attention
from vit.model.block import Block
from vit.model.mlp import MLP, DepthwiseMLP
from vit.variants.cross_attention import CrossBlock

CONFIG = vit.ViTConfig(dim=16, heads=2)
GRID = (4, 4)
DINOV2 = {"image_size": 28, "dim": 32, "heads": 2, "depth": 1}


def block_of(name, path="blocks.0", **changes):
    """One block of a model, and tokens for it."""
    block = scramble(vit.create(name, **changes)).get_submodule(path)
    prefix = 0 if name.startswith("swin") else 1
    return block, torch.randn(2, prefix + 16, block.norm1.normalized_shape[0])


TAKE_A_MASK = {
    "plain": lambda: block_of("vit_mini_32"),
    "relative": lambda: block_of("vit_mini_32", positions="relative"),
    "rope": lambda: block_of("vit_mini_32", positions="rope"),
    "peg": lambda: block_of("vit_mini_32", positions="peg"),
    "layer scale": lambda: block_of("vit_small_patch14_dinov2", **DINOV2),
    "class attention": lambda: block_of("cait_mini_32", "class_blocks.0"),
    "localvit": lambda: block_of("localvit_mini_32"),
}
REFUSE_A_MASK = {
    "TalkingHeads": lambda: block_of("cait_mini_32"),
    "ReAttention": lambda: block_of("deepvit_mini_32"),
    "WindowAttention": lambda: block_of("swin_mini_32", "stages.0.1"),
    "FactorisedAttention": lambda: block_of("coat_mini_32", "stages.0.blocks.0"),
    "MergingBlock": lambda: block_of("vit_mini_32", merge=2),
}
NEED_A_GRID = {
    "DepthwiseMLP": lambda: block_of("vit_mini_32", mlp="depthwise"),
    "RelativeAttention": TAKE_A_MASK["relative"],
    "RotaryAttention": TAKE_A_MASK["rope"],
    "ConditionalPositions": TAKE_A_MASK["peg"],
    "LocalBlock": TAKE_A_MASK["localvit"],
    "WindowAttention": REFUSE_A_MASK["WindowAttention"],
    "FactorisedAttention": REFUSE_A_MASK["FactorisedAttention"],
    "MergingBlock": REFUSE_A_MASK["MergingBlock"],
}


def additive(mask):
    return torch.where(mask, 0.0, -torch.inf)


@pytest.mark.parametrize("backend", ["reference", "sdpa"])
@pytest.mark.parametrize("kind", TAKE_A_MASK)
def test_a_hidden_token_does_not_reach_the_class_token(kind, backend):
    block, x = TAKE_A_MASK[kind]()
    vit.set_backend(block, backend)
    changed = x.clone()
    changed[:, 5] = 3 * torch.randn_like(x[:, 5])
    assert relative_error(block(changed, grid=GRID)[:, 0], block(x, grid=GRID)[:, 0]) > 1e-4

    visible = torch.arange(17) != 5
    for mask in (visible, additive(visible), visible.expand(2, 1, 17, 17)):
        assert_close(block(changed, grid=GRID, mask=mask)[:, 0], block(x, grid=GRID, mask=mask)[:, 0])


@pytest.mark.parametrize("kind", TAKE_A_MASK)
def test_a_mask_of_whole_numbers_is_refused_by_the_written_out_attention_too(kind):
    block, x = TAKE_A_MASK[kind]()
    vit.set_backend(block, "reference")
    with pytest.raises(ValueError, match="boolean or floating"):
        block(x, grid=GRID, mask=torch.ones(17, dtype=torch.long))


@pytest.mark.parametrize("kind", REFUSE_A_MASK)
def test_a_mask_that_cannot_be_honoured_is_refused(kind):
    block, x = REFUSE_A_MASK[kind]()
    assert block(x, grid=GRID).isfinite().all()
    with pytest.raises(ValueError, match=f"{kind} takes no mask: "):
        block(x, grid=GRID, mask=torch.ones(x.shape[1], dtype=torch.bool))


@pytest.mark.parametrize("kind", NEED_A_GRID)
def test_tokens_without_their_grid_are_refused(kind):
    block, x = NEED_A_GRID[kind]()
    with pytest.raises(ValueError, match=f"{kind} needs the grid"):
        block(x)
    with pytest.raises(ValueError, match=f"{kind} needs every patch of its 4×4 grid"):
        block(x[:, :9], grid=GRID)


def test_parts_that_need_no_grid_do_not_heed_one():
    x = torch.randn(2, 7, 16)
    for part in (MLP(CONFIG), Block(CONFIG)):
        assert torch.equal(part(x), part(x, grid=(2, 3)))
    with pytest.raises(ValueError, match="needs the grid"):
        DepthwiseMLP(CONFIG)(x)


def test_the_written_out_attention_masks_as_every_backend_does(backend, device):
    attn, x = scramble(Attention(CONFIG)).to(device), torch.randn(2, 5, 16, device=device)
    mask = torch.rand(2, 2, 5, 5, device=device) < 0.7
    mask[:, :, 3] = False  # a query that sees no key
    for each in (mask, additive(mask) + torch.randn(5, 5, device=device)):
        attn.backend = "reference"
        expected = attn(x, each)
        attn.backend = backend
        assert_close(attn(x, each), expected)
        assert_close(expected[:, 3], attn.proj.bias.expand(2, -1))


@pytest.mark.parametrize("backend", ["reference", "sdpa"])
@torch.no_grad()
def test_the_cross_block_is_made_of_pytorchs_attention_between_two_sequences(backend):
    block, theirs = scramble(CrossBlock(CONFIG)), nn.MultiheadAttention(16, 2, batch_first=True).eval()
    vit.set_backend(block, backend)
    theirs.in_proj_weight.copy_(torch.cat([block.attn.q.weight, block.attn.kv.weight]))
    theirs.in_proj_bias.copy_(torch.cat([block.attn.q.bias, block.attn.kv.bias]))
    theirs.out_proj = block.attn.proj
    x, context, visible = torch.randn(2, 3, 16), torch.randn(2, 6, 16), torch.arange(6).expand(3, 6) < 4

    keys = block.norm1(context)
    expected = x + theirs(block.norm1(x), keys, keys, attn_mask=~visible)[0]
    expected = expected + block.mlp(block.norm2(expected))
    assert_close(block(x, context, mask=visible), expected)
    with pytest.raises(ValueError, match="needs the grid"):
        CrossBlock(replace(CONFIG, mlp="depthwise"))(x, context)


def test_a_mask_cannot_be_mistaken_for_the_grid():
    block = vit.create("vit_mini_32").blocks[0]
    with pytest.raises(TypeError, match="positional"):
        block(torch.randn(1, 17, 64), torch.ones(17, dtype=torch.bool))
