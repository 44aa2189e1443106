"""The one file that leans on Triton's private names."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402

from vit_kernels.interpreter import run_kernel  # noqa: E402

CPU = torch.device("cpu")


@triton.jit
def square(X, Out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(Out + at, tl.dot(tl.load(X + at), tl.load(X + at)))


@triton.jit
def square_each(X, Out):
    x = tl.load(X + tl.arange(0, 16))
    tl.store(Out + tl.arange(0, 16), x * x)


@triton.jit
def row_sums(X, Out, length):
    total = tl.zeros([4], tl.float32)
    for first in range(0, length, 4):
        total += tl.load(X + tl.program_id(0) * length + first + tl.arange(0, 4))
    tl.store(Out + tl.program_id(0), tl.sum(total).to(Out.dtype.element_ty))


def test_bfloat16_products():
    out = torch.empty(16, 16)
    run_kernel(square, 1, CPU, torch.ones(16, 16, dtype=torch.bfloat16), out)
    assert (out == 16).all()


def test_bfloat16_multiplication_rounds_as_in_pytorch():
    x, out = torch.randn(16).bfloat16(), torch.empty(16, dtype=torch.bfloat16)
    run_kernel(square_each, 1, CPU, x, out)
    assert torch.equal(out, x * x)


def test_loops_with_a_run_time_bound_and_rounding_to_bfloat16():
    x, out = torch.randint(1000, (20, 8)).float(), torch.empty(20, dtype=torch.bfloat16)
    run_kernel(row_sums, 20, CPU, x, out, 8)
    assert torch.equal(out, x.sum(dim=1).bfloat16())


def test_launches_from_several_threads():
    def sums(x):
        run_kernel(row_sums, 20, CPU, x, out := torch.empty(20), 8)
        return out

    inputs = torch.randint(1000, (8, 20, 8)).float()
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.stack(list(pool.map(sums, inputs))), inputs.sum(dim=2))


@pytest.mark.slow
def test_nothing_is_left_changed_even_by_a_failing_kernel(run_python):
    run_python("""
import os, torch, torchvision, triton.language as tl
from triton.runtime import interpreter, jit
from vit_kernels import attention
from vit_kernels.fused import one_tile
from vit_kernels.interpreter import run_kernel

def state():
    owners = [tl, tl.core, tl.standard, tl.math, tl.tensor, tl.dtype, jit.JITFunction, one_tile, interpreter]
    return [{name: getattr(owner, name) for name in dir(owner)} for owner in owners], dict(os.environ)

tl.tensor.__annotations__  # Python creates this on first use
before = state()
attention(torch.randn(1, 70, 3, 1, 8, requires_grad=True), backend="triton").sum().backward()
try:
    run_kernel(one_tile.forward, 1, torch.device("cpu"), *[None] * 15)
except interpreter.InterpreterError:
    assert state() == before
else:
    raise AssertionError("the kernel did not fail")
""")


@pytest.mark.slow
def test_with_tritons_own_switch_set(run_python):
    code = """
import torch
from vit_kernels import attention
qkv = torch.randn(1, 70, 3, 1, 8)
torch.testing.assert_close(attention(qkv, backend="triton"), attention(qkv, backend="reference"))
"""
    run_python(code, TRITON_INTERPRET="1")
