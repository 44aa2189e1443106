"""What would be launched, compiled for real cards without one."""

from itertools import product

import pytest
import torch

pytest.importorskip("triton")
from benchmarks.offline import pretending
from vit_kernels import attention
from vit_kernels.fused import launch, replay, tuning
from vit_kernels.fused.tuning import Plan, Tiles
from vit_kernels.machine_code import MachineCode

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


def cards(*architectures):
    """The quick tests compile for an H100 alone."""
    every = [pytest.param(arch, marks=[] if arch == 90 else pytest.mark.slow) for arch in architectures]
    return pytest.mark.parametrize("card", every, indirect=True)


def assert_clean(card, kernels, most_spilled=0):
    """Nothing spills, ptxas reports no loss, and an H100 does not wait after each product."""
    assert_fit(card, kernels)
    for code in map(MachineCode, kernels):
        name = code.kernel.name
        assert code.spilled_bytes <= most_spilled, name
        assert code.warnings() == [], name
        assert code.count("ATOM", "RED.") == 0, name
        assert code.products > 0 and code.waits < code.products, name


def narrow_loads(code):
    """Loads of less than 128 bits."""
    return code.load_bits.total() - code.load_bits[128]


@cards(*SHARED_BYTES)
@pytest.mark.slow
def test_a_vits_lengths_compile_well(card):
    """A ViT has 50 or 64k + 1 tokens, and up to four more with distillation or register tokens."""
    for patches, extra in product([49, 64, 128, 192, 256, 576, 1024], range(1, 6)):
        card.train_step(patches + extra, 64, torch.bfloat16)
    kernels = {kernel.hash: kernel for kernel in card.compiled}.values()
    assert_clean(card, kernels)
    for code in map(MachineCode, kernels):
        assert code.waits <= code.products / 2
        assert min(code.load_bits) >= 32
        # Only the few numbers for each query come in narrower loads, and a loop gets them in one.
        loads = [each.name for each in code.loop if each.name.startswith(("LDG.", "LDGSTS"))]
        assert sum(".128" not in name for name in loads) <= (code.kernel.name == "key_value_gradient")
        assert code.loop or narrow_loads(code) == 0


# Kernel: the instructions in its loop, and the programs that share an SM. The prototype that was timed
# on an H100 had 198, 231 and 199 instructions, and as many programs. It subtracted a scaled maximum,
# which saves one instruction for each score and loses huge ones. Triton 3.9 adds four to eight memory fences.
H100_BUDGETS = {
    50: {"forward": (0, 6), "backward": (0, 4)},
    197: {"forward": (217, 5), "query_gradient": (277, 3), "key_value_gradient": (220, 3)},
}


@pytest.mark.parametrize("tokens", H100_BUDGETS)
@pytest.mark.slow
def test_the_h100s_loops_stay_short_and_its_sms_full(card, tokens, monkeypatch):
    """At the prototype's tiles, whichever the table has."""
    narrow, square = Tiles(64, 32, 4, 3), Tiles(64, 64, 4, 3)
    monkeypatch.setattr(tuning, "online", lambda *_: Plan(narrow, square, Tiles(32, 64, 4, 3, 168), square))
    monkeypatch.setitem(tuning.ONE_TILE_WARPS, 64, 4)
    for code in map(MachineCode, card.train_step(tokens, 64, torch.bfloat16)):
        instructions, programs = H100_BUDGETS[tokens][code.kernel.name]
        assert len(code.loop) <= instructions and code.blocks_per_sm >= programs, code.kernel.name


def test_these_tests_notice_products_that_are_waited_for_one_by_one(card, monkeypatch):
    loop = launch._loop
    monkeypatch.setattr(launch, "_loop", lambda *sizes: loop(*sizes) | {"HAS_FULL_TILE": False})
    attention(torch.zeros(1, 197, 3, 2, 64, dtype=torch.bfloat16), backend="triton")
    code = MachineCode(card.compiled[0])
    assert code.waits == code.products and "serialized" in code.warnings()[0]


