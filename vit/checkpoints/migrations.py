"""From what earlier versions stored to what today's models have.

Format 1 kept LayerScale's factors inside the last layer of each branch, and mutual attention's
cross-attention beside its block. It never trained LocalViT's last feed-forward.
"""

import re

from torch import Tensor, nn

from vit.checkpoints.weights import rename
from vit.variants.localvit import LocalViT

FORMAT_1_NAMES = {
    r"\battn\.proj\.gamma$": "ls1.gamma",
    r"\bmlp\.fc2\.gamma$": "ls2.gamma",
    r"\b(fusion\.(?:image|table))\.cross\.": r"\1.across.attn.",
}

# Where format 1 had the parameters that have moved since: those that match, straight after the one named.
FORMAT_1_PLACES = {
    r"(.*\.across)\.attn\..*": r"\1.mlp.fc2.bias",
    r"(.*)\.ls1\.gamma": r"\1.attn.proj.bias",
    r"(.*)\.ls2\.gamma": r"\1.mlp.fc2.bias",
}


def rename_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1's weights under today's names. Names that are already today's stay as they are."""
    return rename(weights, FORMAT_1_NAMES)


def format_1_parameters(model: nn.Module) -> list[str]:
    """Today's names of the parameters that format 1 trained, in the order in which it listed them.

    Its resume file knows a parameter's optimiser state only by that position.
    """
    parameters = dict(model.named_parameters())
    names = list(parameters)
    for pattern, place in FORMAT_1_PLACES.items():
        names = _moved(names, pattern, place)
    trained = {parameter for parameter in model.parameters() if parameter.requires_grad}
    for module in model.modules():
        if isinstance(module, LocalViT):
            trained -= set(module.blocks[-1].get_submodule("local").parameters())
    return [name for name in names if parameters[name] in trained]


def _moved(names: list[str], pattern: str, place: str) -> list[str]:
    staying = []
    followers: dict[str, list[str]] = {}
    for name in names:
        if match := re.fullmatch(pattern, name):
            followers.setdefault(match.expand(place), []).append(name)
        else:
            staying.append(name)

    ordered = []
    for name in staying:
        ordered += [name, *followers.get(name, [])]
    return ordered
