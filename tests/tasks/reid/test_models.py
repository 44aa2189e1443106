"""TransReID's parts against the paper's figures, on each of our ViTs."""

import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import randomize, small_vit
from vit.tasks.reid.models.jigsaw import jigsaw_runs
from vit.tasks.reid.models.rows import row_features
from vit.tasks.reid.models.transreid import TransReIDConfig
from vit.tasks.reid.models.whitening import Whitening
from vit.variants import build, named_config, override, skeleton

BACKBONE = vit.ViTConfig(16, 4, dim=8, depth=3, heads=2, num_classes=0)


def transreid(backbone=BACKBONE, **changes):
    model = build(TransReIDConfig(family="vit", backbone=backbone, image_size=(16, 12), **changes))
    randomize(model)
    return model.eval()


def test_the_papers_model_has_its_patches_parameters_and_embedding():
    config = override(named_config("transreid_base"), {"cameras": tuple("123456"), "identities": 751})
    model = skeleton(config)
    assert config.grid == (21, 10)
    assert sum(x.numel() for x in model.parameters()) == 92_911_104 + 751 * 3_840
    assert model.known.shape[1] == 3_840


def test_the_jigsaw_deals_the_worked_example():
    runs = jigsaw_runs(torch.arange(1, 9).view(1, 8, 1))
    assert [run.flatten().tolist() for run in runs] == [[5, 1], [6, 2], [7, 3], [8, 4]]


@pytest.mark.parametrize("count", [4, 7, 49, 210])
def test_the_jigsaw_repeats_no_patch_and_drops_only_the_remainder(count):
    runs = jigsaw_runs(torch.arange(count).view(1, count, 1))
    assert [run.shape[1] for run in runs] == [count // 4] * 4
    assert len(torch.cat(runs, dim=1).unique()) == count - count % 4


def test_the_embedding_is_the_global_feature_beside_a_quarter_of_each_local_one():
    model = transreid()
    images = torch.randn(2, 3, 16, 12)
    *_, (before_last, _), _ = model.backbone.levels(images)
    features = [model.backbone.features(images)]
    for run in jigsaw_runs(before_last[:, 1:]):
        tokens = model.jigsaw_blocks[0](torch.cat([before_last[:, :1], run], dim=1))
        features.append(model.jigsaw_norm(tokens)[:, 0] / 4)
    assert_close(model(images), torch.nn.functional.normalize(torch.cat(features, dim=1)))


def test_a_row_is_mixed_with_the_class_token_eight_to_one():
    patches = torch.tensor([[0.0, 2.0], [9.0, 11.0]]).view(1, 2, 2, 1)
    assert row_features(torch.ones(1, 1), patches).flatten().tolist() == [1, 9]


def test_overlapping_patches_are_the_same_windows_at_shorter_steps():
    model = transreid(stride=2)
    images = torch.randn(1, 3, 16, 12)
    patches = model.backbone.patch_embed(images).unflatten(1, model.config.grid)
    assert model.config.grid == (7, 5)
    assert_close(patches[:, 1, 3], model.backbone.patch_embed(images[..., 2:6, 6:10])[:, 0])


def test_side_information_adds_three_times_the_cameras_vector_or_their_mean():
    model = transreid(cameras=("a", "b"))
    images = torch.randn(1, 3, 16, 12).expand(3, -1, -1, -1)
    tokens, _ = model.tokens_before(0, images, torch.tensor([0, 1, -1]))
    added = tokens - model.backbone.embed(images, (4, 3))
    expected = torch.stack([*model.side_embed, model.side_embed.mean(dim=0)])
    assert_close(added, 3 * expected[:, None].expand_as(added))
    assert_close(model(images), model(images, torch.tensor([-1, -1, -1])))


@pytest.mark.parametrize("block", [0, 1, 2])
def test_a_description_can_pause_before_any_block(block):
    model = transreid(textures=(0, 1))
    images = torch.randn(2, 3, 16, 12)
    assert_close(
        model.describe_from(block, *model.tokens_before(block, images, None)), model.describe(images)
    )


@pytest.mark.parametrize("parts", ["jigsaw", "rows", "none"])
@pytest.mark.parametrize("mlp", ["gelu", "depthwise"])
def test_accelerated_it_has_the_same_embedding_and_gradients(parts, mlp):
    model = transreid(override(BACKBONE, {"mlp": mlp}), parts=parts, stride=3).double()
    images = torch.randn(2, 3, 16, 12, dtype=torch.float64)
    weights = [x for name, x in model.named_parameters() if not name.startswith("head.")]
    results = []
    for route in (vit.accelerate(model), model):
        embeddings = route(images)
        results.append([embeddings, *torch.autograd.grad(embeddings.sum(), weights)])
    assert_close(*results)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stride": 5}, "gaps between patches"),
        ({"textures": (2,)}, "blocks before the last"),
        ({"parts": "columns"}, "parts"),
        ({"threshold": 2}, "cosine similarity"),
        ({"backbone": small_vit().config, "stride": -1}, "stride"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        transreid(**changes)


def test_whitening_turns_down_what_varies_within_an_individual():
    identities = torch.arange(60).repeat_interleave(4)
    pose = 4 * torch.randn(240, 1) * torch.randn(16)
    vectors = torch.randn(60, 16)[identities] + pose + 0.1 * torch.randn(240, 16)
    whitening = Whitening(16, rank=4)
    assert torch.equal(whitening(vectors), vectors)
    whitening.fit(vectors[:160], identities[:160])

    def share_with_right_neighbour(x):
        distances = torch.cdist(x[160:], x[160:]).fill_diagonal_(torch.inf)
        return (identities[160:][distances.argmin(dim=1)] == identities[160:]).float().mean()

    assert share_with_right_neighbour(whitening(vectors)) > share_with_right_neighbour(vectors) + 0.3


def test_whitening_stays_finite_where_nothing_varies():
    whitening = Whitening(6, rank=4)
    whitening.fit(torch.ones(3, 6), torch.tensor([0, 0, 1]))
    assert whitening(torch.randn(2, 6)).isfinite().all()


def test_whitened_local_features_and_textures_keep_their_weights():
    model = transreid(textures=(0, 1), whitening=1)
    vectors = torch.randn(400, 7 * 8) * (1 + torch.rand(7 * 8))
    model.head.whitening.fit(vectors, torch.arange(400) % 20, model.channel_weights())
    deviations = model.head.whitening(vectors).std(dim=0).view(7, 8).mean(dim=1)
    assert deviations.tolist() == pytest.approx([1, 0.25, 0.25, 0.25, 0.25, 0.707, 0.707], rel=0.06)
