"""A model as timm and transformers would build it: of their stock layers, and for one size of image."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from vit.checkpoints.loadable import check_loadable
from vit.checkpoints.weights import Weights
from vit.classifier import Classifier
from vit.model import ViT
from vit.model.positions import resize_positions
from vit.preprocessing import FULL_RANGE, Preprocessing
from vit.registry import task_name
from vit.units import InUnits
from vit.variants import family_of
from vit.variants.crossvit import CrossViT
from vit.variants.dinov2 import DINOv2Config
from vit.variants.pit import PiT
from vit.variants.stages import StagedConfig, pyramid
from vit.variants.swin import SwinConfig

TABLES = ("learned", "sincos", "none")  # the kinds of position that are a table which is added to the tokens


class InexpressibleError(ValueError):
    """The message names what the other library lacks."""


class Stock(NamedTuple):
    family: str
    config: Any
    weights: Weights  # under our names


def as_stock(model: Classifier, families: Collection[str], tasks: Collection[str]) -> Stock:
    """`families` and `tasks` are those that the library has."""
    if (task := task_name(model)) not in tasks:
        raise InexpressibleError(f"a model of the task {task}")
    family = family_of(model.config)
    if family == "adaptable":  # Its other settings are refused below.
        family = "vit"
    if family not in families:
        raise InexpressibleError(f"the family {family}")
    _refuse_our_own_ideas(model.config)
    check_loadable(model)

    weights = model.state_dict()
    if isinstance(model.head, InUnits):
        weights = {name: x for name, x in weights.items() if not name.startswith("head.")}
        weights |= model.head.folded().state_dict(prefix="head.")
    return _at_its_size(model, Stock(family, model.config, weights))


def _refuse_our_own_ideas(config: Any) -> None:
    settings = vars(config)
    ideas = {
        "token merging": settings.get("merge"),
        "pruned heads and units": settings.get("kept_heads"),
        "the depthwise MLP": settings.get("mlp") == "depthwise",
        "overlapping patches": settings.get("patch_overlap"),
        f"{settings.get('positions')} positions": settings.get("positions", "learned") not in TABLES,
        f"images of {config.channels} channels": config.channels not in (1, 3),
        "features that join the class token and the mean patch": (
            isinstance(config, DINOv2Config) and config.pool_patches and not config.num_classes
        ),
    }
    refuse(ideas)


def refuse(ideas: dict[str, Any]) -> None:
    """Each idea's name, and whether the model has it."""
    for idea, is_used in ideas.items():
        if is_used:
            raise InexpressibleError(idea)


def _at_its_size(model: Classifier, stock: Stock) -> Stock:
    """We resize the positions as the model runs. Other libraries need them at the size of the images."""
    height, width = model.preprocessing.size
    if isinstance(model, CrossViT):  # Its branches resize the image instead.
        refuse({"a CrossViT at another size than its config's": model.config.image_shape != (height, width)})
    if isinstance(model, ViT):  # SigLIP leaves out the pixels that fill no patch.
        height, width = (side - side % model.config.patch_size for side in (height, width))
    config = replace(stock.config, image_size=height if height == width else (height, width))

    weights = dict(stock.weights)
    if isinstance(model, ViT):
        table = model.positions(config.grid)
        if table.ndim == 0:  # no positions at all
            rows = model.cls_token.shape[1] + config.grid[0] * config.grid[1]
            table = table.expand(1, rows, config.dim)
        weights["pos_embed"] = table
    elif isinstance(model, PiT):
        grid = config.grid_for(height, width)
        weights["pos_embed"] = resize_positions(model.pos_embed, model.grid, grid, antialias=True)
    elif isinstance(config, SwinConfig):
        refuse({"this Swin's windows at this size": swin_windows(config) != swin_windows(stock.config)})
    return Stock(stock.family, config, weights)


def one_mlp_ratio(config: StagedConfig) -> int:
    first, *others = set(config.mlp_ratios or [4])
    refuse({"stages with different mlp_ratios": others})
    return first


def refuse_odd_swin(config: SwinConfig, pad_before_shift: bool) -> None:
    """`pad_before_shift` is the library's way."""
    doubling = tuple(config.dims[0] * 2**stage for stage in range(len(config.dims)))
    is_padded = any(
        math.ceil(side / level.stride) % size
        for level, window in zip(pyramid(config), swin_windows(config))
        for side, size in zip(config.image_shape, window)
    )
    pads_otherwise = is_padded and config.pad_before_shift != pad_before_shift
    refuse(
        {
            "a Swin whose stages do not double in width": config.dims != doubling,
            f"a Swin with pad_before_shift={config.pad_before_shift} at this size": pads_otherwise,
        }
    )


def swin_windows(config: SwinConfig) -> list[tuple[int, int]]:
    return [config.stage_window(stage) for stage in range(len(config.dims))]


def preprocessing_notes(ours: Preprocessing, library: str, margin_rounding: str) -> list[str]:
    """Where the library's way from a file to a tensor is not ours, and cannot be made so."""
    notes = []
    rounds_a_margin = ours.keep_proportions or any((a - b) % 2 for a, b in zip(ours.resize, ours.size))
    if rounds_a_margin and ours.margin_rounding != margin_rounding:
        notes.append(
            f"{library} halves an odd margin in its own way, so it crops some photos one pixel aside."
        )
    if ours.grey_range not in (None, FULL_RANGE):
        black, white = ours.grey_range
        notes.append(f"Bring 16-bit images to 8 bits first, with {black} as black and {white} as white.")
    return notes
