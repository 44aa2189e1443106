"""Images in one folder are often slices of one patient or parts of one scene, and much alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vit.data.dataset import Split

FEWEST_SCENES = 5  # Fewer folders are more likely kinds, such as benign and malignant.
LARGEST_SHARE = 0.4  # of the images in one folder. A larger one could not be set aside whole.


def by_scene(split: Split) -> Split:
    """The split with its folders as groups, so that validation takes each whole or not at all."""
    folders = np.array([str(Path(image).parent) for image in split.images], dtype=object)
    _, counts = np.unique(folders, return_counts=True)
    if len(counts) < FEWEST_SCENES or not 1 < counts.max() <= LARGEST_SHARE * len(split):
        return split
    return replace(split, groups=folders)
