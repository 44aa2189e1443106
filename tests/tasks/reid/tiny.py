"""Each dog has a coat of its own colour, and is photographed in changing light."""

import colorsys

import numpy as np
from PIL import Image

from tests.helpers import small_vit
from tests.tasks.tiny import Tiny

DOGS = 11
NEW_DOGS = (1, 5, 8)  # They are in the query and the gallery.


def write_dogs(folder, side=8):
    """In Market-1501's layout."""
    chance = np.random.default_rng(0)
    for dog in range(DOGS):
        coat = np.array(colorsys.hsv_to_rgb(dog / DOGS, 0.8, 160))
        for frame in range(5):
            part = "train" if dog not in NEW_DOGS else "gallery" if frame else "query"
            pixels = coat + chance.uniform(0, 30) + chance.uniform(0, 40, (side, side, 3))
            (folder / part).mkdir(exist_ok=True, parents=True)
            name = f"{dog + 1:04}_c{frame % 3 + 1}s1_{frame}.png"
            Image.fromarray(pixels.astype(np.uint8)).save(folder / part / name)
    return folder


def make(folder):
    write_dogs(folder)
    sizes = {"image_size": 8, "patch_size": 4, "dim": 12, "depth": 1, "heads": 1}
    return Tiny(
        data=folder,
        settings=sizes | {"batch_size": 16, "whitening": 4},
        chance={"dropout": 0.1},
        body=lambda: small_vit(num_classes=0),
        score="map",
        good=0.95,
        inputs=sorted((folder / "query").iterdir()),
        is_right=lambda results: [x.candidates[0].individual for x in results] == ["0002", "0006", "0009"],
        independent=False,
        epochs=3,
    )
