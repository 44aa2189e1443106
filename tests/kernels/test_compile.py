"""What would be launched, compiled for real cards without one."""

import re
from itertools import product

import pytest
import torch

pytest.importorskip("triton")
from benchmarks.offline import pretending, resources
from vit_kernels.fused import tuning

# The most shared memory that one block may use, from the CUDA programming guide.
SHARED_BYTES = {80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448, 120: 101_376}


@pytest.fixture
def card(request):
    with pretending(getattr(request, "param", 90)) as card:
        yield card


def learned_bias(tokens):
    return torch.zeros(tokens, tokens, requires_grad=True)


def assert_fit(card, kernels):
    assert kernels
    for kernel in kernels:
        assert kernel.metadata.shared <= SHARED_BYTES[card.arch], kernel.name


@pytest.mark.parametrize("card", SHARED_BYTES, indirect=True)
@pytest.mark.parametrize("tokens", [50, 65, 197])
def test_the_usual_shapes_use_tensor_cores_and_wide_loads(card, tokens):
    kernels = card.train_step(tokens, 64, torch.bfloat16)
    assert_fit(card, kernels)
    for kernel in kernels:
        assert re.search(r"mma\.sync|wgmma", kernel.asm["ptx"])
        assert "ld.global.b16" not in kernel.asm["ptx"] and "atom." not in kernel.asm["ptx"]


@pytest.mark.parametrize("card", SHARED_BYTES, indirect=True)
def test_the_depthwise_kernels_spill_nothing_and_compile_once_for_all_grids(card):
    for grid, batch in [((7, 7), 2), ((1, 1), 1), ((16, 4), 16)]:
        kernels = card.depthwise_step(grid, 3072, torch.bfloat16, batch)
    assert_fit(card, kernels)
    assert len({kernel.hash for kernel in card.compiled}) == 2
    for kernel in kernels:
        assert resources(kernel)["spilled_bytes"] == 0
        assert "ld.global.b16" not in kernel.asm["ptx"] and "atom." not in kernel.asm["ptx"]


def largest_one_tile(dim, dtype, masked):
    return max(n for n in (16, 32, 64, 128) if tuning.one_tile(n, n, dim, dtype.itemsize, masked))


# An fp32 bias with a gradient needs the most memory, and 255 tokens the widest last tile.
# sm_86 has the tightest limit, so the quick tests use it.
EVERY_PLAN = [
    pytest.param(arch, dtype, dim, marks=[] if (arch, dim) == (86, 64) else pytest.mark.slow)
    for arch, dtype, dim in product(SHARED_BYTES, [torch.bfloat16, torch.float32], [64, 128, 256])
]


@pytest.mark.parametrize("card, dtype, dim", EVERY_PLAN, indirect=["card"], ids=str)
def test_the_hungriest_launches_fit(card, dtype, dim):
    for tokens in (largest_one_tile(dim, dtype, masked=True), 255):
        assert_fit(card, card.train_step(tokens, dim, dtype, learned_bias(tokens)))


@pytest.mark.parametrize("card", [86], indirect=True)
def test_boolean_masks_and_tf32(card):
    assert_fit(card, card.train_step(50, 48, torch.float16, torch.ones(50, dtype=torch.bool)))
    assert "tf32" not in card.train_step(16, 16, torch.float32)[0].asm["ptx"]
    torch.set_float32_matmul_precision("high")
    kernels = card.train_step(64, 64, torch.float32, learned_bias(64))
    assert_fit(card, kernels)
    assert "tf32" in kernels[0].asm["ptx"]


def test_all_lengths_and_batches_share_a_few_compilations(card):
    for tokens in range(1, 600, 7):
        card.train_step(tokens, 64, torch.bfloat16, batch=1 + tokens % 3)
    # 4 one-tile sizes for 2 kernels; 3 + 4 last tiles for the two forward plans, 4 for dQ, 3 for dK and dV.
    assert len({kernel.hash for kernel in card.compiled}) == 4 * 2 + 3 + 4 + 4 + 3
