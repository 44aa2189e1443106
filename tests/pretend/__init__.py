"""A pretend NVIDIA card, on which the GPU branches of the code run without a GPU.

    with pretend_card("T4") as card:
        vit.train("digits", "run")
    print(card.syncs, card.launches)

Tensors stay in the CPU's memory and have real values. Those that were sent to "cuda" say that they are
there, and must keep a card's rules. docs/devices.md lists what this catches and misses. In reading order:

card.py        the cards, and what one notes while it is in use
memory.py      which tensors are on the card, and how much room they take
rules.py       what a card refuses, and what makes Python wait for it
tensors.py     every PyTorch call, passed through those rules
runtime.py     torch.cuda's answers, optimizers, autocast and torch.compile
kernels.py     Triton launches, sent to the interpreter
pretending.py  `pretend_card`, which puts all of it in place and takes it away again
"""

from tests.pretend.card import CARDS, Card
from tests.pretend.pretending import pretend_card

__all__ = ["CARDS", "Card", "pretend_card"]
