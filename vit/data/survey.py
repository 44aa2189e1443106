"""A quick look at a data set's images, before a model is chosen for them."""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.data.images import ImageError

LARGEST_THUMBNAIL = 48  # pixels. MNIST's and CIFAR's images are smaller.


class Survey(NamedTuple):
    side: int  # the usual longer side, in pixels
    is_grey: bool
    shape: tuple[int, int]  # the usual height and width

    @property
    def shows_photos(self) -> bool:
        """Scans and X-rays count as photos."""
        return self.side > LARGEST_THUMBNAIL


def survey(split: Split) -> Survey:
    """From a few images across the set."""
    shapes = []
    is_grey = True
    for item in split.images[:: math.ceil(len(split) / 32)]:
        try:
            image = as_image(item)
        except ImageError:
            continue  # It is listed with the others when all files are checked.
        shapes.append((image.height, image.width))
        thumbnail = np.asarray(image.convert("RGB").resize((16, 16)))
        if np.ptp(thumbnail, axis=2).any():  # Some pixel's channels differ.
            is_grey = False
    shapes = shapes or [(32, 32)]
    height, width = (round(median(sides)) for sides in zip(*shapes))
    return Survey(round(median(map(max, shapes))), is_grey, (height, width))