@pytest.mark.slow
@pytest.mark.parametrize("card", [89, 90], indirect=True)
@pytest.mark.parametrize("tokens", [50, 197])
@pytest.mark.parametrize("dim, padded", [(48, 64), (80, 128)])
def test_a_head_pays_only_for_its_own_width(card, tokens, dim, padded, monkeypatch):
    own = card.train_step(tokens, dim, torch.bfloat16)
    assert_clean(card, own, most_spilled=32 if (dim, tokens) == (80, 197) and card.arch != 90 else 0)
    monkeypatch.setattr(tuning, "strips", lambda dim: (padded, 0))
    replay.forget()
    attention(torch.zeros(2, tokens, 3, 2, dim, dtype=torch.bfloat16), backend="triton")
    assert MachineCode(own[0]).multiply_adds * padded <= MachineCode(card.compiled[-1]).multiply_adds * dim


@pytest.mark.slow
@cards(89, 90)
@pytest.mark.parametrize("tokens, dim", [(49, 32), (197, 64)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_bias_loads_128_bits_at_a_time(card, tokens, dim, dtype):
    """Swin's windows, and a ViT with relative positions. Neither 49 nor 197 is a multiple of anything."""
    plain = card.train_step(tokens, dim, torch.bfloat16)
    biased = card.train_step(tokens, dim, torch.bfloat16, torch.zeros(2, tokens, tokens, dtype=dtype))
    assert_clean(card, biased)
    for with_bias, without in zip(map(MachineCode, biased), map(MachineCode, plain)):
        assert with_bias.load_bits[128] > without.load_bits[128]
        assert narrow_loads(with_bias) == narrow_loads(without)


@pytest.mark.slow
def test_a_bias_that_all_queries_share_costs_one_row(card):
    """Token merging's. As a whole tile it would take 8 KB for each stage."""
    plain = card.train_step(197, 64, torch.bfloat16)
    biased = card.train_step(197, 64, torch.bfloat16, torch.zeros(2, 1, 1, 197))
    assert_clean(card, biased)
    for with_bias, without in zip(biased, plain):
        assert with_bias.metadata.shared - without.metadata.shared <= 1024


@cards(*SHARED_BYTES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=pytest.mark.slow)])
def test_the_depthwise_kernels_load_widely_spill_nothing_and_compile_once_for_all_grids(card, dtype):
    for grid, batch in [((7, 7), 2), ((1, 1), 1), ((16, 4), 16)]:
        kernels = card.depthwise_step(grid, 3072, dtype, batch)
    assert_fit(card, kernels)
    assert len({kernel.hash for kernel in card.compiled}) == 2
    for code in map(MachineCode, kernels):
        assert code.spilled_bytes == 0 and code.warnings() == []
        assert narrow_loads(code) == 0 and code.count("ATOM", "RED.") == 0


def largest_one_tile(dim, dtype, masked):
    return max(n for n in (16, 32, 64, 128) if tuning.one_tile(n, n, dim, dtype.itemsize, masked))


# An fp32 bias with a gradient needs the most memory, and 255 tokens the widest last tile.
# Every card but the H100 gets the same plans, which take the same bytes on each. So sm_86, whose limit is
# the tightest, stands for them, beside the hungriest launch on the newest.
EVERY_PLAN = [*product([86, 90], [torch.bfloat16, torch.float32], [64, 128, 256]), (120, torch.bfloat16, 256)]


@pytest.mark.slow
@pytest.mark.parametrize("card, dtype, dim", EVERY_PLAN, indirect=["card"], ids=str)
def test_the_hungriest_launches_fit(card, dtype, dim):
    for tokens in (largest_one_tile(dim, dtype, masked=True), 255):
        assert_fit(card, card.train_step(tokens, dim, dtype, learned_bias(tokens)))


@pytest.mark.slow
@pytest.mark.parametrize("card", [86], indirect=True)
def test_boolean_masks_and_tf32(card):
    assert_fit(card, card.train_step(50, 48, torch.float16, torch.ones(50, dtype=torch.bool)))
    assert "tf32" not in card.train_step(16, 16, torch.float32)[0].asm["ptx"]
    torch.set_float32_matmul_precision("high")
    kernels = card.train_step(64, 64, torch.float32, learned_bias(64))
    assert_fit(card, kernels)
    assert "tf32" in kernels[0].asm["ptx"]


@pytest.mark.slow
def test_all_lengths_and_batches_share_a_few_compilations(card):
    for tokens in range(1, 600, 7):
        card.train_step(tokens, 64, torch.bfloat16, batch=1 + tokens % 3)
    # 4 one-tile sizes for 2 kernels; 3 + 4 last tiles for the two forward plans, 4 for dQ, 3 for dK and dV.
    assert len({kernel.hash for kernel in card.compiled}) == 4 * 2 + 3 + 4 + 4 + 3
