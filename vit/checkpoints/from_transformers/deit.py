"""transformers' DeiT. It always has the distillation token, but only one of its classes has a head for that."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.from_transformers import vit
from vit.checkpoints.from_transformers.model_type import IMAGENET_COLOURS
from vit.checkpoints.layouts import Joined, Layout
from vit.variants.deit import DeiTConfig

NAMES = vit.NAMES | {"cls_token": Joined(("embeddings.cls_token", "embeddings.distillation_token"), dim=1)}
TWO_HEADS = {"head.0": "cls_classifier", "head.1": "distillation_classifier"}


def _config(settings: dict[str, Any], num_classes: int) -> DeiTConfig:
    has_one_head = settings["architecture"] == "DeiTForImageClassification"
    return DeiTConfig(**vit.config_fields(settings, num_classes), distilled=not has_one_head)


DEIT = replace(
    vit.VIT,
    architectures=("DeiTModel", "DeiTForImageClassification", "DeiTForImageClassificationWithTeacher"),
    prefix="deit.",
    config=_config,
    layout=lambda config: Layout(TWO_HEADS | NAMES),
    processor="DeiT",
    usual_colours=IMAGENET_COLOURS,
)
