"""The run folders of earlier versions, lifted to today's form.

This file describes the past. Its rules stay as they are when today's, such as the optimizers' groups, change.
"""

import re
from collections import defaultdict
from typing import Any

from torch import nn

from vit.checkpoints.migrations import format_1_parameters, rename_weights
from vit.checkpoints.weights import Weights

EPOCH_FIELDS = ("train_loss", "validation_loss", "validation_accuracy", "seconds")
MUON_LAYERS = re.compile(r"(^|[._])(blocks|stages|patch_embed\.stem)\.")
SEEDED_AS_IN_VERSION_1 = {"vit.variants.cnn", "vit.variants.timm_backbone"}


def lift_plan(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1 of run.json, which knew two tasks and named neither, to version 2."""
    lifted = dict(stored)
    options = {name: lifted.pop(name, None) for name in ("teacher", "fusion")}
    lifted["options"] = {name: value for name, value in options.items() if value}
    lifted["task"] = "fuse" if options["fusion"] else "classify"
    lifted["columns"] = stored.get("columns", {}) | {"version_1": True}

    # A model that was built from a name was always told its channels, and a name never has a slash.
    model = stored["model"]
    is_from_a_name = model is None or ("channels" in stored["recipe"]["architecture"] and "/" not in model)
    lifted["pretrained"] = not is_from_a_name
    return lifted


def lift_resume_file(
    parts: dict[str, Weights], notes: dict[str, Any], model: nn.Module
) -> tuple[dict[str, Weights], dict[str, Any]]:
    """From the resume file that had no version to version 2.

    It knew a parameter's state only by position: "optimizer0.3" is that of the first optimizer's fourth.
    """
    lifted: dict[str, Weights] = defaultdict(dict)
    lifted["model"] = rename_weights(parts.pop("model", {}))
    lifted["best"] = rename_weights(parts.pop("best", {}))
    used_muon = any(part.startswith("optimizer1.") for part in parts)
    others, muon_groups = _old_groups(model, used_muon)

    for position, name in enumerate(others):
        state = parts.pop(f"optimizer0.{position}", {})
        kind = "SGD" if "momentum_buffer" in state else "AdamW"
        for key, x in state.items():
            lifted[kind][f"{name}/{key}"] = x

    # The first of each of Muon's groups kept the momentum of all, stacked and flattened.
    position = 0
    for names in muon_groups:
        stack = parts.pop(f"optimizer1.{position}")["momentum"]
        shape = model.get_parameter(names[0]).shape
        if stack.shape != (len(names), shape[0], shape[1:].numel()):
            raise ValueError(f"Muon's state for {names[0]} does not fit that parameter")
        for name, momentum in zip(names, stack):
            lifted["Muon"][f"{name}/momentum"] = momentum.view(shape)
        position += len(names)

    if parts:
        raise ValueError("it has the optimizer's state for more parameters than this model has")
    history = [dict(zip(EPOCH_FIELDS, epoch)) for epoch in notes["history"]]
    return lifted, notes | {"history": history, "frozen": frozen_in_version_1(model), "settings": {}}


def check_random_body_is_the_same(model: nn.Module) -> None:
    """For an unfinished run of version 1 on a frozen body of random weights, which only its seed can give back."""
    body = [layer for name, layer in model.named_modules() if not name.startswith("head")]
    variants = {
        type(layer).__module__ for layer in body if type(layer).__module__.startswith("vit.variants.")
    }
    if variants - SEEDED_AS_IN_VERSION_1:
        raise ValueError(
            "cannot resume: this run froze random weights and stopped before saving them, and its seed "
            "now gives this architecture other ones. Start a new run"
        )


def frozen_in_version_1(model: nn.Module) -> list[str]:
    """Its resume file did not list the parameters that it left untrained."""
    trained = set(format_1_parameters(model))
    return [name for name, _ in model.named_parameters() if name not in trained]


def _old_groups(model: nn.Module, used_muon: bool) -> tuple[list[str], list[list[str]]]:
    """The first optimizer's parameters in its order, and Muon's in its groups of equal shape."""
    groups = defaultdict(list)
    muon_groups = defaultdict(list)
    for name in format_1_parameters(model):
        shape = model.get_parameter(name).shape
        is_matrix = len(shape) >= 2 and name.endswith("weight")
        if is_matrix and used_muon and MUON_LAYERS.search(name) and shape[1] > 3:
            muon_groups[shape].append(name)
        else:
            groups[is_matrix, name.startswith("head.")].append(name)
    return [name for names in groups.values() for name in names], list(muon_groups.values())
