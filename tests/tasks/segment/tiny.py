"""A red box and a green one on grey, each somewhere else in every image."""

import numpy as np
from PIL import Image

from tests.helpers import small_vit
from tests.tasks.tiny import Tiny

COLOURS = np.array([(110, 110, 110), (220, 40, 40), (40, 220, 40)])


def draw(seed, size=(32, 32)):
    """An image and its class numbers."""
    chance = np.random.default_rng(seed)
    mask = np.zeros(size, np.uint8)
    for number in (1, 2):
        top, left = (chance.integers(side - 12) for side in size)
        mask[top : top + 12, left : left + 12] = number
    pixels = COLOURS[mask] + chance.integers(-30, 30, (*size, 3))
    return pixels.astype(np.uint8), mask


def write_set(folder, counts=None, draw=draw):
    """Each image's seed is its name."""
    seed = 0
    for split, count in (counts or {"train": 17, "test": 3}).items():
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True)
        for _ in range(count):
            for kind, array in zip(("images", "masks"), draw(seed)):
                Image.fromarray(array).save(folder / split / kind / f"{seed}.png")
            seed += 1
    return folder


def make(folder):
    write_set(folder)
    shown = (17, 18)
    return Tiny(
        data=folder,
        images=sorted(folder.glob("*/images")),
        settings={"dim": 12, "depth": 1, "width": 8, "learning_rate": 0.03},
        chance={"dropout": 0.1},
        body=lambda: small_vit(num_classes=0),
        score="miou",
        good=0.8,
        epochs=14,
        inputs=[folder / "test" / "images" / f"{seed}.png" for seed in shown],
        is_right=lambda results: all(
            (result.mask == draw(seed)[1]).mean() > 0.9 for result, seed in zip(results, shown, strict=True)
        ),
        independent=False,  # because of BatchNorm
    )
