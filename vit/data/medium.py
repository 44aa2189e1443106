"""What a task's files hold. For most tasks that is images.

The shared code calls every example an image, as in `Split.images`. It leaves to the medium which files count,
and which of them are copies.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vit.data.copies import Copies, find_copies
from vit.data.finding import files_below, is_image, only
from vit.data.looks import recognised


class Medium(NamedTuple):
    plural: str  # what messages call the files
    usual_format: str  # to which a user may convert any others
    is_file: Callable[[Path], bool]
    # From files, the hashes of their bytes and a progress bar. A file that cannot be read raises nothing.
    find_copies: Callable[[Sequence[str], Sequence[str], Callable[[int], None]], Copies]
    # For each of the `Copies.looks`, whether a model's `learned_from` holds one that is nearly the same.
    recognised: Callable[[np.ndarray, frozenset[str]], np.ndarray]
    without_labels: str = ""  # how a message about missing classes ends

    def find(self, folder: Path, passed_over: Counter[str] | None = None) -> Iterator[Path]:
        """Its files at any depth below `folder`, by name. `passed_over` counts the others by their suffix."""
        return only(self.is_file, files_below(folder), passed_over)


IMAGES = Medium(
    "images",
    "PNG",
    is_image,
    find_copies,
    recognised,
    ". To learn from images that have no labels, use `vit train --task mae`",
)
