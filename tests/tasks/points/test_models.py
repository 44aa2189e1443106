"""The models of point clouds: their sizes, their attention against plain loops, and their indifference to order."""

from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import vit
from tests.pretend import pretend_card
from tests.tasks.points.lattices import lattice_clouds
from vit.tasks.points.models.light import GroupEmbedding, even_directions, shape_statistics
from vit.tasks.points.models.pct import OffsetAttention
from vit.tasks.points.models.point_transformer import VectorAttention
from vit.tasks.points.sampling import nearest_neighbours
from vit.variants import named_config, skeleton

POINTS = 20
BLOCKS = {"groups": 6, "neighbours": 4, "width": 4, "dim": 16, "depth": 2, "heads": 1}
TINY = {
    "point_vit": BLOCKS,
    "point_vit_mini": BLOCKS,
    "pct": {"centres": (8, 4), "neighbours": 4, "width": 8, "depth": 2},
    "point_transformer": {"neighbours": (4, 8, 8), "width": 8},  # The later stages have 5 points, and 1.
}
each_model = pytest.mark.parametrize("name", TINY)


def tiny(name, **changes):
    """Its BatchNorms have seen some clouds. Until they have, the features fade from layer to layer."""
    model = vit.create(name, **{"points": POINTS, "num_classes": 3} | TINY[name] | changes)
    torch.optim.swa_utils.update_bn([torch.randn(8, POINTS, 3) / 2], model)
    return model.eval()


one_tiny = cache(tiny)


@pytest.mark.parametrize(
    ("name", "count"), [("point_vit", 22_099_752), ("pct", 2_876_136), ("point_transformer", 2_159_682)]
)
def test_a_preset_has_its_papers_parameters(name, count):
    assert sum(parameter.numel() for parameter in skeleton(named_config(name)).parameters()) == count


@each_model
@settings(max_examples=8)
@given(lattice_clouds(POINTS), st.permutations(range(POINTS)))
def test_the_order_of_the_points_changes_no_bit_even_with_ties(name, cloud, order):
    model = one_tiny(name)
    logits = model(cloud)
    assert logits.isfinite().all() and torch.equal(model(cloud[:, order]), logits)


@each_model
def test_attention_follows_each_point_through_a_shuffle(name):
    model = one_tiny(name)
    clouds, order = torch.randint(-2, 3, (2, POINTS, 3)) / 2, torch.randperm(POINTS)
    weights = model.point_attention(clouds)
    assert weights.shape == (2, POINTS) and weights.min() >= 0 and weights.std(dim=1).min() > 0
    assert torch.equal(model.point_attention(clouds[:, order]), weights[:, order])


@each_model
def test_a_cloud_gets_its_own_answer_whatever_else_is_in_the_batch(name):
    model, clouds = one_tiny(name), torch.randint(-2, 3, (3, POINTS, 3)) / 2
    logits = model(clouds)
    torch.testing.assert_close(torch.cat([model(cloud[None]) for cloud in clouds]), logits)
    assert not torch.equal(logits[0], logits[1])


@each_model
def test_every_weight_gets_a_finite_gradient_even_from_one_repeated_point(name):
    model = tiny(name).train()
    clouds = torch.cat([torch.randn(3, POINTS, 3), torch.zeros(1, POINTS, 3)])
    model(clouds).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@each_model
def test_it_is_loaded_as_it_was_saved(name, tmp_path):
    model, clouds = tiny(name), torch.randn(4, POINTS, 3)
    vit.save(model, tmp_path)
    assert torch.equal(vit.load(tmp_path)(clouds), model(clouds))


@each_model
def test_without_classes_it_gives_its_features(name):
    model, clouds = tiny(name, num_classes=0), torch.randn(2, POINTS, 3)
    assert torch.equal(model(clouds), model.features(clouds))


@pytest.mark.slow
@each_model
def test_a_step_on_a_card_in_half_precision_never_waits(name):
    with pretend_card("T4", interpret=False) as card:
        model, clouds = tiny(name).cuda().train(), torch.randn(4, POINTS, 3, device="cuda")
        waits = card.syncs.total()
        with torch.autocast("cuda", torch.float16):
            logits = model(clouds)
        logits.float().sum().backward()
        assert card.syncs.total() == waits
        assert logits.isfinite().all() and model.eval().point_attention(clouds).isfinite().all()


