"""TransReID's jigsaw: four sets of patches, each gathered from several parts of the image."""

import torch
from torch import Tensor

RUNS = 4
SHIFT = 4  # The paper calls this a shift of 5, since it counts the class token.


def jigsaw_runs(patches: Tensor, shift: int = SHIFT, runs: int = RUNS) -> list[Tensor]:
    """From (batch, patches, dim) to `runs` sequences of equal length. Nothing is random.

    The patches 1 to 8 become (5, 1), (6, 2), (7, 3) and (8, 4). Any that are left over are dropped.
    """
    count = patches.shape[1]
    length = count // runs
    rotated = patches.roll(-shift, dims=1)  # 5 6 7 8 1 2 3 4

    # Take from the first half and from the second in turn, as in shuffling cards.
    places = torch.arange(runs * length, device=patches.device)
    second_half = (count + 1) // 2
    interleaved = rotated[:, places // 2 + places % 2 * second_half]  # 5 1 6 2 7 3 8 4
    return list(interleaved.split(length, dim=1))
