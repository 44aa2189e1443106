"""The work behind `vit demo`."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vit.benchmarking.attention import as_report, compare
from vit.benchmarking.tables import sections
from vit.benchmarking.workload import PASSES, choose_shape
from vit.explain.costs import Step, walk
from vit.explain.steps import trace
from vit.model import ViT


@torch.no_grad()
def walk_photo(photo: Image.Image) -> tuple[list[Step], Tensor]:
    """The photo's steps through the default ViT, and the first block's QKV: (1, 50, 3, 12, 64)."""
    torch.manual_seed(0)
    model = ViT().eval()
    image = model.preprocessing(photo)[None]
    tensors = {"image": image, **trace(model, image)}
    steps = [step._replace(shape=tuple(tensors[step.name].shape[1:])) for step in walk(model.config)]
    return steps, tensors["blocks.0.attn.qkv_split"].unflatten(-1, (model.config.heads, -1))


def compare_backends(qkv: Tensor, precision: str = "auto") -> dict[str, Any]:
    """What `vit.bench` reports, for a batch of copies of one image's QKV, and the same in brief."""
    _, tokens, _, heads, dim = qkv.shape
    batch = choose_shape(tokens, None, heads, dim, qkv.device).batch
    qkv = qkv.repeat(batch, 1, 1, 1, 1)
    result = compare(qkv, torch.randn_like(qkv[:, :, 0].flatten(2)), precision)
    report = as_report([result], qkv.device, qkv.dtype)

    contenders = result["contenders"]
    kernel_errors = zip(["output", "gradient"], contenders["triton"].get("errors", []))
    return report | {
        "notes": [note for section in sections(report) for note in section.notes],
        "errors": {name: {**error._asdict(), "ok": error.ok} for name, error in kernel_errors},
        "timed": f"batch {batch}, {report['dtype']}, {qkv.device.type}",
        "seconds": {
            name: [row[which]["us"] / 1e6 for which in PASSES]
            for name, row in contenders.items()
            if PASSES[0] in row
        },
    }
