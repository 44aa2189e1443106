"""Small things that every format needs."""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from copy import deepcopy

import torch
from torch import Tensor

from vit.backends import set_backend
from vit.classifier import Classifier
from vit.speed.acceleration import unwrapped

Arguments = dict[str, Tensor]  # a model's arguments by name, in their order
Reader = Callable[[Arguments], list[Tensor]]  # an export, loaded by its own library


def plain_copy(model: Classifier) -> Classifier:
    """A copy as it is exported: on the CPU, in fp32 and eval mode, and with PyTorch's own operations alone."""
    model = unwrapped(model)
    if not isinstance(model, Classifier):
        raise ValueError(
            f"cannot export a {type(model).__name__}: give a name, a folder, or a model such as vit.load returns"
        )
    copy = deepcopy(model).to("cpu", torch.float32)
    set_backend(copy, "auto")
    return copy.eval().requires_grad_(False)


@contextmanager
def seeded() -> Iterator[None]:
    """The same random numbers every time. Whoever draws next gets what they would have got without this."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Other libraries print, log and warn about their own affairs. What they get wrong, the check finds."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(level)


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
