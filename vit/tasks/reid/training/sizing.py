"""At what size a plain ViT sees the photos, and whether its patches overlap."""

import math
from typing import Any

from vit.data.dataset import Split
from vit.data.survey import survey

# Each photo passes through the whole ViT at least once, so on a CPU many photos get fewer patches each.
PATCHES_IN_ALL_ON_CPU = 115_000
FEWEST_PATCHES = 64
MOST_PATCHES = 256
STRIDE_SHARE = 0.7  # of a patch, rounded up: 10 pixels of 14, and the paper's 12 of 16
MOST_ELONGATION = 4


def choose_sizes(train: Split, patch: int, stride: int | None, on_gpu: bool) -> dict[str, Any]:
    """An `image_size` in the photos' usual proportions, which the patches cover to its edges.

    If `stride` is None it is chosen too. Small photos have no more pixels to give, so where there is
    time for more patches, those overlap.
    """
    height, width = survey(train).shape
    affordable = MOST_PATCHES if on_gpu else min(MOST_PATCHES, PATCHES_IN_ALL_ON_CPU / len(train))
    patches = max(FEWEST_PATCHES, min(affordable, height * width / patch**2))
    tallness = min(MOST_ELONGATION, max(1 / MOST_ELONGATION, height / width))
    sides = [patch * math.sqrt(patches * tallness), patch * math.sqrt(patches / tallness)]

    sizes: dict[str, Any] = {}
    if stride is None:
        shorter = math.ceil(STRIDE_SHARE * patch)
        if patches * (patch / shorter) ** 2 <= affordable:
            stride = sizes["stride"] = shorter
    step = stride or patch
    return sizes | {"image_size": tuple(patch + step * round((side - patch) / step) for side in sides)}
