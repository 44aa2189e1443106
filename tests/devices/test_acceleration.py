import pytest
import torch
from torch import nn

import vit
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


def test_the_ninth_shape_is_compiled_too(monkeypatch):
    class Double(nn.Linear):
        def forward(self, x):
            return 2 * x

    def keep_graph(graph, inputs):
        graphs.append(graph)
        return graph

    graphs, compile, limit = [], torch.compile, torch._dynamo.config.recompile_limit
    monkeypatch.setattr("vit.speed.acceleration.triton_targets", lambda device: True)
    monkeypatch.setattr(
        torch, "compile", lambda model, mode, dynamic: compile(model, backend=keep_graph, dynamic=dynamic)
    )
    fast = vit.accelerate(Double(1, 1))
    assert [fast(torch.ones(size)).sum() for size in range(1, 11)] == list(range(2, 22, 2))
    assert len(graphs) == 10 and torch._dynamo.config.recompile_limit == limit
