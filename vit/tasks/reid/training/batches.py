"""P×K batches. In a batch that is drawn at random, most photos would have no other of their individual."""

from collections.abc import Iterator

import torch
from torch import Tensor


def pk_batches(identities: Tensor, steps: int, p: int, k: int, chance: torch.Generator) -> Tensor:
    """The rows of each batch, (steps, p × k): `k` photos of one individual, then `k` of another, and so on.

    `identities` numbers the individuals from 0. Each comes up as often as its photos allow, and goes
    through all of them before it repeats one.
    """
    counts = identities.bincount()
    rows = identities.argsort(stable=True).split(counts.tolist())
    decks = [_dealt(own, k, chance) for own in rows]

    left = torch.zeros(len(counts))  # how many photos each individual has yet to show
    batches = []
    for _ in range(steps):
        if (left > 0).sum() < p:
            left = counts.float()
        chosen = torch.multinomial(left.clamp(min=0), p, generator=chance)
        left[chosen] -= k
        batches.append(torch.cat([next(decks[individual]) for individual in chosen.tolist()]))
    return torch.stack(batches)


def _dealt(rows: Tensor, k: int, chance: torch.Generator) -> Iterator[Tensor]:
    """Hands of `k` rows without end. A hand that is short is filled up from the top of the deck."""
    while True:
        deck = rows[torch.randperm(len(rows), generator=chance)]
        for first in range(0, len(deck), k):
            yield deck[torch.arange(first, first + k) % len(deck)]
