"""Which tensors are on the card, and how much room they take.

The note is kept on a tensor's storage, so that its views and its `.data` are in the same place.
"""

import torch
from torch import Tensor

from tests.pretend.card import Card


class Allocation:
    """Bytes of the card's memory. They are given back when the storage that holds this object dies."""

    size = 0

    def __init__(self, card: Card, size: int) -> None:
        self.card = card
        if size > card.room():
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.size = size
        card.allocated += size
        card.peak = max(card.peak, card.allocated)

    def __del__(self) -> None:
        self.card.allocated -= self.size


def is_placed(x: Tensor) -> bool:
    """False for a tensor that was made out of our sight: earlier, on another thread, or by autograd."""
    return hasattr(x.untyped_storage(), "allocation")


def on_card(x: Tensor) -> bool:
    return getattr(x.untyped_storage(), "allocation", None) is not None


def place(x: Tensor, card: Card | None) -> Tensor:
    """Note that a new tensor is on this card, or with None on the CPU."""
    if not is_placed(x):
        storage = x.untyped_storage()
        storage.allocation = Allocation(card, storage.nbytes()) if card else None
    return x
