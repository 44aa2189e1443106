"""`pretend_card`, which puts every part in place and takes it away again."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch

from tests.pretend import kernels, runtime
from tests.pretend.card import CARDS, Card
from tests.pretend.tensors import PretendTensors


@contextmanager
def pretend_card(kind: str = "H100", /, **changes: Any) -> Iterator[Card]:
    """Inside, PyTorch finds this card. `changes` are fields of `Card`, such as `free_memory=2**30`."""
    if kind not in CARDS:
        raise ValueError(f"unknown card {kind!r}: choose from {', '.join(CARDS)}")
    card = Card(**CARDS[kind] | changes)
    tensors = PretendTensors(card)
    import_module("torch._dynamo")  # It keeps references into torch.cuda, which must be the real ones.

    replacements = [
        *runtime.identity(card),
        *runtime.memory(card),
        *runtime.chance(),
        *runtime.streams_and_graphs(card),
        *runtime.optimizers(),
        *runtime.autocast(),
        *runtime.checkpointing(),
        *runtime.compiler(card),
        *kernels.triton_driver(card),
        *kernels.divert_launches(card),
        (PretendTensors, "innermost", tensors),
        (
            torch.autograd,
            "_engine_run_backward",
            tensors.watching_backward(torch.autograd._engine_run_backward),
        ),
    ]
    with ExitStack() as undo:
        for owner, attribute, replacement in replacements:
            undo.enter_context(patch.object(owner, attribute, replacement))
        with tensors:
            yield card
