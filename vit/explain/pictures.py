"""`explain`: a model and a photo in, a figure or an interactive page out."""

import os
import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch
from PIL import Image
from torch import Tensor

from vit import address
from vit.data.images import convert_image, load_image
from vit.explain.explorer import MAX_MB, LessonUrl, explorer_page
from vit.explain.explorer.experiments import run_experiments
from vit.explain.look import Look, pca
from vit.files import destination, require_replaceable, save_figure, write_text
from vit.model import Classifier
from vit.registry import DEFAULT_TASK, task_of
from vit.speed.precision import autocast, precision_for, redoing_overflow, with_weights_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("overview", "attention", "rollout", "relevance", "distance", "positions", "pca")
LONGEST_SIDE = 2048


def explain(
    model: Classifier,
    image: Image.Image | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    method: str | None = None,
    target: int | str | None = None,
    layer: int | None = None,
    size: tuple[int, int] | None = None,
    precision: str = "fp32",
    max_mb: float = MAX_MB,
    lesson_url: LessonUrl | None = None,
) -> "Figure | None":
    """Draw `method` for this photo, save it if `out` is given, and return the figure. An .html has none.

    `target` is the class to explain, by number or name; the default is the model's own choice.
    The model sees what it sees in `vit.predict`, or with `size` the whole photo at (height, width).
    A task may have a picture of its own, which is then the default: see `Task.explanation`.
    The default is fp32 on a GPU too: one photo is quick anyway, and small gradients vanish in fp16.

    An .html opens up as many layers as fit in `max_mb` megabytes. `lesson_url` gives its links to the lessons:
    it takes a stem such as "03_one_head", and returns an address, or None for no link.
    """
    path = destination(out) if out else None
    as_page = path is not None and path.suffix.lower() == ".html"
    if path and path.suffix.lower() not in (".png", ".html"):
        raise ValueError(f"{path} must end in .png for a figure, or in .html for a page")
    if path and path.exists() and not isinstance(image, Image.Image) and path.samefile(image):
        raise ValueError(f"{path} is the photo itself: choose another name for the picture")
    if path:
        require_replaceable(path)
    if not max_mb > 0:
        raise ValueError(f"a page cannot fit in {max_mb:g} MB: give a size above 0")
    if size and max(size) > LONGEST_SIDE:
        raise ValueError(f"a side of {max(size)} pixels is too long: the limit is {LONGEST_SIDE}")

    if as_page:
        method = method or "attention"
    own_figure = task_of(model).explanation(model, image, method, target, layer, size, precision)
    if own_figure is not None:
        if as_page:
            raise _no_page(model)
        if path:
            save_figure(path, own_figure)
        return own_figure

    method = method or "overview"
    _check_request(method, target, layer, as_page)
    model = model.without_pretraining_parts()
    if model.task == "fuse":
        model = _backbone_of(model, method, target)
    if isinstance(image, Image.Image):
        photo = convert_image(image, "the image", model.preprocessing)
    else:
        photo = load_image(image, model.preprocessing)
    preprocessing = model.preprocessing
    if size:
        preprocessing = replace(preprocessing, resize=size, size=size, keep_proportions=False)
    pixels = preprocessing(photo)
    seen = photo.crop(preprocessing.box(photo)).convert("RGB")  # in the photo's own proportions
    seen.thumbnail((640, 640))
    dtype = precision_for(model, precision)

    if path and as_page:
        name = "" if isinstance(image, Image.Image) else Path(image).name
        links = lesson_url or address.lesson_url
        page = partial(_page, model, pixels, seen, name, layer, links, max_mb)
        write_text(path, redoing_overflow(page, dtype))
        return None
    figure = redoing_overflow(partial(_figure, model, pixels, seen, method, target, layer), dtype)
    if path:
        save_figure(path, figure)
    return figure


def _backbone_of(model: Classifier, method: str, target: int | str | None) -> Classifier:
    """The part of a model for images with a table that sees the photo."""
    if method == "relevance" or target is not None:
        raise ValueError(
            "this model's answer depends on a table's row too, so a photo alone has no class to explain: "
            "try --method rollout or pca"
        )
    warnings.warn("this model also reads a table: the picture is of its backbone alone", stacklevel=3)
    backbone = copy(cast("Classifier", model.backbone))
    backbone.preprocessing = model.preprocessing
    return backbone


