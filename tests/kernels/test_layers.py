"""The quicker routes give what PyTorch's own layers give."""

from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import vit
from tests.pretend import pretend_card
from vit_kernels import layers
from vit_kernels.accuracy import errors
from vit_kernels.layers import Linear, PatchConv, linear_gelu


@pytest.fixture
def onednn(monkeypatch):
    """Takes that route on any processor, and lists the operations that a call ran."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    monkeypatch.setattr(layers, "PREFERS_ONEDNN", True)

    def operations(call):
        with torch.autograd.profiler.profile() as profile:
            call()
        return {event.name for event in profile.function_events}

    return operations


@pytest.mark.parametrize("bias", [True, False])
def test_onednns_product_and_its_derivatives(bias, onednn):
    layer, x = Linear(256, 384, bias), torch.randn(70, 2, 512).transpose(0, 1)[..., ::2].requires_grad_()
    assert "mkldnn::_linear_pointwise" in onednn(lambda: layer(x))
    results = []
    for layer.backend in ("auto", "reference"):
        out = layer(x)
        first = torch.autograd.grad(out.square().mean(), [x, *layer.parameters()], create_graph=True)
        results.append([out, *first, *torch.autograd.grad(first[0].square().sum(), layer.weight)])
    assert_close(*results)
    assert "mkldnn::_linear_pointwise" not in onednn(lambda: layer(x))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@torch.no_grad()
def test_gelu_rides_on_the_product_unless_someone_is_watching(approximate, onednn):
    layer, gelu, x, seen = Linear(256, 384), nn.GELU(approximate), 3 * torch.randn(2, 70, 256), []
    before = F.linear(x, layer.weight, layer.bias)
    assert_close(linear_gelu(layer, gelu, x), gelu(before))
    assert "aten::gelu" not in onednn(lambda: linear_gelu(layer, gelu, x))
    assert_close(linear_gelu(nn.Sequential(layer, nn.Tanh()), gelu, x), gelu(before.tanh()))
    layer.register_forward_hook(lambda _, __, out: seen.append(out))
    assert_close(linear_gelu(layer, gelu, x), gelu(before))
    assert_close(seen, [before])


def test_a_wide_model_under_autocast_vmap_and_compilation(onednn):
    model, images = vit.ViT(vit.ViTConfig(dim=256, depth=2, heads=4)).eval(), torch.randn(2, 3, 112, 112)
    with torch.no_grad():
        quick = model(images)
        assert_close(torch.vmap(model)(images[None])[0], quick)
        assert_close(torch.compile(model, fullgraph=True, backend="eager")(images), quick)
        with torch.autocast("cpu", torch.bfloat16):
            assert model(images).dtype == torch.bfloat16
    vit.set_backend(model, "reference")
    assert_close(quick, model(images))


def test_patches_as_one_product():
    layer, images = PatchConv(3, 8, 4, stride=4), torch.randn(2, 3, 8, 12)
    assert_close(layer(images), F.conv2d(images, layer.weight, layer.bias, stride=4))


def plain_linear_gelu(x, weight, bias):
    return F.gelu(F.linear(x, weight, bias))


@pytest.mark.parametrize("scale", [0.01, 0.3, 1, 10])
def test_the_tanh_form_keeps_the_error_rule_in_bf16(scale, device):
    """On a GPU this is cuBLAS itself. A CPU does the same sums in fp32 and rounds once."""
    inputs = [
        (scale * x).to(device, torch.bfloat16)
        for x in (torch.randn(50, 64), torch.randn(96, 64) / 8 / scale, torch.randn(96))
    ]

    def fused(x, weight, bias):
        if x.is_cuda:
            out = layers._cublas(x.detach(), weight.detach(), bias.detach())
        else:
            out = (
                F.gelu(F.linear(x.float(), weight.float(), bias.float()), approximate="tanh")
                .detach()
                .to(x.dtype)
            )
        return out + 0 * plain_linear_gelu(
            x, weight, bias
        )  # The rule also takes gradients, which it has none of.

    assert errors(fused, plain_linear_gelu, inputs, inputs[0].new_ones(50, 96))[0].ok


@torch.no_grad()
@pytest.mark.parametrize("dtype, fused", [(torch.bfloat16, True), (torch.float16, False)])
def test_a_gpu_applies_gelu_inside_the_product_under_bf16_autocast(dtype, fused, monkeypatch):
    """That is how the commands predict."""
    cublas = Mock(wraps=layers._cublas)
    monkeypatch.setattr(layers, "_cublas", cublas)
    with pretend_card("H100"), torch.autocast("cuda", dtype):
        layer, x = Linear(16, 8).cuda(), torch.randn(2, 5, 16).cuda()
        torch.testing.assert_close(linear_gelu(layer, nn.GELU(), x), F.gelu(layer(x)), rtol=0.02, atol=0.005)
    assert cublas.called == fused


@torch.no_grad()
def test_the_cublas_call_stays_one_operator_under_torch_compile(device, monkeypatch):
    monkeypatch.setattr(layers, "_suits_cublas", lambda layer, x: layers._is_ordinary(layer))
    layer, x, graphs = Linear(16, 8).to(device), torch.randn(2, 5, 16, device=device), []
    torch.compiler.reset()
    compiled = torch.compile(
        linear_gelu, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert torch.equal(compiled(layer, nn.GELU(), x), layers._cublas(x, layer.weight, layer.bias))
    assert "vit_kernels.linear_gelu" in graphs[0].print_readable(print_output=False)
