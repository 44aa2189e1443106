"""A segmentation model as a run saved it, with a photo and the mask that it gave then. It is never made again."""

from pathlib import Path

import numpy as np
from PIL import Image

import vit

STORED = Path(__file__).parent / "segmentation"


def test_it_gives_the_mask_that_it_gave():
    (result,) = vit.predict(STORED, STORED / "photo.png", device="cpu")
    before = np.asarray(Image.open(STORED / "mask.png"))
    assert len(np.unique(before)) == 3
    assert (np.asarray(result.mask_image()) != before).sum() <= 2  # Rounding may tip a pixel at an edge.
