import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from tests.tasks.segment.decoding import size_of
from vit.tasks.segment.models.axial import AxialAttention, GatedAxialAttention


def reach(layer, shape, row, column):
    """The pixels of the input on which this pixel of the output depends."""
    x = torch.randn(1, *shape, requires_grad=True)
    layer(x)[0, :, row, column].sum().backward()
    return x.grad[0].ne(0).any(dim=0)


def test_medt_has_about_the_published_size():
    assert size_of("medt") == pytest.approx(1.4e6, rel=0.05)


@settings(max_examples=8)
@given(row=st.integers(0, 4), column=st.integers(0, 6), gated=st.booleans())
def test_a_pixel_reaches_its_column_or_its_row_and_by_both_the_whole_map(row, column, gated):
    columns, rows = (
        (GatedAxialAttention(4, 2, along, length=5) if gated else AxialAttention(4, 2, along)).eval()
        for along in ("column", "row")
    )
    y, x = torch.meshgrid(torch.arange(5), torch.arange(7), indexing="ij")
    assert torch.equal(reach(columns, (4, 5, 7), row, column), x == column)
    assert torch.equal(reach(rows, (4, 5, 7), row, column), y == row)
    assert reach(lambda x: rows(columns(x)), (4, 5, 7), row, column).all()


@torch.no_grad()
def test_gated_attention_is_the_papers_formula():
    layer = scramble(GatedAxialAttention(6, 2, "row", length=4))
    qkv = torch.randn(1, 4, 3, 2, 3)
    found = layer.attend(qkv).view(4, 2, 3)
    for head in range(2):
        q, k, v = qkv[0, :, :, head].unbind(1)
        for i in range(4):
            r1, r2, r3 = layer.relative[0, 3 - i : 7 - i].chunk(3, dim=1)  # for each key, by its distance
            g1, g2, g3 = layer.gates
            scores = k @ q[i] + g1 * r1 @ q[i] + g2 * (r2 * k).sum(dim=1)
            assert_close(found[i, head], (scores / 3**0.5).softmax(dim=0) @ (v + g3 * r3))


@torch.no_grad()
def test_closed_gates_remove_the_positions():
    gated = GatedAxialAttention(4, 2, "row", length=6).eval()
    plain = AxialAttention(4, 2, "row").eval()
    plain.load_state_dict(gated.state_dict(), strict=False)
    x = torch.randn(1, 4, 3, 6)
    assert not torch.allclose(gated(x.flip(3)), gated(x).flip(3), atol=1e-3)
    gated.gates.zero_()
    assert_close(gated(x.flip(3)), gated(x).flip(3))
    assert_close(gated(x), plain(x))


def test_the_gates_start_low_and_learn():
    model = vit.create("medt_mini", image_size=16)
    model(torch.randn(2, 3, 16, 16)).square().sum().backward()
    gates = [weight for name, weight in model.named_parameters() if name.endswith("gates")]
    assert len(gates) == 4
    for gate in gates:
        assert_close(gate, torch.full((3,), 0.1))
        assert gate.grad.ne(0).all()


def test_the_local_branch_sees_one_tile_and_the_global_branch_sees_all():
    model = scramble(vit.create("medt_mini", image_size=(32, 48)))
    tile = torch.zeros(32, 48, dtype=torch.bool)
    tile[8:16, 24:36] = True
    assert torch.equal(reach(model.by_tiles, (3, 32, 48), 10, 30), tile)
    assert reach(model.global_branch, (3, 32, 48), 10, 30).all()


@torch.no_grad()
def test_any_size_that_makes_equal_tiles_works_and_any_other_is_refused():
    model = vit.create("medt_mini").eval()
    assert model(torch.randn(1, 3, 20, 44)).shape == (1, 2, 20, 44)
    with pytest.raises(ValueError, match="20×42 are not a multiple"):
        model(torch.randn(1, 3, 20, 42))
    with pytest.raises(ValueError, match="equal tiles"):
        vit.create("medt_mini", image_size=30)
