"""The training loop. Everything that is trained in this project goes through it."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vit.data.augment import DICE, augment
from vit.data.examples import Examples
from vit.devices import choose_precision
from vit.speed.acceleration import accelerate
from vit.speed.precision import NotFiniteError, autocast
from vit.training import distributed
from vit.training.evaluation import compute_outputs, model_input
from vit.training.optimizers import make_optimizers
from vit.training.recipes import Recipe


class Epoch(NamedTuple):
    train_loss: float  # on augmented images and smoothed labels, so usually above the validation loss
    validation_loss: float
    validation_accuracy: float
    seconds: float


class Trainer:
    """`Trainer(model, train, validation, recipe).fit()`. The model and the examples share a device."""

    def __init__(
        self,
        model: nn.Module,
        train: Examples,
        validation: Examples | None,
        classes: int,
        recipe: Recipe,
        seed: int = 0,
    ) -> None:
        self.model, self.train, self.validation = model, train, validation
        self.classes, self.recipe, self.seed = classes, recipe, seed
        self.device = train.labels.device
        self.batch_size = min(recipe.batch_size, len(train))
        self.steps_per_epoch = len(train) // self.batch_size  # the few left over differ in each epoch
        self.pieces = _my_pieces(self.batch_size, recipe.accumulate)
        self.history: list[Epoch] = []
        self.best_weights: dict[str, Tensor] = {}
        self.first_step_seconds = 0.0  # with compilation, if there is any

        self.optimizers = make_optimizers(model, recipe)
        self.dtype = choose_precision(recipe.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        counts = train.labels.bincount(minlength=classes).clamp(min=1)
        self.class_weights = len(train) / (classes * counts) if recipe.class_weights else None

        self.shared = DistributedDataParallel(model) if distributed.active() else None
        self.forward: Callable[..., Tensor] = model if self.shared is None else self.shared
        if recipe.compile and self.device.type == "cuda":
            self.forward = accelerate(
                self.shared or model, graphs=self.shared is None and len(self.pieces) == 1
            )
        elif recipe.compile:
            self.forward = torch.compile(self.forward)

    def fit(
        self, after_epoch: Callable[[], None] = lambda: None, after_step: Callable[[], None] = lambda: None
    ) -> list[Epoch]:
        """Train from wherever `history` has got to, and leave the model in eval mode."""
        while len(self.history) < self.recipe.epochs and not self.out_of_patience():
            start = time.perf_counter()
            train_loss = self.train_epoch(len(self.history), after_step)
            self.history.append(Epoch(train_loss, *self.validate(), time.perf_counter() - start))
            if self.recipe.patience and self.best_epoch() == len(self.history) - 1:
                self.best_weights = {name: x.clone() for name, x in self.model.state_dict().items()}
            after_epoch()
        if self.best_weights:
            self.model.load_state_dict(self.best_weights)
        self.model.eval()
        return self.history

    @torch.enable_grad()
    def train_epoch(self, epoch: int, after_step: Callable[[], None]) -> float:
        # All chance in an epoch follows from (seed, epoch), so a resumed run repeats it exactly.
        # The order and the dice are the same in every process; dropout is each one's own.
        shared_seed, *own_seeds = np.random.SeedSequence([self.seed, epoch]).generate_state(
            1 + distributed.world_size()
        )
        torch.manual_seed(int(own_seeds[distributed.rank()]))
        chance = torch.Generator().manual_seed(int(shared_seed))
        order = torch.randperm(len(self.train), generator=chance)[: self.steps_per_epoch * self.batch_size]
        batches = order.view(self.steps_per_epoch, self.batch_size).to(self.device)
        dice = torch.rand(*batches.shape, DICE, generator=chance).to(self.device)
        inputs = self.train.batches([batch[piece] for batch in batches for piece in self.pieces])

        self.model.train()
        start, total = time.perf_counter(), torch.zeros((), device=self.device)
        for step, batch in enumerate(batches):
            for piece in self.pieces:
                last = piece is self.pieces[-1]  # GPUs exchange their gradients only once for each update
                with nullcontext() if last or self.shared is None else self.shared.no_sync():
                    loss = self.loss(next(inputs), batch[piece], dice[step, piece])
                    # DistributedDataParallel averages over processes, and a sum is wanted.
                    self.scaler.scale(loss * distributed.world_size()).backward()
                total += loss.detach()
            self.update(epoch * self.steps_per_epoch + step)

            if step % 50 == 0:  # Reading the loss makes Python wait for the GPU, so not at every step.
                self.check_finite(distributed.add_up(total.clone()).item())
                self.first_step_seconds = self.first_step_seconds or time.perf_counter() - start
            after_step()
        return self.check_finite(distributed.add_up(total).item() / self.steps_per_epoch)

    def loss(self, inputs: Tensor, chosen: Tensor, dice: Tensor) -> Tensor:
        """The chosen examples' part of the whole batch's mean loss."""
        targets = F.one_hot(self.train.labels[chosen], self.classes).float()
        if self.train.preprocessing:
            inputs, targets = augment(inputs.float(), targets, dice, self.recipe)
        with self.autocast():
            logits = self.forward(model_input(self.train, inputs), *self.train.beside(chosen))
        losses = self.losses(logits.float(), targets, inputs)
        if self.class_weights is not None:
            losses = losses * (targets @ self.class_weights)
        return losses.sum() / self.batch_size

    def losses(self, logits: Tensor, targets: Tensor, pixels: Tensor) -> Tensor:
        return F.cross_entropy(logits, targets, reduction="none", label_smoothing=self.recipe.label_smoothing)

    def autocast(self) -> torch.autocast:
        return autocast(self.model, self.dtype)

    def update(self, step: int) -> None:
        if self.recipe.plateau:
            share = after_plateaus([epoch.validation_loss for epoch in self.history], self.recipe.plateau)
        else:
            share = schedule(step, self.recipe.epochs * self.steps_per_epoch, self.recipe.warmup)
        rate = self.recipe.learning_rate * share
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("boost", 1)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()

    def validate(self) -> tuple[float, float]:
        if self.validation is None:
            return math.nan, math.nan
        for buffer in self.model.buffers():  # BatchNorm's statistics: judge the ones that will be saved
            distributed.copy_from_first(buffer)
        try:
            logits = compute_outputs(self.model, self.validation, precision=self.recipe.precision)
        except NotFiniteError as error:
            raise self.diverged(math.nan) from error
        labels = self.validation.labels
        loss = F.cross_entropy(logits, labels, weight=self.class_weights).item()
        return self.check_finite(loss), (logits.argmax(dim=1) == labels).float().mean().item()

    def best_epoch(self) -> int:
        return min(range(len(self.history)), key=lambda index: self.history[index].validation_loss)

    def out_of_patience(self) -> bool:
        return bool(self.history) and 0 < self.recipe.patience < len(self.history) - self.best_epoch()

    def check_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise self.diverged(loss)
        return loss

    def diverged(self, loss: float) -> ValueError:
        return ValueError(
            f"the loss became {loss} in epoch {len(self.history) + 1}. Start a new run with a lower rate "
            f"(--set learning_rate={self.recipe.learning_rate / 10:g}), or --resume with --precision fp32"
        )


def schedule(step: int, steps: int, warmup: float) -> float:
    """The share of the full learning rate: a line up during the warm-up, then a line down towards 0."""
    rising = max(1, round(warmup * steps))
    return min((step + 1) / rising, (steps - step) / (steps - rising + 1))


def after_plateaus(losses: list[float], patience: int) -> float:
    """The other schedule: a tenth as much whenever the loss has not fallen for more than `patience` epochs."""
    share, best, waited = 1.0, math.inf, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best else (best, waited + 1)
        if waited > patience:
            share, waited = max(share / 10, 1e-3), 0
    return share


def _my_pieces(batch_size: int, accumulate: int) -> list[slice]:
    """This process's parts of a batch. They are cut between pairs, because pairs of images get mixed."""
    pairs, processes = batch_size // 2, distributed.world_size()
    if pairs < processes:
        raise ValueError(f"a batch of {batch_size} is too small for {processes} processes")
    each = min(accumulate, pairs // processes)
    cuts = [2 * (pairs * index // (each * processes)) for index in range(each * processes)]
    cuts.append(batch_size)  # An odd one out joins the last piece: BatchNorm cannot take one alone.
    return [
        slice(*cuts[index : index + 2])
        for index in range(distributed.rank() * each, (distributed.rank() + 1) * each)
    ]
