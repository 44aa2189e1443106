"""The quicker routes give what PyTorch's own layers give."""

from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import scramble, small_vit
from tests.pretend import pretend_card
from vit.model.mlp import MLP
from vit.speed import linear
from vit.speed.layers import PatchProduct
from vit.speed.linear import linear_gelu
from vit_kernels.accuracy import errors


@pytest.fixture
def onednn(monkeypatch):
    """Takes that route on any processor, and lists the operations that a call ran."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(linear, "PREFERS_ONEDNN", True)

    def operations(call):
        with torch.autograd.profiler.profile() as profile:
            call()
        return {event.name for event in profile.function_events}

    return operations


@pytest.mark.parametrize("bias", [True, False])
def test_onednns_product_and_its_derivatives(bias, onednn):
    layer, x = nn.Linear(256, 384, bias), torch.randn(70, 2, 512).transpose(0, 1)[..., ::2].requires_grad_()
    fast = vit.accelerate(layer)
    assert "mkldnn::_linear_pointwise" in onednn(lambda: fast(x))
    results = []
    for module in (fast, layer):
        out = module(x)
        first = torch.autograd.grad(out.square().mean(), [x, *layer.parameters()], create_graph=True)
        results.append([out, *first, *torch.autograd.grad(first[0].square().sum(), layer.weight)])
    assert_close(*results)
    assert "mkldnn::_linear_pointwise" not in onednn(lambda: layer(x))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@torch.no_grad()
def test_gelu_rides_on_the_product_unless_someone_is_watching(approximate, onednn):
    mlp = MLP(vit.ViTConfig(dim=256, heads=4))
    mlp.act = nn.GELU(approximate)
    fast, x, seen = vit.accelerate(mlp), 3 * torch.randn(2, 70, 256), []
    assert_close(fast(x), mlp(x))
    assert "aten::gelu" not in onednn(lambda: fast(x))

    hook = mlp.fc1.register_forward_hook(lambda _, __, out: seen.append(out))
    fast(x)
    hook.remove()
    assert_close(seen, [mlp.fc1(x)])

    mlp.fc1 = nn.Sequential(mlp.fc1, nn.Tanh())
    assert_close(fast(x), mlp(x))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_a_wide_model_under_autocast_and_vmap(onednn):
    model, images = vit.ViT(vit.ViTConfig(dim=256, depth=2, heads=4)).eval(), torch.randn(2, 3, 112, 112)
    fast = vit.accelerate(model)
    with torch.no_grad():
        assert_close(fast(images), model(images))
        assert_close(torch.vmap(fast)(images[None])[0], model(images))
        with torch.autocast("cpu", torch.bfloat16):
            assert fast(images).dtype == torch.bfloat16


@pytest.mark.parametrize("width", [12, 13])
def test_patches_as_one_product(width):
    layer, images = PatchProduct(3, 8, 4, stride=4), torch.randn(2, 3, 8, width)
    assert_close(layer(images), F.conv2d(images, layer.weight, layer.bias, stride=4))


def plain_linear_gelu(x, weight, bias):
    return F.gelu(F.linear(x, weight, bias))


@pytest.mark.gpu
@pytest.mark.parametrize("scale", [0.01, 0.3, 1, 10])
def test_gelu_inside_cublas_keeps_the_error_rule_in_bf16(scale):
    inputs = [scale * torch.randn(50, 64), torch.randn(96, 64) / 8, scale * torch.randn(96)]
    inputs = [x.to("cuda", torch.bfloat16) for x in inputs]

    def fused(x, weight, bias):
        out = linear._cublas(x.detach(), weight.detach(), bias.detach())
        # The rule also takes gradients, which this route has none of.
        return out + 0 * plain_linear_gelu(x, weight, bias)

    assert errors(fused, plain_linear_gelu, inputs, inputs[0].new_ones(50, 96))[0].ok


@torch.no_grad()
@pytest.mark.parametrize("dtype, fused", [(torch.bfloat16, True), (torch.float16, False)])
def test_a_gpu_applies_gelu_inside_the_product_under_bf16_autocast(dtype, fused, monkeypatch):
    """That is how the commands predict."""
    cublas = Mock(wraps=linear._cublas)
    monkeypatch.setattr(linear, "_cublas", cublas)
    with pretend_card("H100"), torch.autocast("cuda", dtype):
        layer, x = nn.Linear(16, 8).cuda(), torch.randn(2, 5, 16).cuda()
        torch.testing.assert_close(linear_gelu(layer, nn.GELU(), x), F.gelu(layer(x)), rtol=0.02, atol=0.005)
    assert cublas.called == fused


@torch.no_grad()
def test_the_cublas_call_stays_one_operator_under_torch_compile(device, monkeypatch):
    monkeypatch.setattr(linear, "_suits_cublas", lambda layer, x: linear._is_ordinary(layer))
    layer, x, graphs = nn.Linear(16, 8).to(device), torch.randn(2, 5, 16, device=device), []
    torch.compiler.reset()
    compiled = torch.compile(
        linear_gelu, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert torch.equal(compiled(layer, nn.GELU(), x), linear._cublas(x, layer.weight, layer.bias))
    assert "vit.linear_gelu" in graphs[0].print_readable(print_output=False)


@pytest.mark.parametrize("at_once", [1, 1000, 10**6])
def test_an_mlp_that_works_in_pieces_gives_the_same_answer(at_once, monkeypatch):
    monkeypatch.setattr("vit.speed.layers.HIDDEN_AT_ONCE", at_once)
    model = scramble(small_vit())
    images = torch.randn(3, 3, 16, 16)
    with torch.no_grad():
        assert_close(vit.accelerate(model)(images), model(images))
