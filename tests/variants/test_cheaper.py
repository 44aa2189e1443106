"""Token merging and pruning."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble, small_vit
from vit.data.examples import Examples
from vit.tasks.classify.pruning import Pruner
from vit.variants import rebuilt
from vit.variants.merging import match, merge
from vit.variants.pruning import cut, refit, surviving_heads


def test_the_best_matches_are_made_and_may_share_a_partner():
    keys = torch.tensor([[[1.0, 0], [1, 0], [2, 0.1], [0, 1], [3, 0], [-1, 0], [1, 1]]])
    place = match(keys, pairs=2, protected=1)
    assert place.tolist() == [[0, 1, 1, 2, 1, 3, 4]]  # the class token is most like token 1, and stays
    x, size = merge(torch.arange(7.0).view(1, 7, 1), torch.tensor([[1.0, 1, 2, 1, 3, 1, 1]]), place, 5)
    assert size.tolist() == [[1, 6, 1, 1, 1]]
    assert_close(x.flatten(), torch.tensor([0, (1 + 2 * 2 + 4 * 3) / 6, 3, 5, 6]))


@given(st.integers(1, 5), st.integers(2, 30), st.integers(1, 30))
def test_merging_conserves_the_sum_and_spares_the_prefix(protected, patches, pairs):
    torch.manual_seed(0)
    tokens, pairs = protected + patches, min(pairs, patches // 2)
    x, size = torch.randn(2, tokens, 4), torch.rand(2, tokens) + 1
    merged, new_size = merge(x, size, match(x, pairs, protected), tokens - pairs)
    assert torch.equal(merged[:, :protected], x[:, :protected]) and new_size.min() >= 1
    assert_close((merged * new_size[..., None]).sum(dim=1), (x * size[..., None]).sum(dim=1))


def test_with_proportional_attention_merging_equal_tokens_changes_nothing(backend, device):
    model = scramble(small_vit(depth=3)).to(device)
    torch.nn.init.zeros_(model.pos_embed)
    images = torch.randn(2, 3, 16, 16, device=device)
    images[:, :, :12] = 1  # twelve equal patches
    merging = vit.merge_tokens(model, 3)
    vit.set_backend(merging, backend)
    assert vit.trace(merging, images)["blocks.2.merged"].shape == (2, 17 - 9, 32)
    assert relative_error(merging(images), model(images)) < 1e-4
    assert relative_error(merging.encode(images), model.encode(images)) < 1e-4


def test_197_tokens_become_41(run_vit):
    steps = run_vit("shapes", "--model", "vit_base_patch16_224", "--merge", 13, "--json").json()
    assert {step["name"]: step["shape"] for step in steps}["blocks.11.after_mlp"] == [41, 768]


def test_the_lowest_scores_of_all_blocks_go_and_no_block_is_emptied():
    scores = [torch.tensor([0.9, 0.8, 0.1, 0.7]), torch.tensor([0.0, 0.2, 0.1, 0.05])]
    assert [kept.tolist() for kept in surviving_heads(scores, 5 / 8)] == [[0, 1, 3], [1]]


@pytest.mark.parametrize("changes", [{}, {"mlp": "depthwise"}, {"positions": "rope"}], ids=str)
@torch.no_grad()
def test_cutting_equals_silencing(changes, tmp_path):
    model, images = (
        scramble(vit.create("deit_mini_32", heads=4, depth=2, **changes)),
        torch.randn(2, 3, 32, 32),
    )
    scores = {
        "blocks.0.attn.proj": torch.tensor([0, 1.0, 0, 0]),
        "blocks.1.attn.proj": torch.tensor([1.0, 0, 1, 1]),
    }
    scores |= {f"blocks.{n}.mlp.fc2": (torch.randperm(128) < kept).float() for n, kept in enumerate([64, 64])}
    unrelated = {name: torch.eye(model.get_submodule(name).in_features + 1) for name in scores}
    vit.save(rebuilt(model, *cut(model.state_dict(), scores, unrelated, 0.5)), tmp_path)
    smaller = vit.load(tmp_path)
    assert (smaller.config.kept_heads, smaller.config.kept_units) == ((1, 3), (64, 64))
    assert smaller.blocks[0].attn.qkv.weight.shape == (3 * 16, 64)

    for name, own in scores.items():
        model.get_submodule(name).weight.unflatten(1, (len(own), -1)).mul_(own[:, None])
    assert relative_error(smaller(images), model(images)) < 1e-5


def test_an_input_that_follows_from_the_others_is_not_missed():
    x, layer = torch.randn(200, 3), torch.nn.Linear(3, 2)
    x[:, 1] = 2 * x[:, 0] - x[:, 2] + 1
    with_ones, kept = torch.nn.functional.pad(x, (0, 1), value=1), torch.tensor([0, 2])
    weight, bias = refit(layer.weight, layer.bias, kept, with_ones.T @ with_ones)
    without = x[:, kept] @ layer.weight[:, kept].T + layer.bias
    # The ridge holds back about a tenth of the repair.
    assert_close((x[:, kept] @ weight.T + bias - without), (layer(x) - without) / 1.1, rtol=0.05, atol=0.02)


@pytest.mark.parametrize("num_classes", [5, 0])
def test_learned_scores_find_the_parts_that_do_nothing(num_classes, run_vit, tmp_path):
    model = scramble(small_vit(heads=4, num_classes=num_classes))
    with torch.no_grad():
        for block in model.blocks:
            block.attn.proj.weight[:, 8:16] = block.mlp.fc2.weight[:, 32:64] = 0
        model.norm.weight *= 20  # sure of itself, as trained models are
    vit.save(model, tmp_path / "whole")
    photos = tmp_path / "photos"
    photos.mkdir()
    for index, pixels in enumerate(torch.randint(256, (32, 16, 16, 3), dtype=torch.uint8)):
        Image.fromarray(pixels.numpy()).save(photos / f"{index}.png")
    run = run_vit(
        "prune", photos, "--model", tmp_path / "whole", "--share", 0.25, "--out", tmp_path / "small"
    )
    smaller = vit.load(tmp_path / "small")
    assert run.status == 0 and smaller.config.kept_heads == (3, 3)
    for before, after in zip(model.blocks, smaller.blocks):
        assert after.attn.proj.weight.abs().sum(dim=0).min() > 0
        assert after.mlp.fc1.out_features < before.mlp.fc1.out_features
    assert "not empty" in run_vit("prune", photos, "--out", tmp_path / "whole").err


def test_a_pruned_model_is_fine_tuned_and_other_families_are_refused(class_folders, tmp_path):
    data = class_folders()
    vit.save(vit.prune(small_vit(), data, 0.5), tmp_path / "small")
    vit.train(data, tmp_path / "run", model=tmp_path / "small", epochs=1)
    assert vit.load(tmp_path / "run").config.kept_units == vit.load(tmp_path / "small").config.kept_units
    with pytest.raises(ValueError, match="Swin cannot be pruned"):
        vit.prune(vit.create("swin_mini_32"), data, 0.5)


def test_one_image_is_too_few_to_prune_with(class_folders, model_folder):
    with pytest.raises(ValueError, match="only one image"):
        vit.prune(vit.load(model_folder), class_folders(["red"], count=1) / "red", 0.5)


@pytest.mark.slow
def test_the_last_block_is_refitted_to_the_class_token_alone():
    pixels = torch.randint(256, (32, 3, 16, 16), dtype=torch.uint8)
    moments = Pruner(small_vit(), Examples(pixels=pixels)).moments
    tokens_seen = {name: moment[-1, -1].item() for name, moment in moments.items()}  # the bias's ones, summed
    assert tokens_seen["blocks.0.mlp.fc2"] == 32 * 17
    assert tokens_seen["blocks.1.mlp.fc2"] == tokens_seen["blocks.1.attn.proj"] == 32
