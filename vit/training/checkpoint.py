"""All that a trainer needs to continue, in one safetensors file that is replaced in one step.

No random state is stored: each epoch seeds itself.
"""

import json
from collections import defaultdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from vit.files import write_tensors
from vit.training.loop import Epoch, Trainer


def save_checkpoint(trainer: Trainer, path: Path) -> None:
    parts = {"model": trainer.model.state_dict(), "best": trainer.best_weights}
    for number, optimizer in enumerate(trainer.optimizers):
        for index, state in optimizer.state_dict()["state"].items():
            parts[f"optimizer{number}.{index}"] = state
    tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
    notes = {"history": trainer.history, "scaler": trainer.scaler.state_dict()}
    write_tensors(path, tensors, {name: json.dumps(note) for name, note in notes.items()})


def restore_checkpoint(trainer: Trainer, path: Path) -> None:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            notes = {name: json.loads(note) for name, note in file.metadata().items()}
            for key in file.keys():  # noqa: SIM118 (not a dict)
                part, name = key.split("/")
                parts[part][name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error})") from error

    trainer.model.load_state_dict(parts["model"])
    trainer.best_weights = parts["best"]
    trainer.history = [Epoch(*epoch) for epoch in notes["history"]]
    if notes["scaler"]:
        trainer.scaler.load_state_dict(notes["scaler"])
    for number, optimizer in enumerate(trainer.optimizers):
        prefix = f"optimizer{number}."
        state = {
            int(part.removeprefix(prefix)): named for part, named in parts.items() if part.startswith(prefix)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
