"""The specification: one 112×112 image through the default ViT, step by step, with both MLPs."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import vit

BATCH = 2


@pytest.fixture(scope="module", params=["gelu", "depthwise"])
def model(request):
    torch.manual_seed(0)
    return vit.ViT(vit.ViTConfig(mlp=request.param)).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def steps(model):
    images = torch.randn(BATCH, 3, 112, 112)
    return {"images": images, **vit.trace(model, images)}


def test_the_image_is_cut_into_49_patches_of_768_values(steps):
    assert steps["patches"].shape == (BATCH, 7 * 7, 3 * 16 * 16)
    second_row_third_column = steps["images"][:, :, 16:32, 32:48]
    assert torch.equal(steps["patches"][:, 7 + 2], second_row_third_column.flatten(1))


def test_one_linear_layer_embeds_every_patch(model, steps):
    assert steps["patch_embed"].shape == (BATCH, 49, 768)
    layer = model.patch_embed.proj
    assert_close(steps["patch_embed"], F.linear(steps["patches"], layer.weight.flatten(1), layer.bias))


def test_the_class_token_goes_first_and_makes_50(model, steps):
    assert steps["tokens"].shape == (BATCH, 50, 768)
    assert (steps["tokens"][:, :1] == model.cls_token).all()
    assert torch.equal(steps["tokens"][:, 1:], steps["patch_embed"])


def test_each_token_gets_a_learned_position(model, steps):
    assert model.pos_embed.shape == (1, 50, 768)
    assert torch.equal(steps["positioned"], steps["tokens"] + model.pos_embed)


def test_qkv_is_50_by_2304(steps):
    assert steps["blocks.0.attn.qkv"].shape == (BATCH, 50, 2304)


def test_qkv_splits_into_50_by_3_by_768(steps):
    assert torch.equal(steps["blocks.0.attn.qkv_split"], steps["blocks.0.attn.qkv"].view(BATCH, 50, 3, 768))


def test_q_k_and_v_are_each_12_heads_of_50_by_64(steps):
    for index, name in enumerate("qkv"):
        heads = steps[f"blocks.0.attn.{name}"]
        assert heads.shape == (BATCH, 12, 50, 64)
        assert torch.equal(heads[:, 5], steps["blocks.0.attn.qkv_split"][:, :, index, 5 * 64 : 6 * 64])


def test_the_weights_are_a_softmax_over_50_keys(steps):
    q, k, weights = (steps[f"blocks.0.attn.{name}"] for name in ("q", "k", "weights"))
    assert weights.shape == (BATCH, 12, 50, 50)
    assert_close(weights, (q @ k.mT / 64**0.5).softmax(dim=-1))


def test_the_heads_mix_their_values_and_join_to_50_by_768(steps):
    heads = steps["blocks.0.attn.weights"] @ steps["blocks.0.attn.v"]
    assert_close(steps["blocks.0.attn.mixed"], torch.cat(heads.unbind(1), dim=-1))
    assert steps["blocks.0.attn.proj"].shape == (BATCH, 50, 768)


def test_the_mlp_widens_to_3072_and_back(model, steps):
    before_gelu = steps["blocks.0.mlp.depthwise" if model.config.mlp == "depthwise" else "blocks.0.mlp.fc1"]
    assert before_gelu.shape == (BATCH, 50, 3072)
    assert_close(steps["blocks.0.mlp.hidden"], F.gelu(before_gelu))
    assert steps["blocks.0.mlp.fc2"].shape == (BATCH, 50, 768)


def test_12_blocks_normalise_each_branch_and_add_its_result(model, steps):
    assert len(model.blocks) == 12
    x = steps["positioned"]
    for index, block in enumerate(model.blocks):
        assert_close(steps[f"blocks.{index}.norm1"], block.norm1(x))
        x = x + steps[f"blocks.{index}.attn.proj"]
        assert_close(steps[f"blocks.{index}.norm2"], block.norm2(x))
        x = x + steps[f"blocks.{index}.mlp.fc2"]
        assert_close(steps[f"blocks.{index}.after_mlp"], x)
    assert_close(steps["norm"], model.norm(x))


def test_the_class_token_is_the_images_768_features(model, steps):
    assert steps["features"].shape == (BATCH, 768)
    assert torch.equal(steps["features"], steps["norm"][:, 0])
    assert_close(model.features(steps["images"]), steps["features"])


def test_the_head_gives_1000_logits(model, steps):
    assert steps["logits"].shape == (BATCH, 1000)
    assert_close(model(steps["images"]), steps["logits"])
