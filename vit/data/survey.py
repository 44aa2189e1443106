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

    @property
    def shows_photos(self) -> bool:
        """Scans and X-rays count as photos."""
        return self.side > LARGEST_THUMBNAIL


def survey(split: Split) -> Survey:
    """From a few images across the set."""
    sides = []
    is_grey = True
    for item in split.images[:: math.ceil(len(split) / 32)]:
        try:
            image = as_image(item)
        except ImageError:
            continue  # It is listed with the others when all files are checked.
        sides.append(max(image.size))
        thumbnail = np.asarray(image.convert("RGB").resize((16, 16)))
        if np.ptp(thumbnail, axis=2).any():  # Some pixel's channels differ.
            is_grey = False
    return Survey(round(median(sides or [32])), is_grey)
