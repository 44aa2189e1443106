"""Images in one folder are often slices of one patient or parts of one scene, and much alike."""

from collections import defaultdict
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
    return split if _are_kinds(split, folders) else replace(split, groups=folders)


def _are_kinds(split: Split, folders: np.ndarray) -> bool:
    """Whether most folders have a class to themselves, as cats/ and dogs/ do. Training needs all of those."""
    folders_with: dict[int, set[str]] = defaultdict(set)
    for folder, truth in zip(folders, split.annotated()):
        for number in truth.present():
            folders_with[number].add(folder)
    needed = {folder for homes in folders_with.values() if len(homes) == 1 for folder in homes}
    return len(needed) > len(set(folders)) / 2
