"""The public calls: which backend runs, what is refused, and how they work with the rest of PyTorch."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

from tests.pretend import pretend_card
from vit_kernels import UnsupportedError, attention, backends
from vit_kernels import scaled_dot_product_attention as sdpa
from vit_kernels.accuracy import output_and_gradients
from vit_kernels.fused.tuning import SDPA_IS_FASTER

needs_triton = pytest.mark.triton


def test_the_reference_is_pytorchs_attention():
    q, k, v = (torch.randn(2, 3, length, 8, dtype=torch.float64) for length in (5, 7, 7))
    for mask in (None, torch.rand(5, 7) > 0.3, torch.randn(3, 1, 7, dtype=torch.float64)):
        expected = F.scaled_dot_product_attention(q, k, v, mask, scale=0.3)
        torch.testing.assert_close(sdpa(q, k, v, mask, scale=0.3, backend="reference"), expected)


def test_packed_attention_lays_the_heads_side_by_side(backend, device):
    qkv = torch.randn(2, 5, 3, 4, 8, device=device)
    heads = [F.scaled_dot_product_attention(*qkv[:, :, :, head].unbind(2)) for head in range(4)]
    torch.testing.assert_close(attention(qkv, backend=backend), torch.cat(heads, dim=-1))


@pytest.mark.parametrize("shape", [(), (7,), (5, 1), (3, 5, 7), (2, 1, 1, 7)])
def test_every_backend_takes_the_same_masks(shape, backend, device):
    q, k, v = (torch.randn(2, 3, length, 8, device=device) for length in (5, 7, 7))
    bias = torch.randn(shape, device=device)
    for mask in (bias, bias > -1):
        torch.testing.assert_close(
            sdpa(q, k, v, mask, backend=backend), sdpa(q, k, v, mask, backend="reference")
        )


@needs_triton
def test_nothing_is_copied_around_the_kernel(device, monkeypatch):
    from vit_kernels.fused import replay

    run_kernel, storages = replay.run_kernel, []

    def spy(kernel, programs, device, *arguments, **constants):
        storages.append([x[0].untyped_storage().data_ptr() for x in arguments if isinstance(x, tuple)])
        run_kernel(kernel, programs, device, *arguments, **constants)

    monkeypatch.setattr(replay, "run_kernel", spy)
    replay.forget()
    qkv, grad_out = torch.randn(2, 50, 3, 2, 16, device=device), torch.randn(2, 50, 32, device=device)
    out, grad = output_and_gradients(partial(attention, backend="triton"), [qkv], grad_out)

    assert out.is_contiguous() and grad.is_contiguous()
    assert storages == [
        [qkv.data_ptr()] * 3 + [out.data_ptr()],
        [qkv.data_ptr()] * 3 + [grad_out.data_ptr()] + [grad.data_ptr()] * 3,
    ]


@needs_triton
def test_what_is_kept_for_the_backward_pass_is_linear_in_tokens(device):
    qkv, saved = torch.randn(1, 200, 3, 1, 8, device=device, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()), lambda x: x):
        attention(qkv, backend="triton")
    assert sum(saved) == 200 * (3 * 8 + 8 + 2)  # QKV, the output and two statistics


def on_the_card(tokens=5, dtype=torch.bfloat16, requires_grad=False):
    return torch.randn(1, tokens, 3, 1, 16, dtype=dtype, device="cuda", requires_grad=requires_grad)


@needs_triton
def test_auto_takes_the_kernel_only_where_it_is_compiled_and_has_tensor_cores(monkeypatch):
    with pretend_card("H100") as card:

        def launches(qkv, **options):
            card.launches.clear()
            attention(qkv, **options)
            return card.launches.total()

        assert launches(on_the_card()) == launches(on_the_card(requires_grad=True)) == 1
        assert launches(on_the_card(dtype=torch.float16)) == 1
        assert launches(on_the_card(), dropout_p=0.1) == 0
        assert launches(on_the_card(dtype=torch.float32)) == 0
        assert launches(on_the_card().cpu()) == 0

        monkeypatch.setitem(SDPA_IS_FASTER, "inference", [range(6, 8)])
        assert [launches(on_the_card(tokens)) for tokens in (5, 6, 7, 8)] == [1, 0, 0, 1]
        assert launches(on_the_card(6, requires_grad=True)) == launches(on_the_card(6), backend="triton") == 1

    with pretend_card("H100", interpret=False) as card:  # as if the user had set TRITON_INTERPRET=1
        attention(on_the_card())
        assert not card.launches


@needs_triton
@pytest.mark.parametrize("kind, cause", [("T4", "Ampere.*sm_75"), ("H100", "C compiler")])
def test_a_gpu_that_triton_cannot_use(kind, cause):
    with pretend_card(kind, has_compiler=kind == "T4") as card:
        attention(on_the_card(dtype=torch.float16))
        with pytest.raises(UnsupportedError, match=cause):
            attention(on_the_card(dtype=torch.float16), backend="triton")
    assert not card.launches


@needs_triton
def test_a_driver_that_fails_to_start_is_an_obstacle(monkeypatch):
    class BrokenDriver:
        @property
        def active(self):
            raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr("triton.runtime.driver", BrokenDriver())
    assert "Failed to find C compiler" in backends._driver_obstacle.__wrapped__()


@needs_triton
@pytest.mark.parametrize(
    "shape, value_dim, dtype, options, cause",
    [
        ((1, 1, 4, 8), 8, torch.float16, {"dropout_p": 0.5}, "dropout"),
        ((1, 1, 4, 8), 8, torch.float64, {}, "float64"),
        ((1, 1, 4, 264), 264, torch.float16, {}, "up to 256"),
        ((1, 1, 4, 8), 16, torch.float16, {}, "as wide as"),
        ((1, 1, 4, 8), 8, torch.float16, {"is_causal": True}, "is_causal"),
        ((1, 4, 8), 8, torch.float16, {}, "3 dimensions"),
    ],
)
def test_unsupported_input_goes_to_pytorch_or_is_named(shape, value_dim, dtype, options, cause, device):
    q, v = (torch.randn(*shape[:-1], dim, dtype=dtype, device=device) for dim in (shape[-1], value_dim))
    with pytest.raises(UnsupportedError, match=cause):
        sdpa(q, q, v, backend="triton", **options)
    torch.manual_seed(1)
    found = sdpa(q, q, v, **options)
    torch.manual_seed(1)
    torch.testing.assert_close(found, F.scaled_dot_product_attention(q, q, v, **options))


X = torch.zeros(1, 2, 5, 8)


@pytest.mark.parametrize(
    "call, cause",
    [
        (partial(attention, X), "qkv must be"),
        (partial(sdpa, X, X[..., :4], X), "query must be"),
        (partial(sdpa, X, X, X[:, :, :4]), "query must be"),
        (partial(sdpa, X, X[:, :, None, :].expand(1, 2, 3, 5, 8), X), "query must be"),
        (partial(sdpa, X.repeat(1, 3, 1, 1), X.repeat(1, 2, 1, 1), X, enable_gqa=True), "multiple"),
        (partial(sdpa, X, X, X.half()), "one dtype"),
        (partial(sdpa, X, X.to("meta"), X), "one device"),
        (partial(sdpa, X.int(), X.int(), X.int()), "floats"),
        (partial(sdpa, X, X, X, torch.zeros(5, 4)), "does not broadcast"),
        (partial(sdpa, X, X, X, torch.ones(5, 5, dtype=torch.int64)), "boolean or floating"),
        (partial(sdpa, X, X, X, torch.zeros(5, 5, device="meta")), "queries' device"),
        (partial(sdpa, X, X, X, dropout_p=2), "between 0 and 1"),
    ],
)
def test_bad_input_is_named_on_every_backend(call, cause, backend):
    with pytest.raises(ValueError, match=cause):
        call(backend=backend)


def test_unknown_backend():
    with pytest.raises(ValueError, match=r"'flash'.*reference"):
        sdpa(X, X, X, backend="flash")


def test_autocast_unifies_dtypes(backend, device):
    q, k, v = torch.randn(3, 1, 2, 20, 16, device=device, requires_grad=True)
    with torch.autocast(device.type, torch.bfloat16):
        out = sdpa(q, k, v.bfloat16(), backend=backend)
    assert out.dtype == torch.bfloat16
    assert torch.equal(out, sdpa(q.bfloat16(), k.bfloat16(), v.bfloat16(), backend=backend))
    assert torch.autograd.grad(out.sum(), q)[0].dtype == torch.float32


@needs_triton
@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.slow
def test_compiles_to_one_graph_with_the_same_results(packed, device):
    function = partial(attention if packed else sdpa, scale=0.3, backend="triton")
    compiler = "inductor" if device.type == "cuda" else "aot_eager"  # inductor needs C++ on a CPU
    compiled = torch.compile(lambda *inputs: function(*inputs), fullgraph=True, backend=compiler)
    for tokens in (20, 70, 75):  # a second length makes the shapes symbolic
        qkv = torch.randn(1, tokens, 3, 2, 8, device=device)
        inputs = (
            [qkv] if packed else [*qkv.permute(2, 0, 3, 1, 4), torch.randn(tokens, tokens, device=device)]
        )
        grad_out = torch.randn_like(function(*inputs))
        found, expected = (output_and_gradients(f, inputs, grad_out) for f in (compiled, function))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


@needs_triton
def test_compiles_when_q_k_and_v_are_one_tensor(device):
    def function(x):
        return sdpa(x, x, x, backend="triton")

    x = torch.randn(1, 2, 5, 8, device=device)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(output_and_gradients(f, [x], x) for f in (compiled, function)))


@needs_triton
def test_the_operators_describe_their_results_correctly(device):
    qkv, bias = torch.randn(5, 1, 3, 2, 8, device=device).transpose(0, 1), torch.randn(5, 5, device=device).mT
    out, stats = torch.ops.vit_kernels.attention([qkv], bias, 0.3)
    for operator, arguments in [
        (torch.ops.vit_kernels.attention, ([qkv], bias, 0.3)),
        (torch.ops.vit_kernels.attention_backward, ([qkv], bias, 0.3, out, stats, out, True)),
    ]:
        report = torch.library.opcheck(operator, arguments, test_utils=["test_faketensor"])
        assert report == {"test_faketensor": "SUCCESS"}


@needs_triton
def test_second_derivatives_and_vmap_point_to_the_reference(device):
    qkv = torch.randn(2, 1, 4, 3, 1, 2, device=device, requires_grad=True)
    with pytest.raises(UnsupportedError, match="reference"):
        torch.autograd.grad(attention(qkv[0], backend="triton").sum(), qkv, create_graph=True)
    with pytest.raises(UnsupportedError, match="reference"):
        torch.vmap(partial(attention, backend="triton"))(qkv)

    reference = partial(attention, backend="reference")
    assert torch.autograd.gradgradcheck(reference, qkv[0].double())
    torch.testing.assert_close(torch.vmap(attention)(qkv), torch.stack([reference(x) for x in qkv]))


@needs_triton
@pytest.mark.filterwarnings("ignore")  # PyTorch has deprecated its tracer
def test_what_would_silently_miss_the_kernel_is_refused(device):
    """Without a backward pass the kernel goes round autograd, where forward mode and the tracer listen."""
    qkv, kernel = torch.randn(1, 4, 3, 1, 8, device=device), partial(attention, backend="triton")
    with forward_ad.dual_level(), pytest.raises(UnsupportedError, match="forward-mode"):
        kernel(forward_ad.make_dual(qkv, qkv))
    with pytest.raises(UnsupportedError, match="trace"):
        torch.jit._get_trace_graph(lambda x: kernel(x), qkv)  # as torch.onnx.export(dynamo=False) does


def test_sdpa_gets_minus_infinity_for_false(monkeypatch):
    """cuDNN's backend would make it -65504, and a query that may see nothing would see everything."""
    masks = []
    monkeypatch.setattr(
        "vit_kernels.sdpa.pytorch_attention", lambda q, k, v, mask, *_, **__: masks.append(mask) or q
    )
    x = torch.zeros(1, 1, 2, 8, dtype=torch.float16)
    sdpa(x, x, x, torch.tensor([True, False]), backend="sdpa")
    assert masks[0].dtype == torch.float16 and masks[0].flatten().tolist() == [0, -torch.inf]


