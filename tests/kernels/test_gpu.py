"""What the interpreter cannot show. The other kernel tests also run natively when there is a GPU."""

from functools import partial

import pytest
import torch

import vit
from tests.helpers import assert_accurate, small_vit
from vit_kernels import attention
from vit_kernels import scaled_dot_product_attention as sdpa
from vit_kernels.accuracy import output_and_gradients

pytestmark = pytest.mark.gpu
BF16 = {"dtype": torch.bfloat16, "device": "cuda"}


@pytest.mark.parametrize("shape", [(256, 50, 12, 64), (64, 65, 6, 64), (32, 197, 12, 64), (2, 1370, 12, 80)])
def test_full_batches(shape):
    batch, tokens, heads, dim = shape
    assert_accurate(torch.randn(batch, tokens, 3, heads, dim, **BF16))


def test_more_programs_than_a_second_grid_axis_allows():
    assert_accurate(*torch.randn(3, 10923, 6, 4, 16, **BF16))


def test_tf32_only_when_pytorch_allows_it():
    zeros = torch.zeros(1, 1, 64, 16, device="cuda")
    torch.set_float32_matmul_precision("high")
    assert (sdpa(zeros, zeros, zeros + 1 + 2**-12, backend="triton") == 1).all()


@pytest.mark.parametrize("tokens", [50, 197])
def test_cuda_graph(tokens):
    qkv, grad_out = torch.randn(4, tokens, 3, 2, 64, **BF16), torch.randn(4, tokens, 128, **BF16)
    step = partial(output_and_gradients, partial(attention, backend="triton"), [qkv], grad_out)
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    qkv.normal_()
    graph.replay()
    torch.testing.assert_close(captured, step(), rtol=0, atol=0)


def test_memory_is_linear_in_tokens():
    qkv, grad_out = torch.randn(1, 8192, 3, 1, 64, **BF16), torch.randn(1, 8192, 64, **BF16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    output_and_gradients(partial(attention, backend="triton"), [qkv], grad_out)
    assert torch.cuda.max_memory_allocated() - before < 2 * qkv.nbytes  # the scores would be 43 times qkv


def test_auto_is_the_kernel_in_a_compiled_model():
    model, images = small_vit().to(**BF16), torch.randn(2, 3, 16, 16, **BF16)
    graphs = []
    compiled = torch.compile(model, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    assert torch.equal(compiled(images), model(images))
    assert "vit_kernels.attention" in graphs[0].print_readable(print_output=False)
    with torch.no_grad():
        compiled(images)
    assert "vit_kernels.linear_gelu" in graphs[1].print_readable(print_output=False)


def test_inputs_on_a_second_gpu():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    for _ in range(2):  # The second call repeats the first one's launches.
        assert_accurate(torch.randn(2, 50, 3, 2, 64, dtype=torch.bfloat16, device="cuda:1"))


@pytest.mark.parametrize("mlp", ["gelu", "depthwise"])
def test_an_accelerated_model_keeps_its_results_and_trains(mlp):
    model, images = small_vit(mlp=mlp).to(**BF16).eval(), torch.randn(4, 2, 3, 16, 16, **BF16)
    fast = vit.accelerate(model)
    with torch.inference_mode():
        results = [fast(batch) for batch in images]  # all kept, across replays
        torch.testing.assert_close(results, [model(batch) for batch in images], rtol=0, atol=0.05)
    optimizer, losses = torch.optim.SGD(model.train().parameters(), 0.05), []
    for _ in range(5):
        losses.append(fast(images[0]).float().square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < losses[0]