@pytest.mark.parametrize("name", ["point_vit", "point_vit_mini"])
@pytest.mark.parametrize(
    "backend", ["sdpa", pytest.param("triton", marks=[pytest.mark.triton, pytest.mark.slow])]
)
def test_groups_go_through_every_backend(name, backend):
    model, clouds = tiny(name), torch.randn(2, POINTS, 3)
    vit.set_backend(model, "reference")
    expected = model.features(clouds)
    vit.set_backend(model, backend)
    assert {block.attn.backend for block in model.blocks} == {backend}
    torch.testing.assert_close(model.features(clouds), expected)


def test_vector_attention_is_its_formula():
    attention = VectorAttention(16).eval()
    x, points = torch.randn(6, 16), torch.randn(6, 3)
    neighbours = nearest_neighbours(points[None], points[None], 3)
    for i, mixed in enumerate(attention(x[None], points[None], neighbours)[0]):
        near = neighbours[0, i]
        delta = attention.theta(points[near] - points[i])
        weights = attention.gamma(attention.q(x[i]) - attention.k(x[near]) + delta).softmax(dim=0)
        values = attention.v(x[near]) + delta
        expected = [
            sum(weights[j, channel % 2] * values[j, channel] for j in range(3)) for channel in range(16)
        ]
        torch.testing.assert_close(mixed, torch.stack(expected))


def test_offset_attention_is_its_formula():
    attention, x = OffsetAttention(8).eval(), torch.randn(5, 8)
    qk, v = attention.qk(x), attention.v(x)
    offers = [(qk @ giver).softmax(dim=0) for giver in qk]
    gathered = [sum(offers[i][j] * v[i] for i in range(5)) / sum(offers)[j] for j in range(5)]
    torch.testing.assert_close(attention(x[None])[0], x + attention.proj(x - torch.stack(gathered)))


def test_the_statistics_of_a_flat_rectangle_seen_from_its_corner():
    corners = torch.tensor([[0.0, 0, 0], [4, 0, 0], [0, 2, 0], [4, 2, 0]])
    mean, covariance, low, high = shape_statistics(corners).split([3, 9, 3, 3])
    assert (mean.tolist(), low.tolist(), high.tolist()) == ([2, 1, 0], [0, 0, 0], [4, 2, 0])
    assert torch.equal(covariance.view(3, 3), torch.diag(torch.tensor([4.0, 1, 0])))


def test_the_directions_are_unit_vectors_and_leave_no_side_out():
    directions = even_directions(32)
    torch.testing.assert_close(directions.norm(dim=0), torch.ones(32))
    anywhere = torch.nn.functional.normalize(torch.randn(1000, 3))
    degrees_to_nearest = (anywhere @ directions).amax(dim=1).acos().rad2deg()
    assert degrees_to_nearest.max() < 30


def test_a_groups_token_ignores_the_order_of_its_points():
    embed, centres, offsets = GroupEmbedding(4, 8).eval(), torch.randn(1, 2, 3), torch.randn(1, 2, 5, 3)
    torch.testing.assert_close(embed(centres, offsets.flip(2)), embed(centres, offsets))


def test_only_training_leaves_groups_out_and_it_takes_none_twice():
    model = tiny("point_vit_mini")
    members = torch.arange(16).view(1, 8, 2).expand(30, 8, 2)
    assert torch.equal(model.drop_groups(members), members)
    first, second = model.train().drop_groups(members)[:, :, 0].unbind(dim=1)
    assert (first != second).all() and len(first.unique()) > 4


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("point_vit", {"groups": 21}, "21 centres cannot be chosen from 20 points"),
        ("point_vit", {"heads": 3}, "does not split evenly"),
        ("point_vit_mini", {"group_dropout": 1}, "below 1"),
        ("pct", {"centres": (4, 8)}, "cannot grow"),
        ("pct", {"centres": 4}, "2 whole numbers"),
        ("point_transformer", {"neighbours": 8}, "a number for each stage"),
        ("point_transformer", {"width": 12}, "a multiple of 8"),
    ],
)
def test_impossible_sizes_are_named(name, changes, words):
    with pytest.raises(ValueError, match=words):
        tiny(name, **changes)


def test_a_cloud_of_another_size_is_refused():
    with pytest.raises(ValueError, match=r"must be \(batch, 20, 3\), not \(1, 3, 20\)"):
        one_tiny("pct")(torch.zeros(1, 3, POINTS))
