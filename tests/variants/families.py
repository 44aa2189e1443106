"""Every architecture's small preset, as a name and the settings to change."""

import pytest

from vit.variants import NAMED
from vit.variants.adaptable import POSITIONS

MINIS = [(name, {}) for name in NAMED if name.endswith("_mini_32")]
MINIS += [("vit_mini_32", {"positions": positions}) for positions in POSITIONS[1:]]
MINIS += [
    ("deit_mini_32", {"merge": 9}),
    ("deit_mini_32", {"positions": "relative"}),
    ("pit_mini_32", {"distilled": True}),
]
SMALL_DINOV2 = {"image_size": 32, "patch_size": 8, "dim": 32, "heads": 2, "depth": 2, "num_classes": 10}
OTHERS = [
    ("vit_small_patch14_reg4_dinov2", SMALL_DINOV2),
    ("conv_stem_vit", {"mlp": "depthwise"}),
    ("cnn", {}),
]

every_mini = pytest.mark.parametrize("name, changes", MINIS, ids=str)
every_family = pytest.mark.parametrize("name, changes", MINIS + OTHERS, ids=str)