def _look(model: Classifier, pixels: Tensor, dtype: torch.dtype) -> Look:
    model = with_weights_for(model, dtype)
    with autocast(model, dtype):
        return Look(model, pixels)


def _no_page(model: Classifier) -> ValueError:
    return ValueError(f"a page explains a classifier, not a model of the task {model.task}: save a .png")


def _page(
    model: Classifier,
    pixels: Tensor,
    seen: Image.Image,
    name: str,
    layer: int | None,
    lesson_url: LessonUrl,
    max_mb: float,
    dtype: torch.dtype,
) -> str:
    look = _look(model, pixels, dtype)
    if model.task != DEFAULT_TASK:
        raise _no_page(model)
    if look.pools_patches:
        raise ValueError("the page follows a class token, and this model pools its patches: save a .png")
    middle = (len(look.model.blocks) - 1) // 2
    layer = middle if layer is None else _find_layer(look, layer)
    with autocast(look.model, dtype):
        experiments = run_experiments(look.model, pixels)
    return explorer_page(
        look, experiments, pixels, seen, name=name, layer=layer, lesson_url=lesson_url, max_mb=max_mb
    )


def _figure(
    model: Classifier,
    pixels: Tensor,
    seen: Image.Image,
    method: str,
    target: int | str | None,
    layer: int | None,
    dtype: torch.dtype,
) -> "Figure":
    from vit.explain import figures  # matplotlib is slow to import

    if method == "pca":  # It needs no attention, so it suits every model.
        model = with_weights_for(model.eval(), dtype)
        with torch.no_grad(), autocast(model, dtype):
            (features,) = model.feature_maps(pixels[None].to(next(model.parameters())))
        return figures.beside_photo(seen, {}, pca(features[0]))

    look = _look(model, pixels, dtype)
    wants_class = method == "relevance" or target is not None or (method == "overview" and look.has_classes())
    chosen = _find_class(look, target) if wants_class else None
    return figures.draw(method, look, seen, chosen, _find_layer(look, layer))


def _find_layer(look: Look, layer: int | None) -> int:
    depth = len(look.model.blocks)
    if layer is not None and not -depth <= layer < depth:
        raise ValueError(f"there is no layer {layer}: this model has 0 to {depth - 1}")
    return (-1 if layer is None else layer) % depth


def _check_request(method: str, target: int | str | None, layer: int | None, as_page: bool) -> None:
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    if target is not None and method not in ("overview", "relevance"):
        raise ValueError(f"{method} is the same for every class: only relevance and overview take one")
    if layer is not None and method != "attention":
        raise ValueError(f"{method} takes no layer: only attention does")
    if as_page and method != "attention":
        raise ValueError(f"a page shows attention: save {method} as a .png")


def _find_class(look: Look, target: int | str | None) -> int:
    """By a whole label, else by number, else by one of a label's synonyms, else by a part of it."""
    labels = look.model.labels
    if not labels:
        raise ValueError("this model has no classification head, so there is no class to explain")
    if not look.has_classes():
        raise ValueError(
            f"a model of the task {look.model.task} has no class to explain: try --method rollout or pca"
        )
    if target is None:
        return int(look.probabilities().argmax())
    if target in labels:
        return labels.index(str(target))
    if isinstance(target, int) or target.isdecimal():
        if not 0 <= int(target) < len(labels):
            raise ValueError(f"there is no class {target}: this model has 0 to {len(labels) - 1}")
        return int(target)

    wanted = target.casefold().strip()
    found = [index for index, label in enumerate(labels) if wanted in label.casefold().split(", ")]
    found = found or [index for index, label in enumerate(labels) if wanted in label.casefold()]
    if not found:
        raise ValueError(f"{target!r} fits 0 classes")
    if len(found) > 1:
        options = "; ".join(f"{index} {labels[index]}" for index in found[:6])
        raise ValueError(f"{target!r} fits {len(found)} classes, so give a number: {options}")
    return found[0]
