"""All that the training loop knows of what is being learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from vit.data.examples import Batch, Examples

Forward = Callable[..., Tensor]  # calls the model, in the job's precision


class Objective(ABC):
    """A loss to train on, and scores to validate with. Its methods run the model through `forward`."""

    # How many random numbers `losses` gets for each example. It draws none itself to augment, so an
    # example is treated alike whichever piece of a batch, or whichever process, it falls to.
    dice = 0
    # How many neighbouring examples must stay in one piece of a batch, because the loss mixes them.
    # None asks for the whole batch, and then gradient accumulation and several processes are refused.
    together: int | None = 1
    # Which of the names that `score` gives chooses the best epoch: the lowest "loss", or the highest of any other.
    chosen_by = "loss"
    # How many examples `measure` gets at once. With None, that follows from the size of their pixels.
    measured_at_once: int | None = None
    # Whether some weights get no gradient. Several processes must know, or they would wait for those gradients.
    has_idle_weights = False

    def order(self, train: Examples, steps: int, batch_size: int, chance: torch.Generator) -> Tensor:
        """Which examples each step of an epoch gets: (steps, batch). By default they are shuffled."""
        shuffled = torch.randperm(len(train), generator=chance)
        return shuffled[: steps * batch_size].view(steps, batch_size)

    def training_module(self, model: nn.Module) -> nn.Module:
        """What `forward` calls in `losses`: the model, or a module around it that returns more."""
        return model

    def measuring_module(self, model: nn.Module) -> nn.Module:
        """What `forward` calls in `measure`."""
        return model

    @abstractmethod
    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        """One loss for each example, in fp32: (batch,). `dice` is (batch, self.dice), uniform in [0, 1).

        The loop divides their sum by the size of the whole batch. That is why gradient accumulation
        and several processes give the same update as one batch.
        """

    def measure(self, forward: Forward, batch: Batch) -> Batch:
        """What `score` needs to know of each validation example. It is kept for all, so it should be small."""
        raise NotImplementedError(f"{type(self).__name__} has no validation scores")

    def score(self, measured: Batch) -> dict[str, float]:
        """The scores of all validation examples: "loss", and any others."""
        raise NotImplementedError(f"{type(self).__name__} has no validation scores")
