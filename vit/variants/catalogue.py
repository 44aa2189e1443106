"""Every family, and every architecture that has a name."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from vit.model import Classifier, ViT, ViTConfig
from vit.registry import all_tasks
from vit.variants import (
    cait,
    clip,
    cnn,
    coat,
    coat_parallel,
    conv_stem,
    crossvit,
    deepvit,
    deit,
    dinov2,
    localvit,
    pit,
    siglip,
    swin,
    t2t,
)
from vit.variants.adaptable import Adaptable, AdaptableConfig
from vit.variants.minis import minis
from vit.variants.timm_backbone import TimmBackbone, TimmConfig, timm_defaults

# The name in a saved model's config.json -> its config and its model.
FAMILIES: dict[str, tuple[type, type[Classifier]]] = {
    "vit": (ViTConfig, ViT),
    "adaptable": (AdaptableConfig, Adaptable),
    "cait": (cait.CaiTConfig, cait.CaiT),
    "clip": (clip.CLIPConfig, clip.CLIP),
    "cnn": (cnn.CNNConfig, cnn.CNN),
    "coat": (coat.CoaTConfig, coat.CoaT),
    "coat_parallel": (coat_parallel.ParallelCoaTConfig, coat_parallel.ParallelCoaT),
    "conv_stem": (conv_stem.ConvStemConfig, conv_stem.ConvStemViT),
    "crossvit": (crossvit.CrossViTConfig, crossvit.CrossViT),
    "deepvit": (deepvit.DeepViTConfig, deepvit.DeepViT),
    "deit": (deit.DeiTConfig, deit.DeiT),
    "dinov2": (dinov2.DINOv2Config, dinov2.DINOv2),
    "localvit": (localvit.LocalViTConfig, localvit.LocalViT),
    "pit": (pit.PiTConfig, pit.PiT),
    "siglip": (siglip.SigLIPConfig, siglip.SigLIP),
    "swin": (swin.SwinConfig, swin.Swin),
    "t2t": (t2t.T2TConfig, t2t.T2T),
    "timm": (TimmConfig, TimmBackbone),
}

NAMED: dict[str, Any] = minis("vit", ViTConfig)
for _module in (cait, clip, cnn, coat, conv_stem, crossvit, deepvit, deit, localvit, pit, siglip, swin, t2t):
    NAMED |= _module.NAMED
NAMED |= coat_parallel.NAMED

SIZES: dict[str, dict[str, Any]] = {
    "tiny": {"dim": 192, "depth": 12, "heads": 3},
    "small": {"dim": 384, "depth": 12, "heads": 6},
    "base": {"dim": 768, "depth": 12, "heads": 12},
    "large": {"dim": 1024, "depth": 24, "heads": 16},
    "huge": {"dim": 1280, "depth": 32, "heads": 16},
}


def named_config(name: str) -> Any:
    """The config of one of our architectures, or else of one of timm's."""
    if (config := own_config(name)) is not None:
        return config
    if "/" in name:
        raise ValueError(f"{name} is a checkpoint, not an architecture: open it with vit.load")
    if name.endswith((".pt", ".pth")):
        raise ValueError(f"{name} is no architecture, and such weights are not read: {_suggestion(name)}")
    if re.fullmatch(r"\w+\.[\w-]+", name):
        raise ValueError(f"for the pretrained weights of {name}, load timm/{name}")
    try:
        defaults = timm_defaults(name)
    except ValueError as error:
        raise ValueError(f"unknown architecture {name!r}: {_suggestion(name)}. {error}") from error
    return TimmConfig(name, tuple(defaults["input_size"][1:]), num_classes=defaults["num_classes"])


def _suggestion(name: str) -> str:
    usual = [f"{kind}_{size}_patch16_224" for kind in ("vit", "deit") for size in SIZES]
    known = [*NAMED, *usual, *(f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large"))]
    known += [name for task in all_tasks() for name in task.architectures]
    if close := [other for other in known if other.startswith(name)] or get_close_matches(name, known):
        return f"did you mean {' or '.join(close[:3])}? Ours are listed in docs/family.md"
    return "ours are listed in docs/family.md, such as vit_base_patch16_224, swin_mini_32 and cnn"


def own_config(name: str) -> Any:
    """The config of one of our architectures, or None."""
    if name in NAMED:
        return NAMED[name]
    sizes = "|".join(SIZES)
    if match := re.fullmatch(rf"(?:vit|deit)_({sizes})(_distilled)?_patch(\d+)_(\d+)(?:_miil)?", name):
        size, distilled, patch_size, image_size = match.groups()
        config_type = deit.DeiTConfig if distilled else ViTConfig
        return config_type(image_size=int(image_size), patch_size=int(patch_size), **SIZES[size])
    if match := re.fullmatch(r"vit_(small|base|large)_patch14_(reg4_)?dinov2", name):
        registers = 4 if match[2] else 0
        return dinov2.DINOv2Config(
            image_size=518, patch_size=14, num_classes=0, registers=registers, **SIZES[match[1]]
        )
    return next((task.architectures[name] for task in all_tasks() if name in task.architectures), None)


def families() -> Iterator[tuple[str, tuple[type, type[Classifier]]]]:
    """FAMILIES, and then the models that belong to a task. A task is imported only if the search gets that far."""
    yield from FAMILIES.items()
    for task in all_tasks():
        yield from task.families.items()


def find_family(name: str) -> tuple[type, type[Classifier]]:
    for family, types in families():
        if family == name:
            return types
    raise ValueError(
        f"unknown model family {name!r}. If it is a variant of yours, call vit.register first, or run "
        "`vit --import FILE.py COMMAND` with the file that does. Otherwise upgrade vit-from-scratch"
    )


def family_of(config: Any) -> str:
    for family, (config_type, _) in families():
        if type(config) is config_type:
            return family

    title = type(config).__name__
    for family, (config_type, _) in FAMILIES.items():
        if (config_type.__module__, config_type.__name__) == (type(config).__module__, title):
            raise ValueError(
                f"{title} was defined again after this model was made, as when a notebook's cell is run twice: "
                f"make a new model with vit.create({family!r}, …) and give it this one's state_dict"
            )
    raise ValueError(f"{title} is not the config of any model that can be built or loaded: see vit.register")
