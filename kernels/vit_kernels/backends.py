"""Which implementation runs a call, and why the Triton kernel sometimes cannot."""

import functools
from typing import Literal, get_args

import torch
from torch import Tensor

try:
    import triton
except ImportError:  # macOS and Windows have none
    triton = None

Backend = Literal["auto", "reference", "sdpa", "triton"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)

MAX_HEAD_DIM = 256
HALF_DTYPES = (torch.float16, torch.bfloat16)
HAS_TRITON = triton is not None
ALWAYS_INTERPRETS = HAS_TRITON and triton.knobs.runtime.interpret  # the user set TRITON_INTERPRET=1


class UnsupportedError(ValueError):
    """A backend was asked for something that it cannot do."""


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: choose from {', '.join(BACKENDS)}")


def choose_backend(backend: Backend, q: Tensor, v: Tensor, dropout_p: float) -> Backend:
    """Turn "auto" into a real backend. Any other name is kept or refused, never swapped."""
    check_backend(backend)
    if backend == "auto":
        # The interpreter is for checking, not for speed. In full fp32 the kernel gets no tensor cores.
        fast = q.is_cuda and q.dtype in HALF_DTYPES and not ALWAYS_INTERPRETS
        return (
            "triton"
            if fast and not (device_obstacle(q.device) or _input_obstacle(q, v, dropout_p))
            else "sdpa"
        )
    if backend == "triton":
        obstacle = device_obstacle(q.device) or _input_obstacle(q, v, dropout_p)
        if obstacle:
            raise UnsupportedError(f'the Triton kernel cannot run: {obstacle}. The "reference" backend can.')
    return backend


def device_obstacle(device: torch.device) -> str | None:
    """What keeps Triton from running on this device, if anything."""
    if not HAS_TRITON:
        return "Triton is not installed (it exists for Linux only)"
    if device.type == "cpu":
        return None
    if device.type != "cuda" or torch.version.hip:
        return f"it needs an NVIDIA GPU or the CPU, and {device} is neither"
    major, minor = torch.cuda.get_device_capability(device)
    if major < 8:
        return f"it needs an Ampere GPU or newer (sm_80), and this one is sm_{major}{minor}"
    return None if torch.compiler.is_compiling() else _driver_obstacle()


@functools.cache
def _driver_obstacle() -> str | None:
    try:
        triton.runtime.driver.active.get_current_target()  # builds a small C extension on first use
    except Exception as error:
        return f"Triton needs a C compiler and Python's headers, and failed to start ({error})"
    return None


def _input_obstacle(q: Tensor, v: Tensor, dropout_p: float) -> str | None:
    if dropout_p:
        return "it has no attention dropout"
    if q.dtype != torch.float32 and q.dtype not in HALF_DTYPES:
        return f"it takes float32, float16 and bfloat16, not {q.dtype}"
    if q.ndim != 4:
        return f"it takes (batch, heads, tokens, dim), not {q.ndim} dimensions"
    if q.shape[-1] > MAX_HEAD_DIM:
        return f"it takes head dims up to {MAX_HEAD_DIM}, not {q.shape[-1]}"
    if v.shape[-1] != q.shape[-1]:
        return "it needs values as wide as the queries"
    if torch._C._are_functorch_transforms_active():
        return "it has no rule for vmap and the other torch.func transforms"
    return None
