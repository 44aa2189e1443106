"""A folder for transformers: ViT, DeiT, DINOv2 and Swin. The names of the weights are in vit/checkpoints/."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vit.checkpoints.from_transformers import MODEL_TYPES, dinov2, swin, vit
from vit.checkpoints.from_transformers.problem_types import TASK_OF
from vit.checkpoints.weights import Weights
from vit.classifier import Classifier
from vit.exporting.checking import MismatchError, check_preprocessing
from vit.exporting.folders import CONFIG, PROCESSOR, write_folder
from vit.exporting.stock import (
    Stock,
    as_stock,
    one_mlp_ratio,
    preprocessing_notes,
    refuse,
    refuse_odd_swin,
    swin_windows,
)
from vit.exporting.tools import Arguments, Reader
from vit.extras import import_extra
from vit.preprocessing import Preprocessing
from vit.registry import task_name

LIBRARY = "transformers"
PURPOSE = "exporting to transformers"
PROBLEM_TYPES = {task: problem for problem, task in TASK_OF.items()}
LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in Pillow's grey

Settings = dict[str, Any]


def _vit(stock: Stock) -> tuple[Settings, Weights]:
    """The settings for config.json, and any weights that their model has and ours lacks."""
    config = stock.config
    settings = _shared(config) | {"model_type": stock.family, "intermediate_size": config.hidden_dim}
    if config.num_classes:
        return settings, {}
    # The bare model puts a layer on the class token, with random weights unless it is given some.
    does_nothing = {
        "pooler.dense.weight": torch.eye(config.dim),
        "pooler.dense.bias": torch.zeros(config.dim),
    }
    return settings | {"pooler_act": "linear"}, does_nothing


def _dinov2(stock: Stock) -> tuple[Settings, Weights]:
    config = stock.config
    refuse(
        {
            "a DINOv2 for images that are not square": len(set(config.image_shape)) > 1,
            f"a DINOv2 with an mlp_ratio of {config.mlp_ratio}": config.hidden_dim % config.dim,
        }
    )
    settings = _shared(config) | _renamed(config, dinov2.SETTINGS)
    settings |= {"mlp_ratio": config.hidden_dim // config.dim, "layerscale_value": float(config.layer_scale)}
    if config.registers:
        settings |= {"model_type": "dinov2_with_registers", "num_register_tokens": config.registers}
    else:
        settings |= {"model_type": "dinov2"}
    prefix = MODEL_TYPES[settings["model_type"]].prefix if config.num_classes else ""
    return settings, {f"{prefix}embeddings.mask_token": torch.zeros(1, config.dim)}  # for pretraining alone


def _swin(stock: Stock) -> tuple[Settings, Weights]:
    config = stock.config
    refuse_odd_swin(config, pad_before_shift=True)
    is_cramped = any(window != (config.window, config.window) for window in swin_windows(config))
    refuse(
        {
            "a Swin with a stage that is smaller than its window": is_cramped,
            f"a Swin with a norm_eps of {config.norm_eps:g}": config.norm_eps != swin.FIXED["layer_norm_eps"],
        }
    )
    sizes = {"model_type": "swin", "embed_dim": config.dims[0], "mlp_ratio": float(one_mlp_ratio(config))}
    return _renamed(config, swin.SETTINGS) | sizes, {}


FAMILIES = {"vit": _vit, "deit": _vit, "dinov2": _dinov2, "swin": _swin}


def _shared(config: Any) -> Settings:
    return _renamed(config, vit.SETTINGS) | {"hidden_act": vit.ACTIVATIONS[config.activation][0]}


def _renamed(config: Any, names: dict[str, str]) -> Settings:
    return {theirs: getattr(config, ours) for ours, theirs in names.items()}


def write(model: Classifier, path: Path) -> None:
    stock = _with_their_head(_in_colour(as_stock(model, FAMILIES, PROBLEM_TYPES)))
    settings, their_own = FAMILIES[stock.family](stock)
    model_type = MODEL_TYPES[settings["model_type"]]
    # The classes are listed as: the bare one, the one with a head, and for DeiT the one with two.
    heads = sum(name.startswith("head.") and name.endswith("weight") for name in stock.weights)
    settings |= {"architectures": [model_type.architectures[heads]], "dtype": "float32"}
    if model.labels:
        settings["problem_type"] = PROBLEM_TYPES[task_name(model)]
        settings["id2label"] = dict(enumerate(model.labels))
        settings["label2id"] = {label: index for index, label in enumerate(model.labels)}

    import_extra("transformers", PURPOSE)
    weights = model_type.their_weights(stock.weights, stock.config) | their_own
    write_folder(path, weights, {CONFIG: settings, PROCESSOR: _processor(model.preprocessing)})


def _in_colour(stock: Stock) -> Stock:
    """transformers' pipeline opens every image as RGB. So a grey model's first layer takes over making it grey."""
    if stock.config.channels == 3:
        return stock
    filters = stock.weights["patch_embed.proj.weight"] * torch.tensor(LUMA)[:, None, None]
    weights = stock.weights | {"patch_embed.proj.weight": filters}
    return Stock(stock.family, replace(stock.config, channels=3), weights)


def _with_their_head(stock: Stock) -> Stock:
    """Their DINOv2's head reads the mean patch beside the class token. With zeros for that half, it reads as ours."""
    if stock.family != "dinov2" or not stock.config.num_classes or stock.config.pool_patches:
        return stock
    wider = F.pad(stock.weights["head.weight"], (0, stock.config.dim))
    return stock._replace(weights=stock.weights | {"head.weight": wider})


