"""The training loop. Everything that is trained in this project goes through it."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vit.data.examples import Batch, Examples
from vit.devices import choose_precision
from vit.speed.acceleration import accelerate
from vit.speed.precision import NotFiniteError, autocast
from vit.training import distributed
from vit.training.accumulation import own_pieces
from vit.training.gradient_checkpointing import checkpointed
from vit.training.objective import Objective
from vit.training.optimizers import make_optimizers
from vit.training.recipe import Recipe
from vit.training.runner import measure_all

# An epoch's "train_loss", each of the objective's scores as "validation_loss" and so on, and its "seconds".
Epoch = dict[str, float]


class Trainer:
    """`Trainer(model, train, validation, objective, recipe).fit()`. The model and the examples share a device."""

    def __init__(
        self,
        model: nn.Module,
        train: Examples,
        validation: Examples | None,
        objective: Objective,
        recipe: Recipe,
        seed: int = 0,
    ) -> None:
        if not isinstance(objective, Objective):
            raise TypeError(f"Trainer's fourth argument is an Objective, not {objective!r}")
        if validation is None and recipe.needs_validation:
            raise ValueError(
                "patience, plateau and keep_best follow a validation score, so they need validation examples"
            )
        self.model = model
        self.train = train
        self.validation = validation
        self.objective = objective
        self.recipe = recipe
        self.seed = seed

        self.device = train.device
        self.batch_size = min(recipe.batch_size, len(train))
        self.steps_per_epoch = len(train) // self.batch_size  # The few left over differ in each epoch.
        self.pieces = own_pieces(self.batch_size, recipe.accumulate, objective.together)
        self.history: list[Epoch] = []
        self.keeps_best = bool(recipe.keep_best or recipe.patience)
        self.chosen_by = "loss" if recipe.patience else objective.chosen_by
        self.best_weights: dict[str, Tensor] = {}  # on the CPU, where they take none of a GPU's memory
        self.first_step_seconds = 0.0  # with compilation, if there is any
        self.advice = "Try a lower rate"  # for a loss that is not finite. Each command words its own.

        self.optimizers = make_optimizers(model, recipe)
        self.dtype = choose_precision(recipe.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        # A CUDA graph overwrites its gradients, so it cannot add up several pieces or processes.
        graphs = len(self.pieces) == 1 and not distributed.active()
        module = objective.training_module(model)
        if recipe.gradient_checkpointing:
            module = checkpointed(module)
        self.module = accelerate(module, graphs, compile=bool(recipe.compile))
        self.shared: DistributedDataParallel | None = None
        if distributed.active():
            idle = objective.has_idle_weights
            self.shared = DistributedDataParallel(self.module, find_unused_parameters=idle)

    @property
    def is_in_half_precision(self) -> bool:
        return self.dtype != torch.float32

    def fit(
        self, after_epoch: Callable[[], None] = lambda: None, after_step: Callable[[], None] = lambda: None
    ) -> list[Epoch]:
        """Train from wherever `history` has got to, and leave the model in eval mode."""
        while len(self.history) < self.recipe.epochs and not self.out_of_patience():
            start = time.perf_counter()
            epoch = {"train_loss": self.train_epoch(len(self.history), after_step)}
            for name, score in self.validate().items():
                epoch[f"validation_{name}"] = score
            epoch["seconds"] = time.perf_counter() - start
            self.history.append(epoch)

            if self.keeps_best and self.would_keep_latest():
                self.best_weights = {
                    name: x.to("cpu", copy=True) for name, x in self.model.state_dict().items()
                }
            after_epoch()
        if self.best_weights:
            self.model.load_state_dict(self.best_weights)
        self.model.eval()
        return self.history

    @torch.enable_grad()
    def train_epoch(self, epoch: int, after_step: Callable[[], None]) -> float:
        """One pass over the training examples. It returns their mean loss."""
        order, dice = self.shuffle(epoch)
        batches = self.train.batches([indices[piece] for indices in order for piece in self.pieces])

        self.module.train()
        start = time.perf_counter()
        total = torch.zeros((), device=self.device)
        for step in range(self.steps_per_epoch):
            # Gradient accumulation: the pieces' gradients add up to the whole batch's.
            for piece in self.pieces:
                total += self.backward(next(batches), dice[step, piece], is_last=piece is self.pieces[-1])
            self.update(epoch * self.steps_per_epoch + step)

            if step % 50 == 0:  # Reading the loss makes Python wait for the GPU, so not at every step.
                self.check_finite(distributed.add_up(total.clone()).item())
                self.first_step_seconds = self.first_step_seconds or time.perf_counter() - start
            after_step()
        return self.check_finite(distributed.add_up(total).item() / self.steps_per_epoch)

    def shuffle(self, epoch: int) -> tuple[Tensor, Tensor]:
        """Each step's examples, (steps, batch), and the objective's random numbers, (steps, batch, dice).

        All chance in an epoch follows from the seed and the epoch's number, so a resumed run repeats it
        exactly. The order and the dice are the same in every process, and dropout is each one's own.
        """
        seeds = np.random.SeedSequence([self.seed, epoch]).generate_state(1 + distributed.world_size())
        shared_seed, *own_seeds = seeds.tolist()
        torch.manual_seed(own_seeds[distributed.rank()])
        chance = torch.Generator().manual_seed(shared_seed)

        order = self.objective.order(self.train, self.steps_per_epoch, self.batch_size, chance)
        dice = torch.rand(*order.shape, self.objective.dice, generator=chance)
        return order.to(self.device), dice.to(self.device)

    def backward(self, piece: Batch, dice: Tensor, is_last: bool) -> Tensor:
        """Add one piece's part to the gradients, and return its part of the whole batch's mean loss."""
        # Processes exchange their gradients only once for each update, with the last piece.
        with nullcontext() if is_last or self.shared is None else self.shared.no_sync():
            loss = self.objective.losses(self.forward, piece, dice).sum() / self.batch_size
            # DistributedDataParallel averages over processes, and a sum is wanted.
            self.scaler.scale(loss * distributed.world_size()).backward()
        return loss.detach()

    def forward(self, *inputs: Tensor) -> Tensor:
        with autocast(self.model, self.dtype):
            return self.module(*inputs) if self.shared is None else self.shared(*inputs)

    def update(self, step: int) -> None:
        if self.recipe.plateau:
            share = after_plateaus(self.validation_losses(), self.recipe.plateau)
        else:
            share = schedule(step, self.recipe.epochs * self.steps_per_epoch, self.recipe.warmup)
        rate = self.recipe.learning_rate * share
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("boost", 1)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def validate(self) -> dict[str, float]:
        """The objective's scores on the validation examples, if there are any."""
        # Each process has BatchNorm statistics of its own. The first one's are saved, so every score uses those.
        for buffer in self.model.buffers():
            distributed.copy_from_first(buffer)
        if self.validation is None:
            return {}
        try:
            measured = measure_all(
                self.objective.measuring_module(self.model),
                self.validation,
                self.objective.measure,
                self.recipe.precision,
                batch_size=self.objective.measured_at_once,
            )
        except NotFiniteError as error:
            raise self.diverged(math.nan) from error
        scores = self.objective.score(measured)
        self.check_finite(scores["loss"])
        return scores

    def validation_losses(self) -> list[float]:
        return [epoch["validation_loss"] for epoch in self.history]

    def best_epoch(self) -> int:
        """Counted from 0. Of epochs with the same score, it is the one with the lowest loss."""
        sign = 1 if self.chosen_by == "loss" else -1
        ranks = [
            (sign * epoch[f"validation_{self.chosen_by}"], epoch["validation_loss"]) for epoch in self.history
        ]
        return ranks.index(min(ranks))

    def would_keep_latest(self) -> bool:
        """Whether the latest epoch's weights would be the result, if training ended now."""
        return not self.keeps_best or self.best_epoch() == len(self.history) - 1

    def out_of_patience(self) -> bool:
        if not self.recipe.patience or not self.history:
            return False
        return len(self.history) - 1 - self.best_epoch() >= self.recipe.patience

    def check_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise self.diverged(loss)
        return loss

    def diverged(self, loss: float) -> ValueError:
        return ValueError(f"the loss became {loss} in epoch {len(self.history) + 1}. {self.advice}")


def validation_scores(epoch: Epoch) -> dict[str, float]:
    """An epoch's validation scores, under the objective's names for them."""
    return {
        name.removeprefix("validation_"): score
        for name, score in epoch.items()
        if name.startswith("validation_")
    }


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the full learning rate: a line up during the warm-up, then a line down towards 0."""
    rising = max(1, round(warmup * steps))
    return min((step + 1) / rising, (steps - step) / (steps - rising + 1))


def after_plateaus(losses: list[float], patience: int) -> float:
    """The other schedule: a tenth as much whenever the loss has not fallen for more than `patience` epochs."""
    share = 1.0
    best = math.inf
    waited = 0
    for loss in losses:
        waited = 0 if loss < best else waited + 1
        best = min(best, loss)
        if waited > patience:
            share = max(share / 10, 1e-3)
            waited = 0
    return share


def advise_lower_rate(trainer: Trainer, for_fp32: str) -> None:
    """For a command that has --out and --set. `for_fp32` says how it goes on in that precision."""
    rate = trainer.recipe.learning_rate / 10
    trainer.advice = f"Start again in another --out with a lower rate (--set learning_rate={rate:g})"
    if trainer.is_in_half_precision:
        trainer.advice += f", or {for_fp32}"
