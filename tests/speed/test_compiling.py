import pytest
import torch
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from tests.pretend import pretend_card


@pytest.mark.triton
@pytest.mark.parametrize(
    "kind, changes, compiles",
    [
        ("H100", {}, True),
        ("T4", {}, True),
        ("T4", {"capability": (6, 1)}, False),
        ("H100", {"has_compiler": False}, False),
    ],
)
def test_which_cards_get_compiled_code(kind, changes, compiles):
    with pretend_card(kind, **changes) as card:
        model = nn.Linear(2, 2).cuda()
        assert vit.accelerate(model)(torch.ones(2, device="cuda")).is_cuda
    assert card.compiled == [{"mode": "reduce-overhead", "dynamic": False}] * compiles


@pytest.mark.triton
def test_it_is_compiled_once_it_has_moved_to_a_card():
    with pretend_card("H100") as card:
        fast = vit.accelerate(nn.Linear(2, 2))
        assert not card.compiled
        fast.cuda()(torch.ones(2, device="cuda"))
    assert len(card.compiled) == 1


def test_the_ninth_shape_is_compiled_too(monkeypatch):
    class Double(nn.Linear):
        def forward(self, x):
            return 2 * x

    def keep_graph(graph, inputs):
        graphs.append(graph)
        return graph

    graphs, compile, limit = [], torch.compile, torch._dynamo.config.recompile_limit
    monkeypatch.setattr(
        torch, "compile", lambda model, mode, dynamic: compile(model, backend=keep_graph, dynamic=dynamic)
    )
    fast = vit.accelerate(Double(1, 1), compile=True)
    assert [fast(torch.ones(size)).sum() for size in range(1, 11)] == list(range(2, 22, 2))
    assert len(graphs) == 10 and torch._dynamo.config.recompile_limit == limit


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vit_mini_32", "deit_mini_32", "pit_mini_32"])
def test_a_model_is_one_graph_for_each_mode(name, monkeypatch):
    def keep_graph(graph, inputs):
        graphs.append(graph)
        return graph

    graphs, compile = [], torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda model, mode, dynamic: compile(model, backend=keep_graph, fullgraph=True)
    )
    torch.compiler.reset()
    model, images = scramble(vit.create(name, dropout=0.5)), torch.randn(2, 3, 32, 32)
    fast = vit.accelerate(model, compile=True)
    for _ in range(2):
        model.train()
        assert not torch.equal(fast(images), fast(images))
        model.eval()
        assert_close(fast(images), model(images))
    assert len(graphs) == 2


class TwoResults(nn.Linear):
    def forward(self, x, *, factor):
        y = super().forward(x)
        return {"plain": y, "more": (factor * y, None)}


@pytest.mark.triton
def test_keywords_and_several_results_on_a_pretend_card():
    with pretend_card("H100"):
        model, x = TwoResults(2, 2).cuda(), torch.ones(2, device="cuda")
        results = vit.accelerate(model)(x, factor=2)
        assert results["more"][1] is None and torch.equal(results["more"][0], 2 * results["plain"])


@pytest.mark.gpu
@torch.no_grad()
def test_a_later_replay_leaves_earlier_results_as_they_were():
    model = TwoResults(8, 8).cuda()
    fast = vit.accelerate(model)
    inputs = torch.randn(5, 8, device="cuda")
    assert_close([fast(x, factor=2) for x in inputs], [model(x, factor=2) for x in inputs])
