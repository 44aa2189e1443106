"""From a plan to the model that it trains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from vit.checkpoints.fine_tuning import frozen_names, hand_down
from vit.data.dataset import Split
from vit.model import Classifier
from vit.tasks.dense import starting
from vit.tasks.dense.maps import takes_any_size
from vit.tasks.detect.canvas import Size
from vit.tasks.detect.models.base import Detector, DetectorConfig
from vit.tasks.detect.models.parts import STRIDES
from vit.tasks.detect.models.pyramid import PyramidConfig, PyramidDetector
from vit.training.default_model import whether_to_freeze
from vit.training.memory import check_model_fits
from vit.training.plan import Plan
from vit.training.request import Request
from vit.variants import build, family_of, named_config, override

FROM_SCRATCH = "yolov8n"  # when there is no model to start from
OWN_SETTINGS = ("image_size", "width", "at", "zoom")  # `--set` gives any other to a pyramid's backbone.
FROM_DATA = ("num_classes", "threshold")


def choose_model(
    request: Request, train: Split, device: torch.device, note: Callable[[str], None]
) -> Request:
    """Flips and light act on a frozen detector too, so here they are no reason to fine-tune."""
    settings = {name: x for name, x in request.settings.items() if name not in ("flip", "light")}
    chosen = starting.choose_backbone(replace(request, settings=settings), OWN_SETTINGS, train, device, note)
    is_open = request.freeze is None and request.recipe is None
    if is_open and isinstance(starting.pretrained_config(request), PyramidConfig):
        chosen = _going_on(chosen, len(train), device, note)
    return replace(chosen, settings=request.settings, model=chosen.model or FROM_SCRATCH)


def _going_on(request: Request, photos: int, device: torch.device, note: Callable[[str], None]) -> Request:
    """An earlier run's backbone is frozen where the default one would be. Few photos would only spoil it."""
    freeze, reason = whether_to_freeze(request, photos, device)
    if freeze:
        note(f"The backbone is frozen{reason}. --no-freeze fine-tunes it too.")
    return replace(request, freeze=freeze)


def new_model(plan: Plan, train: Split, module: Classifier | None) -> Classifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    start = starting.model_to_start_from(plan, module)
    classes = list(train.annotated()[0].classes)
    config = named_config(plan.model or FROM_SCRATCH) if start is None else start.config
    if not isinstance(config, DetectorConfig):
        config = _as_backbone(config, start, plan)
    elif isinstance(config, PyramidConfig):
        config = _zoomed_afresh(config, plan)
    config = replace(config, num_classes=len(classes), threshold=DetectorConfig.threshold)
    config = _with_settings(config, dict(plan.recipe.architecture), has_weights=start is not None)
    if plan.freeze and not isinstance(config, PyramidConfig):
        raise ValueError(f"{family_of(config)} is trained as a whole: leave out --freeze")
    check_model_fits(config, config.image_shape, plan.freeze)

    model = build(config)
    model.labels = classes
    if start is not None:
        _inherit(model, start)
    starting.fit_preprocessing(model, plan, train, is_new=start is None)
    return model


def _as_backbone(config: Any, start: Classifier | None, plan: Plan) -> PyramidConfig:
    """A classifier's config, under a pyramid."""
    starting.check_is_backbone(start)
    canvas = plan.recipe.architecture["image_size"]
    zoom = _usual_zoom(config, canvas, plan.recipe.grid) if plan.pretrained else 1.0
    backbone = override(config, {"num_classes": 0})
    return PyramidConfig(family=family_of(config), backbone=backbone, channels=config.channels, zoom=zoom)


def _usual_zoom(backbone: Any, canvas: int | Size, grid: int) -> float:
    """A pretrained ViT gets a patch for each cell of the middle level, but at most `grid` along the canvas."""
    if not takes_any_size(backbone):
        return 1.0
    side = max(DetectorConfig(image_size=canvas).image_shape)
    return backbone.patch_size * min(1 / STRIDES[1], grid / side)


def _zoomed_afresh(config: PyramidConfig, plan: Plan) -> PyramidConfig:
    """A zoom that followed from an earlier run's canvas follows from the new one. One that was set stays."""
    if config.zoom != _usual_zoom(config.backbone, config.image_shape, plan.recipe.grid):
        return config
    canvas = plan.recipe.architecture["image_size"]
    return replace(config, zoom=_usual_zoom(config.backbone, canvas, plan.recipe.grid))


def _with_settings(config: Any, settings: dict[str, Any], has_weights: bool) -> Any:
    starting.check_settings(settings, OWN_SETTINGS, FROM_DATA, has_weights)
    config = config.on_canvas(settings.pop("image_size"))
    if not isinstance(config, PyramidConfig):
        starting.check_settings(settings, (), (), has_weights)  # Only a pyramid may change its width.
        return override(config, settings)
    config = replace(config, **{name: settings.pop(name) for name in OWN_SETTINGS if name in settings})
    return starting.with_backbone_settings(config, settings, has_weights)


def _inherit(model: Classifier, start: Classifier) -> None:
    """Copy every weight that still means what it did."""
    prefix = "" if isinstance(start, Detector) else "backbone."
    weights = {prefix + name: x for name, x in start.state_dict().items()}
    if not _has_same_head(model, start):
        weights = {name: x for name, x in weights.items() if not name.startswith(f"{prefix}head.")}
    elif start.labels != model.labels:
        weights = starting.for_other_classes(weights, model, model.config)
    hand_down(start, model, weights, frozen={prefix + name for name in frozen_names(start)})


def _has_same_head(model: Classifier, start: Classifier) -> bool:
    """Apart from its classes."""
    if not isinstance(start, PyramidDetector):
        return isinstance(start, Detector)
    return (model.config.width, model.at) == (start.config.width, start.at)
