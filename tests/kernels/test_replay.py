"""A plan is made once for each form of input. It must be right for every later input of that form."""

import ctypes
import re

import pytest
import torch

pytest.importorskip("triton")
from benchmarks.empty_driver import empty_driver, has_real_driver
from tests.helpers import assert_accurate
from vit_kernels import attention
from vit_kernels.fused import launch, replay


@pytest.fixture(autouse=True)
def no_plans():
    replay.forget()


def test_a_plan_is_made_once(device):
    for _ in range(3):
        attention(torch.randn(1, 5, 3, 1, 8, device=device), backend="triton")
    assert (replay._plan.cache_info().misses, replay._plan.cache_info().hits) == (1, 2)


@pytest.mark.parametrize("tokens", [9, 70])
def test_tensors_that_were_one_in_the_first_call_may_differ_in_the_next(tokens, device):
    x, y, z = torch.randn(3, 1, 1, tokens, 16, device=device)
    assert_accurate(x, x, x)
    assert_accurate(z, y, x)


def test_another_scale_alignment_or_layout_gets_its_own_plan(device):
    memory = torch.randn(1 + 9 * 3 * 16, device=device).half()
    aligned, shifted = memory[:-1].view(1, 9, 3, 1, 16), memory[1:].view(1, 9, 3, 1, 16)
    reordered = memory[:-1].view(1, 3, 9, 1, 16).transpose(1, 2)
    for qkv, scale in [(aligned, 0.3), (aligned, 0.4), (shifted, 0.3), (reordered, 0.3)]:
        assert_accurate(qkv, scale=scale)
    assert replay._plan.cache_info().misses == 2 * 4  # forward and backward


def test_a_plan_from_inference_mode_serves_outside_it(device):
    qkv = torch.randn(1, 9, 3, 2, 8, device=device)
    with torch.inference_mode():
        expected = attention(qkv, backend="triton")
    assert torch.equal(attention(qkv, backend="triton"), expected)
    torch.testing.assert_close(expected, attention(qkv, backend="reference"))


@pytest.mark.slow
@pytest.mark.skipif(has_real_driver(), reason="a process can load only one CUDA driver")
def test_a_repeated_launch_hands_the_driver_what_tritons_own_would(run_python):
    run_python("from tests.kernels.test_replay import compare_launches; compare_launches()")


def compare_launches():
    """Every attention kernel, through Triton's real launcher, with the bytes that reach the driver."""
    settings = launch.Settings(torch.device("cpu"), 0.125, allows_tf32=False)

    def launch_all(tensors):
        bias, out, stats, grad_out, records, sums, qkv, grad = tensors
        replay.run(launch.forward, settings, None, out, None, qkv)
        replay.run(launch.forward, settings, bias[..., :1, :], out, stats, qkv)
        replay.run(launch.backward, settings, bias, bias, out, stats, grad_out, records, sums, qkv, grad)

    def new_tensors(tokens):
        qkv, out = torch.empty(2, tokens, 3, 2, 48).half(), torch.empty(2, tokens, 96).half()
        bias, sums = torch.empty(tokens, -(-tokens // 16) * 16), torch.empty(2, 2, tokens, tokens)
        stats, records = torch.empty(4 * tokens, 2), torch.empty(4 * tokens, 4)
        return bias, out, stats, out.clone(), records, sums, qkv, qkv.clone()

    with empty_driver() as library:
        seen = []

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_long, ctypes.POINTER(ctypes.c_void_p))
        def on_launch(config, kernel, parameters):
            grid_block_and_shared_memory = ctypes.string_at(config, 7 * 4)
            values = [ctypes.string_at(parameters[at], size) for at, size in enumerate(sizes.get(kernel, []))]
            seen.append((kernel, grid_block_and_shared_memory, values))

        sizes, first_launch, first_launches = {}, replay.run_kernel, []

        def learn_parameters(*arguments, **constants):
            compiled = first_launch(*arguments, **constants)
            bits = re.findall(r"\.param \.[ubf](\d+)", compiled.asm["ptx"])
            sizes[compiled.function] = [int(each) // 8 for each in bits]
            first_launches.append(compiled)
            return compiled

        replay.run_kernel = learn_parameters
        ctypes.c_void_p.in_dll(library, "on_launch").value = ctypes.cast(on_launch, ctypes.c_void_p).value
        for tokens, launches in [(20, 3), (133, 5)]:
            earlier, later = new_tensors(tokens), new_tensors(tokens)
            launch_all(earlier)
            seen.clear(), first_launches.clear()
            launch_all(later)
            assert not first_launches
            replay.forget()
            launch_all(later)
            assert len(first_launches) == launches
            assert seen[:launches] == seen[launches:]
            qkv_address = later[-2].data_ptr().to_bytes(8, "little")
            assert all(values.count(qkv_address) == 3 for _, _, values in seen)
