"""The work behind `vit demo`."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from matplotlib import cbook
from PIL import Image
from torch import Tensor

from vit.explain.costs import Step, walk
from vit.explain.steps import trace
from vit.model import ViT
from vit_kernels import Backend, attention
from vit_kernels.accuracy import errors
from vit_kernels.backends import device_obstacle
from vit_kernels.comparison import time_both_ways


def sample_photo() -> Path:
    """A public-domain portrait of Grace Hopper that comes with matplotlib."""
    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


@torch.no_grad()
def walk_photo(photo: Image.Image) -> tuple[list[Step], Tensor]:
    """The photo's steps through the default ViT, and the first block's QKV: (1, 50, 3, 12, 64)."""
    torch.manual_seed(0)
    model = ViT().eval()
    image = model.preprocessing(photo)[None]
    tensors = {"image": image, **trace(model, image)}
    steps = [step._replace(shape=tuple(tensors[step.name].shape[1:])) for step in walk(model.config)]
    return steps, tensors["blocks.0.attn.qkv_split"].unflatten(-1, (model.config.heads, -1))


def compare_backends(qkv: Tensor) -> dict[str, Any]:
    """Check the kernel on one image's QKV wherever it can run, and time the backends on a batch of it."""
    obstacle = device_obstacle(qkv.device)
    native = qkv.is_cuda and not obstacle
    notes = []
    if obstacle:
        notes.append(f"The kernel is not timed on this machine: {obstacle}.")
    qkv = qkv.bfloat16() if native else qkv
    grad_out = torch.randn_like(qkv[:, :, 0].flatten(2))

    found = {}
    if not device_obstacle(torch.device("cpu")):
        where = qkv.device if native else "cpu"
        kernel, reference = partial(attention, backend="triton"), partial(attention, backend="reference")
        report = errors(kernel, reference, [qkv.to(where)], grad_out.to(where))
        found = {
            name: {**error._asdict(), "ok": error.ok} for name, error in zip(["output", "gradient"], report)
        }
        if not native:
            notes.append("Here the kernel runs in Triton's interpreter, which checks correctness, not speed.")
    if not native:
        notes.append("The times are those of the PyTorch paths.")

    batch = 256 if native else 16
    inputs, grad_out = [qkv.repeat(batch, 1, 1, 1, 1)], grad_out.repeat(batch, 1, 1)
    backends: list[Backend] = ["reference", "sdpa", "triton"] if native else ["reference", "sdpa"]
    seconds = {
        backend: [
            times.best for times in time_both_ways(partial(attention, backend=backend), inputs, grad_out)
        ]
        for backend in backends
    }
    timed = f"batch {batch}, {str(qkv.dtype).removeprefix('torch.')}, {qkv.device.type}"
    return {"notes": notes, "errors": found, "timed": timed, "seconds": seconds}
