"""All that a trainer needs to continue, in one safetensors file that is replaced in one step.

No random state is stored: each epoch seeds itself.
"""

import json
from collections import defaultdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from vit.checkpoints.migrations import format_1_parameters, rename_weights
from vit.files import write_tensors
from vit.training.loop import Trainer


def save_trainer(trainer: Trainer, path: Path) -> None:
    parts = {"model": trainer.model.state_dict(), "best": trainer.best_weights}
    for number, optimizer in enumerate(trainer.optimizers):
        order = _stored_order(trainer.model, optimizer)
        for index, state in optimizer.state_dict()["state"].items():
            parts[f"optimizer{number}.{order.index(index)}"] = state
    tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
    notes = {"history": trainer.history, "scaler": trainer.scaler.state_dict()}
    write_tensors(path, tensors, {name: json.dumps(note) for name, note in notes.items()})


def _stored_order(model: nn.Module, optimizer: Optimizer) -> list[int]:
    """The optimizer's indices in the file's order, which within each group is that of format 1."""
    rank = {model.get_parameter(name): place for place, name in enumerate(format_1_parameters(model))}
    keys = [
        (number, rank[parameter])
        for number, group in enumerate(optimizer.param_groups)
        for parameter in group["params"]
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def restore_trainer(trainer: Trainer, path: Path) -> None:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            notes = {name: json.loads(note) for name, note in file.metadata().items()}
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, name = key.split("/")
                parts[part][name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error})") from error

    trainer.model.load_state_dict(rename_weights(parts["model"]))
    trainer.best_weights = rename_weights(parts["best"])
    trainer.history = [
        epoch
        if isinstance(epoch, dict)
        else dict(zip(("train_loss", "validation_loss", "validation_accuracy", "seconds"), epoch))
        for epoch in notes["history"]
    ]
    if notes["scaler"]:
        trainer.scaler.load_state_dict(notes["scaler"])
    for number, optimizer in enumerate(trainer.optimizers):
        prefix = f"optimizer{number}."
        order = _stored_order(trainer.model, optimizer)
        state = {
            order[int(part.removeprefix(prefix))]: named
            for part, named in parts.items()
            if part.startswith(prefix)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