def test_a_second_derivative_through_sdpa_is_an_error_and_not_a_wrong_value():
    qkv = torch.randn(1, 4, 3, 1, 8, requires_grad=True)
    (gradient,) = torch.autograd.grad(attention(qkv).square().sum(), qkv, create_graph=True)
    with pytest.raises(RuntimeError, match="not implemented"):
        gradient.square().sum().backward()


@needs_triton
@pytest.mark.parametrize("tokens", [50, 133])
def test_backward_is_deterministic(tokens, device):
    batch, runs = (64, 20) if device.type == "cuda" else (2, 2)
    qkv = torch.randn(batch, tokens, 3, 2, 64, dtype=torch.bfloat16, device=device)
    inputs, grad_out = (
        [qkv, torch.randn(tokens, tokens, device=device)],
        torch.randn_like(qkv[:, :, 0].flatten(2)),
    )
    first, *others = (
        output_and_gradients(partial(attention, backend="triton"), inputs, grad_out) for _ in range(runs)
    )
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


@needs_triton
def test_offsets_beyond_32_bits(device, tmp_path):
    size = 2**31 + 1024
    if device.type == "cuda":
        if torch.cuda.mem_get_info()[0] < 3 * size:
            pytest.skip("needs 6 GB of free GPU memory")
        memory = torch.empty(size, dtype=torch.float16, device=device)
    else:  # a sparse file: only the pages that are touched exist
        memory = torch.from_file(str(tmp_path / "sparse"), shared=True, size=size, dtype=torch.float16)
    for shape, strides in [((3, 1, 4, 16), (2**30, 0, 16, 1)), ((1, 1, 3, 16), (0, 0, 2**30, 1))]:
        x = memory.as_strided(shape, strides).normal_()
        assert torch.equal(sdpa(x, x, x, backend="triton"), sdpa(*[x.contiguous()] * 3, backend="triton"))


@pytest.mark.slow
def test_everything_else_works_without_triton(run_python, model_folder):
    output = run_python(
        f"""
import torch, vit, vit_kernels
from vit.cli.showcase import compare_backends
from vit.data.images import sample_photo
model = vit.load({str(model_folder)!r})
model(torch.randn(2, 3, 16, 16)).sum().backward()
print(next(vit.predict(model, sample_photo())).predictions[0].label in model.labels)
print(compare_backends(torch.randn(1, 5, 3, 1, 8))["notes"])
try:
    vit_kernels.attention(torch.randn(1, 5, 3, 1, 8), backend="triton")
except vit_kernels.UnsupportedError as error:
    print(error)
""",
        without=["triton", "timm", "transformers"],
    )
    assert output.startswith("True") and output.count("Triton is not installed") == 2
