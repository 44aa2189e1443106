"""Stripes of any brightness: a few patches show how the others look, and no flat colour does."""

import numpy as np
from PIL import Image

from tests.tasks.tiny import Tiny
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.model import MaskedAutoencoder

SIZES = {
    "image_size": 8,
    "patch_size": 2,
    "dim": 16,
    "depth": 1,
    "heads": 1,
    "decoder_dim": 16,
    "decoder_depth": 1,
    "decoder_heads": 1,
}


def small_mae(**changes):
    return MaskedAutoencoder(MAEConfig(**SIZES | changes))


def stripes(path, brightness):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros((8, 8, 3), np.uint8)
    pixels[::2] = brightness
    Image.fromarray(pixels).save(path)
    return path


def make(folder):
    data = folder / "stripes"
    for index in range(41):
        stripes(data / ("train" if index % 6 else "test") / f"{index}.png", 90 + 4 * index)
    odd = folder / "upright.png"
    Image.open(data / "test" / "24.png").rotate(90).save(odd)
    return Tiny(
        data=data,
        settings=SIZES | {"mask_ratio": 0.75, "batch_size": 6, "learning_rate": 0.03},
        chance={"dropout": 0.1, "light": 0.1},
        score="explained",
        good=0.9,
        epochs=12,
        inputs=[data / "test" / "24.png", odd],
        is_right=lambda results: 10 * results[0].reconstruction_error < results[1].reconstruction_error,
        independent=True,
        answer_columns="^reconstruction_error",
        label_columns=None,
    )
