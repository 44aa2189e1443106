"""What a run tells its user as it goes."""

import math
from collections.abc import Iterator

import torch

from vit.data.dataset import Splits
from vit.data.grey_range import describe_grey_range
from vit.devices import choose_precision
from vit.diagnosis import compiler_problem
from vit.model import Classifier
from vit.text import counted, number
from vit.training.loop import Epoch, Trainer, validation_scores
from vit.training.plan import Plan
from vit.training.task import Task
from vit_kernels.backends import device_obstacle

MOST_FROZEN_LINES = 5  # A head's epochs take a moment each, and a line for every one would bury the rest.


def introduction(
    plan: Plan, task: Task, model: Classifier, splits: Splits, device: torch.device
) -> Iterator[str]:
    dtype = str(choose_precision(plan.recipe.precision, device)).removeprefix("torch.")
    yield (
        f"Recipe {plan.recipe_name}: {plan.describe_model()}, {count_parameters(model):,} parameters, "
        f"{task.describe_input(model)}, {counted(plan.recipe.epochs, 'epochs')} on {device} in {dtype}. "
        f"{task.describe(plan, splits)}{describe_grey_range(model.preprocessing.grey_range)}"
    )
    if plan.all_data:
        yield "Nothing is set aside for validation, so the last epoch is kept."
        if "test" in splits:
            yield "The test split is still held out and scored. To learn from it too, make it part of train."
    if device.type == "cuda":
        yield from _about_slowness(plan, device)


def count_parameters(model: Classifier) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _about_slowness(plan: Plan, gpu: torch.device) -> Iterator[str]:
    obstacle = device_obstacle(gpu)
    if obstacle and not compiler_problem(gpu):  # which has had a line of its own, with the cure
        yield f"Attention is PyTorch's. Our kernel cannot run: {obstacle}."
    if plan.recipe_name.endswith("-gpu") and torch.cuda.get_device_capability(gpu) < (8, 0):
        yield "This recipe was sized for an H100, and will take longer here. --epochs sets its length."


def epoch_line(plan: Plan, history: list[Epoch]) -> str | None:
    """About the epoch that has just ended, if it gets a line."""
    epochs = plan.recipe.epochs
    every = math.ceil(epochs / MOST_FROZEN_LINES) if plan.freeze else 1
    if len(history) % every and len(history) < epochs:
        return None
    epoch = history[-1]
    parts = [f"train loss {number(epoch['train_loss'])}"]
    if scores := [f"{name} {number(score)}" for name, score in validation_scores(epoch).items()]:
        parts.append(f"validation {' and '.join(scores)}")
    if not plan.freeze:
        parts.append(f"{epoch['seconds']:.1f} s")
    return f"epoch {len(history)}/{epochs}: {', '.join(parts).replace('_', ' ')}"


def kept_line(trainer: Trainer) -> str:
    best = "lowest" if trainer.chosen_by == "loss" else "highest"
    name = trainer.chosen_by.replace("_", " ")
    return f"Keeping epoch {trainer.best_epoch() + 1}, which had the {best} validation {name}."
