"""The depthwise kernels, under the same error rule as attention."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.helpers import DTYPES
from vit_kernels import UnsupportedError, depthwise_gelu
from vit_kernels.accuracy import errors, output_and_gradients

pytestmark = pytest.mark.triton


def inputs(batch, prefix, grid, channels, device, dtype=torch.float32, scale=1.0):
    x = scale * torch.randn(batch, prefix + grid[0] * grid[1], channels)
    return [
        t.to(device, dtype) for t in (x, torch.randn(channels, 1, 3, 3) / 3, scale * torch.randn(channels))
    ]


def assert_accurate(tensors, grid, grad_out=None, **options):
    kernel, reference = (
        partial(depthwise_gelu, grid=grid, backend=b, **options) for b in ("triton", "reference")
    )
    report = errors(
        kernel, reference, tensors, torch.randn_like(tensors[0]) if grad_out is None else grad_out
    )
    assert all(error.ok for error in report), report


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("scale", [0.01, 1, 50])
@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_every_dtype_and_scale(dtype, scale, approximate, device):
    assert_accurate(inputs(2, 1, (7, 7), 64, device, dtype, scale), (7, 7), approximate=approximate)


@given(
    st.integers(1, 4), st.integers(0, 3), st.tuples(st.integers(1, 6), st.integers(1, 6)), st.integers(1, 80),
    st.sampled_from(DTYPES),
)  # fmt: skip
def test_any_shape(device, batch, prefix, grid, channels, dtype):
    torch.manual_seed(0)
    assert_accurate(inputs(batch, prefix, grid, channels, device, dtype), grid)


def test_a_program_that_jumps_through_many_images(device, monkeypatch):
    monkeypatch.setattr("vit_kernels.fused.depthwise_autograd.ENOUGH_PROGRAMS", 1)
    assert_accurate(inputs(37, 1, (2, 3), 8, device), (2, 3))


def test_prefix_tokens_get_gelu_alone_and_the_border_is_zero(backend, device):
    x, weight = torch.ones(1, 2 + 2 * 3, 1, device=device), torch.ones(1, 1, 3, 3, device=device)
    out = depthwise_gelu(x, weight, torch.zeros(1, device=device), (2, 3), backend=backend)
    assert_close(out.flatten().cpu(), F.gelu(torch.tensor([1.0, 1, 4, 6, 4, 4, 6, 4])))


def test_no_patches_no_images_and_strides(device):
    assert_accurate(inputs(2, 1, (0, 0), 8, device), (0, 0))
    assert_accurate(inputs(0, 1, (2, 2), 8, device), (2, 2))
    x, weight, bias = inputs(2, 1, (3, 2), 16, device)
    ones = torch.ones((), device=device).expand(2, 7, 8)
    assert_accurate([x[..., ::2], weight[::2].mT, bias[::2]], (3, 2), grad_out=ones)


def test_the_backward_pass_repeats_exactly(device):
    tensors = inputs(5, 1, (4, 4), 32, device, torch.bfloat16)
    run = partial(
        output_and_gradients, partial(depthwise_gelu, grid=(4, 4), backend="triton"), tensors, tensors[0]
    )
    assert_close(run(), run(), rtol=0, atol=0)


def test_autocast_no_grad_and_torch_compile(device):
    tensors, kernel = inputs(2, 1, (3, 3), 8, device), partial(depthwise_gelu, grid=(3, 3), backend="triton")
    expected = output_and_gradients(kernel, tensors, tensors[0])
    compiled = torch.compile(kernel, fullgraph=True, backend="aot_eager")
    assert_close(output_and_gradients(compiled, tensors, tensors[0]), expected)
    with torch.no_grad():
        assert_close(kernel(*tensors), expected[0])
    with torch.autocast(device.type, torch.bfloat16):
        out, *gradients = output_and_gradients(kernel, tensors, tensors[0].bfloat16())
    assert out.dtype == torch.bfloat16 and {gradient.dtype for gradient in gradients} == {torch.float32}


def test_what_it_cannot_do_is_named(device):
    x, weight, bias = inputs(1, 0, (2, 2), 4, device)
    with pytest.raises(ValueError, match="do not fill a grid of 3×2"):
        depthwise_gelu(x, weight, bias, (3, 2))
    with pytest.raises(ValueError, match=r"weight \(channels, 1, 3, 3\)"):
        depthwise_gelu(x, weight[:2], bias, (2, 2))
    with pytest.raises(ValueError, match="one dtype"):
        depthwise_gelu(x.half(), weight, bias, (2, 2))
    with pytest.raises(UnsupportedError, match="float64"):
        depthwise_gelu(x.double(), weight.double(), bias.double(), (2, 2), backend="triton")
    out = depthwise_gelu(x.requires_grad_(), weight, bias, (2, 2), backend="triton")
    with pytest.raises(UnsupportedError, match="second derivative"):
        torch.autograd.grad(out.sum(), x, create_graph=True)