def _processor(ours: Preprocessing) -> Settings:
    def sides(size: tuple[int, int]) -> Settings:
        return {"height": size[0], "width": size[1]}

    refuse(
        {"an oblong resize that keeps the proportions": ours.keep_proportions and len(set(ours.resize)) > 1}
    )
    crops = ours.keep_proportions or ours.resize != ours.size
    settings = {
        "image_processor_type": "BitImageProcessor" if crops else "ViTImageProcessor",
        "do_convert_rgb": True,
        "size": {"shortest_edge": ours.resize[0]} if ours.keep_proportions else sides(ours.resize),
        "resample": Image.Resampling[ours.interpolation.upper()].value,
        "image_mean": ours.mean * (3 // len(ours.mean)),
        "image_std": ours.std * (3 // len(ours.std)),
    }
    return settings | {"do_center_crop": True, "crop_size": sides(ours.size)} if crops else settings


def read(path: Path, model: Classifier) -> Reader:
    transformers = import_extra("transformers", PURPOSE)
    auto = transformers.AutoModelForImageClassification if model.labels else transformers.AutoModel
    theirs, loading = auto.from_pretrained(path, local_files_only=True, output_loading_info=True)
    for problem in ("missing_keys", "unexpected_keys"):
        if loading[problem]:
            raise MismatchError(f"it has {problem.replace('_', ' ')}, such as {min(loading[problem])}")

    processor = transformers.AutoImageProcessor.from_pretrained(path, local_files_only=True)
    check_preprocessing(
        replace(model.preprocessing, margin_rounding="down"),
        lambda image: processor(image, return_tensors="pt").pixel_values[0, : model.config.channels],
    )

    @torch.no_grad()
    def run(inputs: Arguments) -> list[Tensor]:
        output = theirs(pixel_values=inputs["images"].expand(-1, 3, -1, -1))
        return [output.logits if model.labels else output.pooler_output]

    return run


def notes(model: Classifier) -> list[str]:
    return preprocessing_notes(model.preprocessing, LIBRARY, margin_rounding="down")


def usage(model: Classifier, path: str) -> list[str]:
    if model.labels:
        return [f'transformers.pipeline("image-classification", model={path!r})("photo.jpg")']
    return [
        f"processor = transformers.AutoImageProcessor.from_pretrained({path!r})",
        f"model = transformers.AutoModel.from_pretrained({path!r})",
        'features = model(**processor(image, return_tensors="pt")).pooler_output',
    ]
