"""All that a trainer needs to continue, in one safetensors file that is replaced in one step.

Its tensors are named "model/WEIGHT", "best/WEIGHT" and, for example, "AdamW/PARAMETER/exp_avg".
Its metadata holds the rest as JSON. No random state is stored: each epoch seeds itself.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from vit.checkpoints.fine_tuning import frozen_names
from vit.checkpoints.weights import Weights, weights_mismatch
from vit.files import write_tensors
from vit.training.loop import Trainer
from vit.training.migrations import frozen_in_version_1, lift_resume_file
from vit.training.plan import first_difference

RESUME_VERSION = 2  # Files of version 1 do not say so.

# What each optimizer keeps for a parameter. "step" is one number, and the rest have the parameter's shape.
STATE_KEYS = {"AdamW": {"step", "exp_avg", "exp_avg_sq"}, "SGD": {"momentum_buffer"}, "Muon": {"momentum"}}

States = dict[str, dict[str, Tensor]]  # one optimizer's: a parameter's name -> its state


def save_trainer(trainer: Trainer, path: Path, settings: dict[str, Any] | None = None) -> None:
    """`settings` tie the file to its run: `restore_trainer` refuses it if it is given others."""
    tensors = {f"model/{name}": x for name, x in trainer.model.state_dict().items()}
    tensors |= {f"best/{name}": x for name, x in trainer.best_weights.items()}
    for optimizer in trainer.optimizers:
        for name, parameter in _parameters_of(optimizer, trainer.model).items():
            for key, x in optimizer.state.get(parameter, {}).items():
                tensors[f"{type(optimizer).__name__}/{name}/{key}"] = x
    notes = {
        "format_version": RESUME_VERSION,
        "history": trainer.history,
        "scaler": trainer.scaler.state_dict(),
        "frozen": frozen_names(trainer.model),
        "settings": settings or {},
    }
    write_tensors(path, tensors, {name: json.dumps(note) for name, note in notes.items()})


def freeze_as_before(model: nn.Module, path: Path) -> None:
    """Freeze what was frozen when the file was saved. This comes before a trainer builds its optimizers."""
    with naming_failures(path):
        notes = _read_notes(path)
        frozen = set(notes["frozen"] if "format_version" in notes else frozen_in_version_1(model))
    for name, parameter in model.named_parameters():
        if name in frozen:
            parameter.requires_grad_(False)


def restore_trainer(trainer: Trainer, path: Path, settings: dict[str, Any] | None = None) -> None:
    """Everything is checked first: a fused optimizer that is given a state of the wrong shape crashes Python."""
    with naming_failures(path):
        parts, notes = _read(path, trainer.model)
        _restore(trainer, parts, notes, settings or {})


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error})") from error
    except KeyError as error:
        raise ValueError(f"cannot resume from {path}: it lacks {error}") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot resume from {path}: {error}") from error


def _read_notes(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        notes = {name: json.loads(note) for name, note in (file.metadata() or {}).items()}
    if notes.get("format_version", 1) > RESUME_VERSION:
        raise ValueError("it is from a newer version: upgrade vit-from-scratch")
    return notes


def _read(path: Path, model: nn.Module) -> tuple[dict[str, Weights], dict[str, Any]]:
    """The tensors, grouped by the first part of their names, and the notes."""
    notes = _read_notes(path)
    parts: dict[str, Weights] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            part, _, name = key.partition("/")
            parts[part][name] = file.get_tensor(key).clone()

    if "format_version" not in notes:
        return lift_resume_file(parts, notes, model)
    return parts, notes


def _restore(
    trainer: Trainer, parts: dict[str, Weights], notes: dict[str, Any], settings: dict[str, Any]
) -> None:
    model = trainer.model
    weights = parts.pop("model", {})
    best_weights = parts.pop("best", {})
    if mismatch := weights_mismatch(model, weights) or weights_mismatch(model, best_weights or weights):
        raise ValueError(f"it is another model's, with {mismatch}")
    if changed := set(notes["frozen"]) ^ set(frozen_names(model)):
        raise ValueError(f"{min(changed)} is frozen in only one of it and the model")
    _check_history(notes["history"], trainer)

    optimizers = {type(optimizer).__name__: optimizer for optimizer in trainer.optimizers}
    if unused := parts.keys() - optimizers.keys():
        raise ValueError(f"it was trained with {min(unused)}, and this run uses {' and '.join(optimizers)}")
    states = {kind: _by_parameter(parts.get(kind, {})) for kind in optimizers}
    for kind, optimizer in optimizers.items():
        _check_states(kind, states[kind], _parameters_of(optimizer, model))
    if settings:
        check_settings(notes["settings"], settings)

    model.load_state_dict(weights)
    trainer.best_weights = best_weights
    trainer.history = notes["history"]
    if notes["scaler"]:
        trainer.scaler.load_state_dict(notes["scaler"])
    for kind, optimizer in optimizers.items():
        # PyTorch knows a parameter by its position in the optimizer.
        positions = {name: index for index, name in enumerate(_parameters_of(optimizer, model))}
        by_position = {positions[name]: state for name, state in states[kind].items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": by_position})


def _parameters_of(optimizer: Optimizer, model: nn.Module) -> dict[str, nn.Parameter]:
    """By name, in the optimizer's order."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    return {names[parameter]: parameter for group in optimizer.param_groups for parameter in group["params"]}


def _by_parameter(tensors: Weights) -> States:
    states: States = defaultdict(dict)
    for full_name, x in tensors.items():
        name, _, key = full_name.rpartition("/")
        states[name][key] = x
    return states


def _check_states(kind: str, states: States, parameters: dict[str, nn.Parameter]) -> None:
    """A parameter may have no state, since one that never had a gradient gets none."""
    if not states:
        raise ValueError(f"it was not trained with {kind}, which this run uses")
    for name, state in states.items():
        if name not in parameters:
            raise ValueError(f"{kind} trained {name} there, and does not in this run")
        found = {key: x.shape for key, x in state.items()}
        wanted = {key: () if key == "step" else parameters[name].shape for key in STATE_KEYS[kind]}
        if found != wanted:
            raise ValueError(f"{kind}'s state for {name} does not fit that parameter")


def check_settings(stored: dict[str, Any], settings: dict[str, Any]) -> None:
    """A setting that the file does not have is newer than the file, and so cannot be compared."""
    for key in stored:
        if difference := first_difference(key, settings.get(key), stored[key]):
            name, now, before = difference
            raise ValueError(f"it was trained with {name} {before}, and this run has {now}")


def _check_history(history: list[dict[str, Any]], trainer: Trainer) -> None:
    keys = ["train_loss", "seconds"]
    if trainer.validation is not None:
        keys.append("validation_loss")
    if trainer.keeps_best:
        keys.append(f"validation_{trainer.chosen_by}")
    for epoch in history:
        if not all(isinstance(epoch[key], int | float) for key in keys):
            raise ValueError("its history holds something other than numbers")
