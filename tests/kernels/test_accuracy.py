"""The kernel against float64, by the rule in vit_kernels/accuracy.py: outputs and every gradient."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import DTYPES, assert_accurate, attention_errors
from vit_kernels import attention
from vit_kernels import scaled_dot_product_attention as sdpa
from vit_kernels.fused.padding import padded

pytestmark = pytest.mark.triton

ONE_TILE, ONLINE = 50, 133
both_kernels = pytest.mark.parametrize("tokens", [ONE_TILE, ONLINE])
slow_if_interpreted = [] if torch.cuda.is_available() else [pytest.mark.slow]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("magnitude", [0.1, 6])
@pytest.mark.parametrize("tokens", [1, 17, 50, 65, 197])
def test_packed_attention(tokens, magnitude, dtype, device):
    assert_accurate((torch.randn(1, tokens, 3, 1, 64, device=device) * magnitude).to(dtype))


@pytest.mark.parametrize("tokens", [16, 64, 128, 192])
def test_lengths_that_fill_their_tiles(tokens, device):
    assert_accurate(torch.randn(2, tokens, 3, 2, 16, dtype=torch.bfloat16, device=device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dim", [1, 8, 24, 40, 48, 80, 96, 128, 160, 200, 256])
def test_head_dims(dim, dtype, device):
    for tokens in (9, 70):
        assert_accurate(torch.randn(1, tokens, 3, 1, dim, dtype=dtype, device=device))


@pytest.mark.parametrize("tokens", [1, 17, 50, 65, 197])
def test_padding_keys_take_no_weight(tokens, device):
    zeros = torch.zeros(1, 1, tokens, 16, device=device)
    v = torch.ones_like(zeros, requires_grad=True)
    out = sdpa(zeros, zeros, v, backend="triton")
    out.sum().backward()
    torch.testing.assert_close(out, torch.ones_like(out))
    torch.testing.assert_close(v.grad, torch.ones_like(v))


@both_kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("offset", [-(2**12), -16, 16, 2**12])
def test_any_score_magnitude(offset, dtype, tokens, device):
    """All scores are near offset·|offset|/4, up to four million either way. Padding keys score 0."""
    q, k, v = torch.randint(-2, 3, (3, 1, 1, tokens, 16), device=device).to(dtype)
    q[..., 0], k[..., 0] = offset, abs(offset)
    assert_accurate(q, k, v)


def test_fp32_keeps_all_its_digits(device):
    zeros = torch.zeros(1, 1, 64, 16, device=device)
    assert (sdpa(zeros, zeros, zeros + 1 + 2**-12, backend="triton") == 1 + 2**-12).all()


@both_kernels
@pytest.mark.parametrize("scale", [0.3, 2, 0.0, -0.3])
def test_scale(scale, tokens, device):
    assert_accurate(torch.randn(1, tokens, 3, 1, 8, dtype=torch.float16, device=device), scale=scale)


@pytest.mark.parametrize("tokens", [ONE_TILE, pytest.param(ONLINE, marks=slow_if_interpreted)])
@pytest.mark.parametrize("shape", ["bhqk", "b1qk", "1hqk", "b11k", "bhq1", "1h1k", "hqk", "qk", "k", ""])
def test_broadcast_masks_and_biases(shape, tokens, device):
    sizes = {"b": 2, "h": 2, "q": tokens - 3, "k": tokens, "1": 1}
    q, k, v = (torch.randn(2, 2, sizes[axis], 8, dtype=torch.float16, device=device) for axis in "qkk")
    bias = torch.randn([sizes[axis] for axis in shape], dtype=torch.float16, device=device)
    assert_accurate(q, k, v, bias)
    if shape in ("bhqk", "b11k", "bhq1", ""):
        assert_accurate(q, k, v, attn_mask=bias > -0.5)


def test_bias_shared_by_more_images_than_there_are_programs(device, monkeypatch):
    monkeypatch.setattr("vit_kernels.fused.launch.ENOUGH_PROGRAMS", 20)
    qkv = torch.randn(5, ONLINE, 3, 1, 8, dtype=torch.float16, device=device)
    assert_accurate(qkv, torch.randn(ONLINE, ONLINE, device=device))


@both_kernels
@pytest.mark.parametrize("bias_dtype", [torch.float32, torch.float64], ids=str)
def test_bias_in_another_dtype(bias_dtype, tokens, device):
    qkv = torch.randn(1, tokens, 3, 1, 8, dtype=torch.bfloat16, device=device)
    assert_accurate(qkv, torch.randn(tokens, tokens, dtype=bias_dtype, device=device))


@both_kernels
@pytest.mark.parametrize("as_bias", [False, True])
def test_masked_rows_and_tiles(as_bias, tokens, backend, device):
    qkv = torch.randn(1, tokens, 3, 1, 16, device=device, requires_grad=True)
    mask = torch.ones(tokens, tokens, dtype=torch.bool, device=device)
    mask[0] = False  # sees nothing
    mask[1, :-1] = False  # sees nothing until the last tile
    mask[2, 1:] = False  # sees nothing after the first
    mask = mask.log() if as_bias else mask

    out = attention(qkv, mask, backend=backend)
    out.square().sum().backward()
    assert (out[0, 0] == 0).all()
    torch.testing.assert_close(out[0, 1:3], qkv[0, [-1, 0], 2, 0])
    assert qkv.grad.isfinite().all()
    assert_accurate(qkv, attn_mask=mask)


@both_kernels
def test_a_row_masked_with_the_most_negative_float_is_uniform_as_in_pytorch(tokens, device):
    bias = torch.zeros(tokens, tokens, device=device)
    bias[0] = bias[1, 5:] = torch.finfo(torch.float32).min
    assert_accurate(torch.randn(1, tokens, 3, 1, 16, device=device), bias)


@both_kernels
def test_nan_is_not_hidden(tokens, device):
    qkv = torch.randn(1, tokens, 3, 1, 16, device=device)
    qkv[0, 3, 0, 0, 0] = torch.nan  # one query
    assert attention(qkv, backend="triton").isnan().any(dim=-1).nonzero().tolist() == [[0, 3]]


@pytest.mark.parametrize("batch, queries, keys", [(0, 5, 5), (1, 0, 5), (1, 5, 0), (1, 0, 140), (1, 140, 0)])
def test_empty_input(batch, queries, keys, device):
    q, k, v = (torch.randn(batch, 2, length, 8, device=device) for length in (queries, keys, keys))
    assert_accurate(q, k, v, torch.randn(queries, keys, device=device))


@st.composite
def laid_out(draw, shape, dtype, device):
    """A tensor of this shape with its axes in any order in memory, with gaps, perhaps expanded."""
    order = draw(st.permutations(range(len(shape))))
    step, start = draw(st.sampled_from([1, 2])), draw(st.sampled_from([0, 1]))
    sizes = [shape[axis] for axis in order]
    memory = torch.randn(*sizes[:-1], start + sizes[-1] * step, device=device).to(dtype)
    tensor = memory[..., start::step].permute([order.index(axis) for axis in range(len(shape))])
    return tensor[:1].expand(shape) if draw(st.booleans()) else tensor


lengths = st.one_of(st.integers(1, 64), st.integers(65, 150))


@pytest.mark.parametrize(
    "masked_by", ["nothing", *(pytest.param(kind, marks=slow_if_interpreted) for kind in ("mask", "bias"))]
)
@settings(max_examples=10)
@given(st.data(), st.integers(1, 2), st.integers(1, 2), lengths, lengths, st.integers(1, 70))
def test_any_shape_and_strides(device, masked_by, data, batch, heads, queries, keys, dim):
    torch.manual_seed(queries * keys)
    dtype = data.draw(st.sampled_from(DTYPES))
    q, k, v, grad_out = (
        data.draw(laid_out((batch, heads, length, dim), dtype, device))
        for length in (queries, keys, keys, queries)
    )
    bias = data.draw(laid_out((heads, queries, keys), dtype, device))
    match masked_by:
        case "nothing":
            assert_accurate(q, k, v, grad_out=grad_out)
        case "mask":
            assert_accurate(q, k, v, grad_out=grad_out, attn_mask=bias > -1)
        case "bias":
            assert_accurate(q, k, v, bias, grad_out=grad_out)


@settings(max_examples=10)
@given(st.data(), lengths, st.integers(1, 3), st.integers(1, 40))
def test_any_packed_strides(device, data, tokens, heads, dim):
    torch.manual_seed(tokens)
    assert_accurate(data.draw(laid_out((2, tokens, 3, heads, dim), torch.float16, device)))


@both_kernels
@pytest.mark.parametrize("offset", [-(2**30), 2**30])
def test_scores_whose_rounding_alone_would_overflow_the_exponential(offset, tokens, device):
    """Scaling the maximum before subtracting it would save an instruction, and fail here."""
    q, k, v = torch.randint(-2, 3, (3, 1, 1, tokens, 16), device=device).bfloat16()
    q[..., 0], k[..., 0] = offset, torch.arange(tokens, device=device) + 1
    assert_accurate(q, k, v)


@both_kernels
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", ["k", "qk", "q1"])
def test_a_large_bias_does_not_overflow_for_the_padding_queries(shape, dtype, tokens, device):
    bias = torch.zeros([1 if axis == "1" else tokens for axis in shape], device=device)
    bias[..., 0] = 100
    assert_accurate(torch.randn(1, tokens, 3, 1, 16, device=device).to(dtype), bias)


@both_kernels
def test_an_expanded_bias_is_not_copied_whole(tokens, device):
    bias = torch.randn(1, 2, tokens, tokens, device=device).expand(3, -1, -1, -1)
    assert padded(bias).shape == (1, 2, tokens, -(-tokens // 16) * 16)
    assert_accurate(torch.randn(3, tokens, 3, 2, 8, dtype=torch.float16, device=device), bias)


@both_kernels
def test_whatever_lies_in_a_masks_padding_is_ignored(tokens, device, monkeypatch):
    new_empty = torch.Tensor.new_empty
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *x, **y: new_empty(*x, **y).fill_(torch.nan))
    qkv = torch.randn(1, tokens, 3, 1, 8, dtype=torch.float16, device=device)
    for shape in [(tokens, tokens), (tokens,)]:
        assert_accurate(qkv, torch.randn(shape, device=device))


@both_kernels
def test_keys_shared_between_heads(tokens, device):
    q, k, v = (torch.randn(1, heads, tokens, 8, dtype=torch.float16, device=device) for heads in (3, 1, 1))
    assert_accurate(q, k, v)


@both_kernels
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("fault", ["no key mask", "no scale"])
def test_the_rule_catches_a_broken_kernel(fault, dtype, tokens, monkeypatch):
    from vit_kernels.fused import one_tile, online_backward, online_forward, tiles
    from vit_kernels.interpreter import _as_python

    def broken(q, k, Mask, rows, columns, keys, scale, OVERHANGS, PRECISION):
        if fault == "no key mask":
            return tiles.score_tile(q, k, Mask, rows, columns, keys, scale, False, PRECISION)
        return tiles.score_tile(q, k, Mask, rows, columns, keys, 1.0, OVERHANGS, PRECISION)

    for module in (one_tile, online_forward, online_backward):
        monkeypatch.setattr(module, "score_tile", broken)
    _as_python.cache_clear()
    try:
        report = attention_errors(torch.randn(1, tokens, 3, 1, 64).to(dtype))
    finally:
        _as_python.cache_clear()
    assert not any(error.ok for error in report)
