"""Triton's real launcher, on top of a CUDA driver that does nothing.

Everything that a launch does on the CPU then happens as on a machine with an H100, down to packing
the arguments, and no kernel runs. A process can load only one driver, so this needs a process of its own.
"""

import ctypes
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.nvidia import driver as nvidia

from vit_kernels.fused import launch, replay

# The few functions whose answers Triton reads. A kernel's handle is its number, counted from 1.
ANSWERS = """
void (*on_launch)(void *config, long kernel, void **parameters);
static long kernels;
int cuLaunchKernelEx(void *config, long kernel, void **parameters) {
    if (on_launch) on_launch(config, kernel, parameters);
    return 0;
}
int cuModuleGetFunction(long *kernel) { *kernel = ++kernels; return 0; }
int cuModuleLoadData(long *module) { *module = 1; return 0; }
int cuCtxGetCurrent(long *context) { *context = 1; return 0; }
int cuPointerGetAttribute(long *on_card, int attribute, long pointer) { *on_card = pointer; return 0; }
int cuDeviceGetAttribute(int *shared_bytes) { *shared_bytes = 232448; return 0; }
int cuFuncGetAttribute(int *most_threads) { *most_threads = 1024; return 0; }
"""


def has_real_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@contextmanager
def empty_driver() -> Iterator[ctypes.CDLL]:
    """Inside, the attention kernels are compiled for an H100 and launched, on CPU tensors, into nothing."""
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        library = ctypes.CDLL(str(_build(folder)))
        undo.enter_context(
            patch.dict("os.environ", TRITON_LIBCUDA_PATH=str(folder), TRITON_CACHE_DIR=str(folder))
        )

        driver = nvidia.CudaDriver()
        driver.get_current_device = lambda: 0
        driver.get_current_stream = lambda device: 0
        driver.get_device_capability = lambda device: (9, 0)
        undo.enter_context(patch.object(triton.runtime.driver, "_active", driver))
        undo.enter_context(patch.object(torch.cuda, "current_device", lambda: None))  # a CPU's index
        undo.enter_context(patch.object(launch, "is_hopper", lambda device: True))
        undo.enter_context(patch.object(replay, "run_kernel", _launch))
        undo.callback(replay.forget)
        yield library


def _launch(kernel: Any, programs: int, device: torch.device, *arguments: Any, **constants: Any) -> Any:
    return kernel[(programs,)](*arguments, **constants)


def _build(folder: Path) -> Path:
    """A library in which every other function that Triton's launcher names just reports success."""
    sources = (path.read_text(encoding="utf-8") for path in Path(nvidia.__file__).parent.glob("driver.*"))
    names = _functions("".join(sources)) - _functions(ANSWERS)
    # NVIDIA's header renames some of them to a second version.
    others = "".join(f"int {name}{version}() {{ return 0; }}\n" for name in names for version in ("", "_v2"))
    library = folder / "libcuda.so.1"
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-x", "c", "-", "-o", str(library)]
    subprocess.run(command, input=ANSWERS + others, text=True, check=True)
    return library


def _functions(source: str) -> set[str]:
    return set(re.findall(r"\b(cu[A-Z]\w+)\(", source))
