"""At what size a plain ViT sees the photos, and whether its patches overlap."""

import math
from typing import Any

from vit.data.dataset import Split
from vit.data.survey import survey

# Each photo passes through the whole ViT at least once, so on a CPU many photos get fewer patches each.
PATCHES_IN_ALL_ON_CPU = 115_000
FEWEST_PATCHES = 64
MOST_PATCHES = 256
ENLARGEMENT = 1.2  # of a small photo's sides, for a pretrained ViT, which has learned from larger photos
STRIDE_SHARE = 0.85  # of a patch, rounded up: 12 pixels of 14
MOST_ELONGATION = 4


def choose_sizes(
    train: Split, patch: int, stride: int | None, is_pretrained: bool, on_gpu: bool
) -> dict[str, Any]:
    """An `image_size` in the photos' usual proportions, which the patches cover to its edges.

    If `stride` is None it is chosen too. Where there is time for more patches than small photos have, the
    photos are first enlarged a little, and then their patches overlap.
    """
    height, width = survey(train).shape
    affordable = MOST_PATCHES if on_gpu else min(MOST_PATCHES, PATCHES_IN_ALL_ON_CPU / len(train))
    area = height * width * (ENLARGEMENT**2 if is_pretrained else 1)
    patches = max(FEWEST_PATCHES, min(affordable, area / patch**2))
    tallness = min(MOST_ELONGATION, max(1 / MOST_ELONGATION, height / width))
    sides = [patch * math.sqrt(patches * tallness), patch * math.sqrt(patches / tallness)]

    sizes: dict[str, Any] = {}
    if stride is None:
        shorter = math.ceil(STRIDE_SHARE * patch)
        if patches * (patch / shorter) ** 2 <= affordable:
            stride = sizes["stride"] = shorter
    step = stride or patch
    return sizes | {"image_size": tuple(patch + step * round((side - patch) / step) for side in sides)}
