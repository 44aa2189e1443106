"""Room for a tensor that may be larger than the memory."""

import math
import shutil
import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor

from vit.data.examples import resident_limit
from vit.files import CACHE_VARIABLE, MAKER, cache_folder


def large_tensor(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An empty tensor on the device if it fits there, and otherwise in a temporary file, on the CPU.

    The system keeps as much of that file in memory as it has room for.
    """
    size = math.prod(shape) * dtype.itemsize
    if size <= resident_limit(device) // 2:
        return torch.empty(shape, dtype=dtype, device=device)
    # /tmp is often held in memory. With the cache off, its usual place still serves, since nothing stays there.
    folder = cache_folder() or user_cache_path(MAKER, appauthor=False)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"the prepared images need {size / 1e9:.1f} GB more in {folder}, which has {free / 1e9:.1f} GB free: "
            f"make room, set {CACHE_VARIABLE} to a folder on another disk, or use fewer or smaller images"
        )
    with tempfile.TemporaryFile(dir=folder) as file:  # It has no name, and goes with the tensor.
        mapped = np.memmap(file, np.uint8, "w+", shape=size)
    return torch.from_numpy(mapped).view(dtype).view(*shape)
