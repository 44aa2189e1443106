"""The triplet loss, which teaches that photos of one individual lie closer than those of two."""

import torch
import torch.nn.functional as F
from torch import Tensor


def batch_hard_triplet(features: Tensor, identities: Tensor, margin: float | None = None) -> Tensor:
    """For each image: is the farthest photo of its individual nearer than the nearest photo of any other?

    `features` is (batch, dim), and the result (batch,). Without a `margin` the loss is the soft one,
    log(1 + exp(d⁺ - d⁻)), which never quite stops pulling (Hermans et al., 2017).
    """
    features = features.float()
    squared = (features[:, None] - features).square().sum(dim=2)  # (batch, batch)
    distances = squared.clamp(min=1e-12).sqrt()  # The root has no gradient at 0.

    is_same = identities[:, None] == identities
    farthest_same = distances.masked_fill(~is_same, 0).amax(dim=1)
    nearest_other = distances.masked_fill(is_same, torch.inf).amin(dim=1)
    gap = farthest_same - nearest_other
    return F.softplus(gap) if margin is None else F.relu(gap + margin)
