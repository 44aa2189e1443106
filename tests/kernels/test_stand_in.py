"""`scaled_dot_product_attention` in the place of PyTorch's."""

import inspect

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.pretend import pretend_card
from vit_kernels import UnsupportedError
from vit_kernels import scaled_dot_product_attention as sdpa


def test_the_signature_is_pytorchs_with_a_backend():
    theirs = [
        (argument.name, argument.kwarg_only, argument.default_value)
        for argument in torch.ops.aten.scaled_dot_product_attention.default._schema.arguments
    ]
    ours = [
        (each.name, each.kind == each.KEYWORD_ONLY, None if each.default is each.empty else each.default)
        for each in inspect.signature(sdpa).parameters.values()
    ]
    assert ours == [*theirs, ("backend", True, "auto")]


@pytest.mark.parametrize("backend", ["auto", "reference", "sdpa"])
@given(
    batches=st.tuples(st.integers(1, 2), st.integers(1, 2)),
    key_heads=st.sampled_from([1, 2, 4]),
    lengths=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    is_causal=st.booleans(),
    scale=st.sampled_from([None, 0.3]),
)
def test_pytorchs_results(backend, batches, key_heads, lengths, is_causal, scale):
    q = torch.randn(batches[0], 4, lengths[0], 8, dtype=torch.float64)
    k, v = torch.randn(2, batches[1], key_heads, lengths[1], 8, dtype=torch.float64)
    arguments, options = (q, k, v, None, 0.0, is_causal), {"scale": scale, "enable_gqa": True}
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = F.scaled_dot_product_attention(*arguments, **options)
    assert_close(sdpa(*arguments, **options, backend=backend), expected)


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_a_causal_call_keeps_its_mask(backend):
    q, k, v = torch.randn(3, 1, 2, 5, 8)
    visible, later = torch.rand(5, 5) > 0.3, torch.ones(5, 5, dtype=torch.bool).triu(1)
    expected = sdpa(q, k, v, visible & ~later, backend="reference")
    for mask in (visible, visible.log()):
        assert_close(sdpa(q, k, v, mask, is_causal=True, backend=backend), expected)


@pytest.mark.triton
def test_what_the_kernel_lacks_goes_to_pytorch_or_is_named():
    with pretend_card("H100") as card:
        q, k = (torch.randn(1, heads, 5, 16, dtype=torch.bfloat16, device="cuda") for heads in (4, 2))
        sdpa(q, q, q, is_causal=True)
        sdpa(q, k, k, enable_gqa=True)
        assert not card.launches
        with pytest.raises(UnsupportedError, match="grouped"):
            sdpa(q, k, k, enable_gqa=True, backend="triton")
        sdpa(q, q, q, enable_gqa=True)  # Groups of one are no groups.
        assert card.launches.total() == 1


def test_nested_tensors_go_to_pytorch():
    images = [torch.randn(tokens, 2, 8) for tokens in (3, 5)]
    x = torch.nested.nested_tensor(images, layout=torch.jagged).transpose(1, 2)
    for found, image in zip(sdpa(x, x, x).unbind(), images):
        assert_close(found, sdpa(*[image.transpose(0, 1)] * 3, backend="reference"))


def timms_model():
    timm = pytest.importorskip("timm")
    return timm.create_model("vit_tiny_patch16_224", img_size=32, embed_dim=48, depth=2)


def transformers_model():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 3}
    return transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes))


@pytest.mark.triton
@pytest.mark.parametrize("build", [timms_model, transformers_model])
def test_under_another_library(build, monkeypatch):
    model, images = build().half(), torch.randn(2, 3, 32, 32).half()

    def logits(images):
        result = model(images)
        return getattr(result, "logits", result)

    expected = logits(images).detach()
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", sdpa)
    assert torch.equal(logits(images), expected)  # On a CPU it calls PyTorch's, and not itself.

    with pretend_card("H100") as card:
        model.cuda()
        found = logits(images.cuda())
        found.sum().backward()
        assert_close(found.cpu(), expected, rtol=0, atol=0.005)
    assert card.launches == {"one_tile.forward": 2, "one_tile.backward": 2}
