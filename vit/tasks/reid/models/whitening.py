"""Whitening: turn down the directions in which photos of one individual differ from each other.

Pose, light and framing move a feature along the same few directions, whoever is shown. Those are found from
the training individuals by one singular value decomposition, and they hold for new individuals too. Speaker
recognition knows this as within-class covariance normalisation (Hatch et al., 2006).
"""

import torch
from torch import Tensor, nn

# Two individuals would lie on either side of their mean, and any stranger would point towards one of them.
FEWEST_INDIVIDUALS = 3

CAUTION = 2  # A direction is hardly turned down unless it varies this many times as much as the mean one.


class Whitening(nn.Module):
    """It changes nothing until it has been fitted."""

    mean: Tensor
    scale: Tensor
    directions: Tensor  # (rank, width), each of unit length
    removed: Tensor  # how much of each direction is taken away, from 0 to 1

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("directions", torch.zeros(rank, width))
        self.register_buffer("removed", torch.zeros(rank))

    def forward(self, vectors: Tensor) -> Tensor:  # (batch, width)
        standard = (vectors - self.mean) / self.scale
        along = standard @ self.directions.T  # (batch, rank)
        return standard - (along * self.removed) @ self.directions

    def forget(self) -> None:
        """For training that goes on: what was fitted belongs to the earlier weights."""
        self.load_state_dict(Whitening(len(self.mean), len(self.removed)).state_dict())

    def fit(self, vectors: Tensor, identities: Tensor, weights: Tensor | float = 1.0) -> None:
        """From the training photos' vectors, and their individuals' numbers from 0.

        Each channel is first scaled so that its deviation is its weight.
        """
        vectors, identities = vectors.float().cpu(), identities.cpu()
        scale, mean = torch.std_mean(vectors, dim=0)
        scale = scale + 0.01 * scale.mean() + 1e-8  # A channel that hardly varies must not be blown up.
        scale = scale / weights
        standard = (vectors - mean) / scale

        counts = identities.bincount().clamp(min=1)
        sums = standard.new_zeros(len(counts), len(mean)).index_add(0, identities, standard)
        within = standard - (sums / counts[:, None])[identities]
        directions, variances = _main_directions(within, len(self.removed))

        # Full whitening would divide by each deviation. With a usual variance added, weak directions stay.
        usual = CAUTION * within.square().mean() + 1e-8
        removed = 1 - (usual / (usual + variances)).sqrt()

        self.forget()
        self.mean.copy_(mean)
        self.scale.copy_(scale)
        self.directions[: len(removed)] = directions
        self.removed[: len(removed)] = removed


def _main_directions(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The directions in which the rows vary most, and those variances. The method is randomised, so it is seeded."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, singular_values, directions = torch.svd_lowrank(rows, q=min(most, *rows.shape))
    return directions.T, singular_values.square() / len(rows)
