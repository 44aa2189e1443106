"""One self-contained page: point at a patch and see where it attends."""

import base64
import io
import json
from importlib.resources import files

import torch
from PIL import Image

from vit.explain.look import Look

MOST_WEIGHTS = 40_000_000  # a byte each


def attention_page(look: Look, photo: Image.Image, layer: int) -> str:
    weights = look.weights().cpu()
    if weights.numel() > MOST_WEIGHTS:
        raise ValueError(f"{weights.numel():,} attention weights are too many for a page: use a smaller size")
    # A byte holds -16·log₂(weight): within 2.2%, down to 1/60,000.
    packed = (-16 * weights.log2()).round().clamp(0, 255).to(torch.uint8)
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    labels = look.model.labels
    data = {
        "shape": weights.shape[:3],
        "grid": look.grid,
        "layer": layer,
        "label": labels[int(look.probabilities().argmax())] if labels else None,
        "photo": base64.b64encode(jpeg.getvalue()).decode(),
        "weights": base64.b64encode(packed.numpy().tobytes()).decode(),
    }
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    script = json.dumps(data).replace("<", "\\u003c")  # so that no label can end the script
    return template.replace("DATA_GOES_HERE", script)
