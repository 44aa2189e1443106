"""The families that timm lacks, by their published sizes and by what their ideas promise. And positions."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble
from vit.explain.look import Look, rollout
from vit.variants import named_config, skeleton
from vit.variants.positions import sincos


@pytest.mark.parametrize(
    "name, count",
    [
        ("localvit_tiny", 5_908_696),
        ("localvit_tiny_se4", 9_376_168),
        ("localvit_small", 22_433_176),
        ("deepvit_32", 48_096_232),
        ("t2t_vit_t_14", 21_465_422),
    ],
)
def test_published_sizes(name, count):
    assert sum(x.numel() for x in skeleton(named_config(name)).parameters()) == count


def test_localvit_spares_the_class_token_and_is_local_but_for_its_gate():
    block, x = scramble(vit.create("localvit_mini_32")).blocks[0], torch.randn(1, 1 + 5 * 6, 64)
    nudged = x.clone()
    nudged[0, 1 + 2 * 6 + 3] += 1

    def changed():
        before, after = (block.feed_forward(each, (5, 6)) for each in (x, nudged))
        assert torch.equal(before[:, 0], x[:, 0])
        return (after - before)[0, 1:].abs().amax(dim=1).view(5, 6) > 0

    assert changed().all()
    torch.nn.init.zeros_(block.local[6].gate[0].weight)
    assert changed().nonzero().tolist() == [[y, x] for y in (1, 2, 3) for x in (2, 3, 4)]


def test_localvits_last_feed_forward_adds_nothing_until_it_has_learned():
    model, images = vit.create("localvit_mini_32"), torch.randn(4, 3, 32, 32)
    assert not vit.trace(model, images)["blocks.3.local"].any()
    model(images).square().mean().backward()
    assert all(x.grad.any() for x in model.parameters() if x.requires_grad)


def test_as_a_backbone_all_of_localvit_learns():
    model, images = vit.create("localvit_mini_32", num_classes=0), torch.randn(4, 3, 32, 32)
    model.features(images).sum().backward()
    assert all(x.grad is not None for x in model.parameters())  # as Muon and DDP need, even if it is 0

    optimizer, target = torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(4, 64, 8, 8)
    for _ in range(2):
        optimizer.zero_grad()
        F.mse_loss(model.feature_maps(images)[0], target).backward()
        optimizer.step()
    assert all(x.grad.any() for x in model.parameters())


def test_re_attention_is_batch_norm_of_a_1x1_convolution_across_heads():
    model = scramble(vit.create("deepvit_mini_32", heads=4)).train()
    steps, layer = vit.trace(model, torch.randn(3, 3, 32, 32)), model.blocks[0].attn
    q, k, v, weights, mixed = (steps[f"blocks.0.attn.{name}"] for name in ("q", "k", "v", "weights", "mixed"))
    maps = F.conv2d((q @ k.mT / 4).softmax(dim=-1), layer.mix.weight[..., None, None], layer.mix.bias)
    expected = F.batch_norm(maps, None, None, layer.norm.weight, layer.norm.bias, training=True)
    assert relative_error(weights, expected) < 1e-4 and weights.min() < 0
    assert_close(mixed, (weights @ v).transpose(1, 2).flatten(2))


def test_t2t_shrinks_in_three_steps_and_its_residual_is_v():
    model = scramble(vit.create("t2t_vit_t_14", image_size=(32, 48), depth=1))
    steps = vit.trace(model, torch.randn(1, 3, 32, 48))
    shapes = [steps[name].shape[1:] for name in ("t2t.0.windows", "t2t.1.windows", "patches", "patch_embed")]
    assert shapes == [(96, 147), (24, 576), (6, 576), (6, 384)]
    q, k, v = (steps[f"t2t.0.attn.{name}"][:, 0] for name in "qkv")
    branch = model.patch_embed.layers[0].attn.proj((q @ k.mT / 147**0.5).softmax(dim=-1) @ v)
    assert_close(steps["t2t.0.after_attn"], v + branch)
    speed = 10000 ** (-2 / 384)
    expected = torch.tensor([3.0, 3, 3 * speed, 3 * speed]) + torch.tensor([0, 0.5, 0, 0.5]) * torch.pi
    assert_close(model.positions((2, 3))[0, 3, :4], expected.sin())


@pytest.mark.parametrize("positions", ["learned", "none", "sincos", "relative", "peg", "rope"])
def test_only_a_model_without_positions_is_blind_to_shuffling(positions):
    model, image = scramble(vit.create("vit_mini_32", positions=positions)), torch.randn(1, 3, 32, 32)
    moved = relative_error(model(image.roll((8, 12), dims=(2, 3))), model(image))
    assert moved < 1e-5 if positions == "none" else moved > 1e-3


@pytest.fixture
def timm():
    return pytest.importorskip("timm")


def test_sincos_is_timms_with_the_channels_in_maes_order(timm):
    sin_y, sin_x, cos_y, cos_x = timm.layers.build_sincos2d_pos_embed((3, 5), dim=16).chunk(4, dim=1)
    assert_close(sincos((3, 5), 16, "cpu"), torch.cat([sin_x, cos_x, sin_y, cos_y], dim=1))


def test_relative_bias_is_beits(timm):
    model = scramble(vit.create("vit_mini_32", image_size=(12, 20), positions="relative"))
    layer, steps = model.blocks[0].attn, vit.trace(model, torch.randn(1, 3, 12, 20))
    index = timm.models.beit.gen_relative_position_index((3, 5))
    bias = torch.cat([layer.relative.table, layer.class_bias[..., 0, 0]])[index]
    scores = steps["blocks.0.attn.q"] @ steps["blocks.0.attn.k"].mT / 32**0.5 + bias.permute(2, 0, 1)
    assert_close(steps["blocks.0.attn.weights"], scores.softmax(dim=-1))


def test_a_rope_model_is_timms(timm):
    sizes = {"img_size": (32, 48), "embed_dim": 32, "depth": 2, "num_heads": 2}
    theirs = scramble(timm.create_model("vit_small_patch16_rope_224", **sizes))
    ours = vit.create(
        "vit_small_patch16_224", image_size=(32, 48), dim=32, depth=2, heads=2, positions="rope"
    )
    for name, parameter in theirs.named_parameters():
        if "gamma" in name:  # theirs has LayerScale too
            torch.nn.init.ones_(parameter)
    ours.load_state_dict({name: x for name, x in theirs.state_dict().items() if "gamma" not in name})
    images = torch.randn(2, 3, 32, 48)
    assert relative_error(ours.eval()(images), theirs(images)) < 1e-4


def test_peg_is_twins_and_follows_the_first_block(timm):
    model = scramble(vit.create("vit_mini_32", positions="peg"))
    steps, theirs = vit.trace(model, torch.randn(1, 3, 16, 32)), timm.models.twins.PosConv(64, 64)
    theirs.proj[0] = model.blocks[0].positions.proj
    before, after = steps["blocks.0.after_mlp"], steps["blocks.0.positioned"]
    assert_close(after, torch.cat([before[:, :1], theirs(before[:, 1:], (4, 8))], dim=1))


def test_siglips_rollout_goes_through_its_pooling():
    model = scramble(vit.create("siglip_mini_32"))
    look = Look(model, torch.randn(3, 34, 33))  # The pixels beyond the last whole patch are not seen.
    pooling = look.steps["attention_pool.attn.weights"][0].mean(dim=0)  # (1, patches)
    expected = pooling @ rollout(look.weights().mean(dim=1))
    torch.testing.assert_close(look.rollout(), expected.view(8, 8))
