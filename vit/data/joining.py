"""Several splits of one data set as one."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from vit.data.dataset import Split, Splits


def joined(splits: Sequence[Split]) -> Split:
    return _join(splits)


def without_validation(splits: Splits) -> Splits:
    """The validation images join the training images. A test split stays as it is."""
    if "validation" not in splits:
        return splits
    others = {name: split for name, split in splits.items() if name != "validation"}
    return others | {"train": joined([splits["train"], splits["validation"]])}


def _join(parts: Sequence[Any]) -> Any:
    """All that a split holds is arrays with a row for each image, some of them in dictionaries or dataclasses."""
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, Mapping):
        return {name: _join([part[name] for part in parts]) for name in first}
    if is_dataclass(first) and not isinstance(first, type):
        return replace(first, **_join([vars(part) for part in parts]))
    return np.concatenate(parts)
