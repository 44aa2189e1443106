"""What must be known about one of transformers' model types, to read its checkpoints or to write them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vit.checkpoints.layouts import Layout
from vit.checkpoints.weights import Weights, rename

IMAGENET_COLOURS = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@dataclass(frozen=True)
class ModelType:
    architectures: tuple[str, ...]  # the classes whose checkpoints load, with the bare one first
    prefix: str  # what a class with a head puts before the names of the body's weights
    defaults: dict[str, Any]  # the settings that config.json may leave out
    config: Callable[[dict[str, Any], int], Any]  # from the settings and the number of classes to our config
    layout: Callable[[Any], Layout]  # for our config, with the published names and without the prefix
    # From the names that `save_pretrained(save_original_format=False)` writes to the published ones.
    respellings: dict[str, str]
    unused: tuple[str, ...]  # Weights with one of these in their name are never read.
    processor: str  # the kind of image processor, where the checkpoint names none
    usual_colours: dict[str, Any]  # for a checkpoint that has no processor at all
    # An architecture has labels if one of these is in its name.
    labelled: tuple[str, ...] = ("ForImageClassification",)

    def is_unused(self, name: str) -> bool:
        return any(part in name for part in self.unused)

    def our_weights(self, weights: Weights, config: Any) -> Weights:
        weights = {
            name.removeprefix(self.prefix): tensor.float() if tensor.is_floating_point() else tensor
            for name, tensor in weights.items()
        }
        return self.layout(config).to_ours(rename(weights, self.respellings))

    def their_weights(self, weights: Weights, config: Any) -> Weights:
        """As the class with a head stores them, or as the bare class does if there are no classes."""
        layout, prefix = self.layout(config), self.prefix if config.num_classes else ""
        head = {name: tensor for name, tensor in weights.items() if name.startswith("head.")}
        body = layout.to_theirs({name: tensor for name, tensor in weights.items() if name not in head})
        return {prefix + name: tensor for name, tensor in body.items()} | layout.to_theirs(head)
