"""Whether a model reads images or something else."""

from contextlib import suppress

from torch import nn

from vit.checkpoints.loading import find_stored_task
from vit.data.medium import IMAGES, Medium
from vit.defaults import DEFAULT_CLASSIFIER
from vit.files import PathLike
from vit.registry import DEFAULT_TASK, find_task, task_of


def medium_of(model: nn.Module | PathLike) -> Medium:
    """Which files a model reads. That is known before its weights are fetched."""
    if isinstance(model, nn.Module):
        return task_of(model).medium
    if model != DEFAULT_CLASSIFIER:
        with suppress(ValueError):  # Loading it says what is wrong.
            return find_task(find_stored_task(model) or DEFAULT_TASK).medium
    return IMAGES


def require_medium(model: nn.Module | PathLike, wanted: Medium, purpose: str) -> None:
    if (own := medium_of(model)) != wanted:
        raise ValueError(f"this model reads {own.plural}, and {purpose} needs one that reads {wanted.plural}")
