"""A folder for `timm.create_model("local-dir:…")`. The names of the weights are in vit/checkpoints/."""

import math
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vit.checkpoints.timm_names import LAYOUTS
from vit.checkpoints.weights import Weights
from vit.classifier import Classifier
from vit.exporting.checking import MismatchError, check_preprocessing, largest_difference
from vit.exporting.folders import CONFIG, write_folder
from vit.exporting.stock import InexpressibleError, Stock, as_stock, preprocessing_notes, refuse
from vit.exporting.timm_architectures import ARCHITECTURES, PURPOSE
from vit.exporting.tools import Arguments, Reader
from vit.extras import import_extra
from vit.preprocessing import Preprocessing
from vit.registry import DEFAULT_TASK
from vit.variants.timm_backbone import timm_defaults, timm_network

LIBRARY = "timm"
NORM_EPS = {"clip": 1e-5, "swin": 1e-5}  # The other families have 1e-6, and no config.json can change it.


def write(model: Classifier, path: Path) -> None:
    # A timm model cannot say that its outputs are anything but the logits of a softmax.
    stock = as_stock(model, ARCHITECTURES, tasks=[DEFAULT_TASK])
    architecture, arguments = ARCHITECTURES[stock.family](stock.config)
    if stock.family == "timm":
        weights = _backbones_weights(stock)
    else:
        _check_norm_eps(model, NORM_EPS.get(stock.family, 1e-6))
        weights = LAYOUTS[stock.family](stock.config).to_theirs(_with_their_head(stock))

    # With these, timm can give the model another head or another number of channels.
    known = timm_defaults(architecture)
    data = {name: known[name] for name in ("first_conv", "classifier", "fixed_input_size")}
    settings = {
        "architecture": architecture,
        "num_classes": len(model.labels),
        "model_args": arguments | {"in_chans": stock.config.channels},
        "pretrained_cfg": data | _data_config(model.preprocessing),
        "label_names": list(model.labels),
    }
    write_folder(path, weights, {CONFIG: settings})


def _check_norm_eps(model: Classifier, theirs: float) -> None:
    """transformers' ViTs have 1e-12. Beside a trained model's variances, that is as good as timm's."""
    ours = model.config.norm_eps
    if ours == theirs:
        return
    like_theirs = deepcopy(model)
    for layer in like_theirs.modules():
        if isinstance(layer, nn.LayerNorm) and layer.eps == ours:
            layer.eps = theirs
    try:
        largest_difference(model, lambda batch: [like_theirs(*batch.values())])
    except MismatchError:
        raise InexpressibleError(f"a norm_eps of {ours:g}, and {theirs:g} would change the outputs") from None


def _with_their_head(stock: Stock) -> Weights:
    """The weights, with a head of timm's shape that computes what ours does."""
    config, weights = stock.config, dict(stock.weights)
    if stock.family == "dinov2" and config.pool_patches:
        weights["head.weight"], for_patches = weights["head.weight"].chunk(2, dim=1)
        refuse({"a head that reads the mean patch beside the class token": for_patches.any()})
    if stock.family == "deit" and not config.distilled:  # timm takes the mean of two heads.
        for kind in ("weight", "bias"):
            ours = weights.pop(f"head.{kind}")
            weights[f"head.0.{kind}"], weights[f"head.1.{kind}"] = 2 * ours, torch.zeros_like(ours)
    if stock.family == "clip" and config.projection:  # Two linear layers in a row are one.
        weights["head.weight"] = weights["head.weight"] @ weights.pop("projection.weight")
    return weights


def _backbones_weights(stock: Stock) -> Weights:
    """timm's own network, with our head as its classifier."""
    weights = {name.removeprefix("net."): x for name, x in stock.weights.items() if name.startswith("net.")}
    for name, wanted in timm_network(stock.config, stock.config.num_classes).state_dict().items():
        if name not in weights:
            ours = stock.weights.get(f"head.{name.rpartition('.')[2]}")
            if ours is None or ours.numel() != wanted.numel():
                raise InexpressibleError(f"a plain linear head on {stock.config.architecture}")
            weights[name] = ours.reshape(wanted.shape)  # It may be a 1×1 convolution.
    return weights


def _data_config(ours: Preprocessing) -> dict[str, Any]:
    # timm resizes to floor(size / crop_pct), and the division may fall short of the whole number.
    crop_pct = min(kept / side for kept, side in zip(ours.size, ours.resize))
    while any(kept / crop_pct < side for kept, side in zip(ours.size, ours.resize)):
        crop_pct = math.nextafter(crop_pct, 0)
    return {
        "input_size": (len(ours.mean), *ours.size),
        "interpolation": ours.interpolation,
        "crop_pct": crop_pct,
        "crop_mode": "center" if ours.keep_proportions else "squash",
        "mean": ours.mean,
        "std": ours.std,
    }


def read(path: Path, model: Classifier) -> Reader:
    timm = import_extra("timm", PURPOSE)
    theirs = timm.create_model(f"local-dir:{path}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    check_preprocessing(replace(model.preprocessing, margin_rounding="even"), transform)

    @torch.no_grad()
    def run(inputs: Arguments) -> list[Tensor]:
        return [theirs(inputs["images"])]

    return run


def notes(model: Classifier) -> list[str]:
    return preprocessing_notes(model.preprocessing, LIBRARY, margin_rounding="even")


def usage(model: Classifier, path: str) -> list[str]:
    mode = "L" if model.config.channels == 1 else "RGB"
    call = f'model(transform(image.convert("{mode}"))[None])'
    return [
        f"model = timm.create_model({f'local-dir:{path}'!r}, pretrained=True).eval()",
        "transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))",
        f'logits = {call}  # for model.pretrained_cfg["label_names"]'
        if model.labels
        else f"features = {call}",
    ]
