"""From a plan to the model that it trains."""

from dataclasses import replace
from typing import Any

from vit.checkpoints.fine_tuning import frozen_names, hand_down
from vit.data.dataset import Split
from vit.model import Classifier
from vit.tasks.dense import starting
from vit.tasks.dense.maps import takes_any_size
from vit.tasks.segment.models.base import SegmentationConfig, SegmentationModel
from vit.tasks.segment.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from vit.tasks.segment.models.unetr_3d import refuse_volumes
from vit.training.memory import check_model_fits
from vit.training.plan import Plan
from vit.variants import build, family_of, named_config, override

FROM_SCRATCH = "skips_mini"  # when there is no model to start from
OWN_SETTINGS = ("image_size", "scale", "width", "at", "zoom")  # `--set` gives any other to the backbone.
FROM_DATA = ("num_classes", "legend", "photo_pixels", "look_dim")


def new_model(plan: Plan, train: Split, module: Classifier | None) -> Classifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    start = starting.model_to_start_from(plan, module)
    truth = train.annotated()[0]
    config = named_config(plan.model or FROM_SCRATCH) if start is None else start.config
    refuse_volumes(config)
    if not isinstance(config, SegmentationConfig):
        config = _as_backbone(config, start, plan)
    config = replace(config, num_classes=len(truth.classes), legend=truth.legend, photo_pixels=0, look_dim=0)
    config = _with_settings(config, plan, has_weights=start is not None)
    if plan.freeze and not isinstance(config, EncoderDecoderConfig):
        raise ValueError(f"{family_of(config)} has no backbone to freeze: add --no-freeze")
    check_model_fits(config, config.image_shape, plan.freeze)

    model = build(config)
    model.labels = list(truth.classes)
    if start is not None:
        _inherit(model, start)
    starting.fit_preprocessing(model, plan, train, is_new=start is None)
    return model


def _as_backbone(config: Any, start: Classifier | None, plan: Plan) -> EncoderDecoderConfig:
    """A classifier's config, under the default decoder."""
    starting.check_is_backbone(start)
    zoom = 1.0
    if plan.pretrained and takes_any_size(config):
        tile = SegmentationConfig(image_size=plan.recipe.architecture["image_size"]).image_shape
        zoom = plan.recipe.grid * config.patch_size / max(tile)
    backbone = override(config, {"num_classes": 0})
    return EncoderDecoderConfig(
        family=family_of(config), backbone=backbone, channels=config.channels, zoom=zoom
    )


def _with_settings(config: Any, plan: Plan, has_weights: bool) -> Any:
    settings = dict(plan.recipe.architecture)
    starting.check_settings(settings, OWN_SETTINGS, FROM_DATA, has_weights)
    if not isinstance(config, EncoderDecoderConfig):
        if "decoder" in plan.options:
            raise ValueError(f"{family_of(config)} has a decoder of its own: leave --decoder out")
        size = SegmentationConfig(image_size=settings.get("image_size", config.image_size)).image_shape
        if has_weights and size != config.image_shape:
            raise ValueError(
                f"this {family_of(config)} has learned positions for its own image_size: keep that"
            )
        return override(config, settings)

    if plan.options.get("decoder", config.decoder) != config.decoder:
        config = replace(config, decoder=plan.options["decoder"], width=0, at=())
    config = replace(config, **{name: settings.pop(name) for name in OWN_SETTINGS if name in settings})
    return starting.with_backbone_settings(config, settings, has_weights)


def _inherit(model: Classifier, start: Classifier) -> None:
    """Copy every weight that still means what it did."""
    prefix = "" if isinstance(start, SegmentationModel) else "backbone."
    weights = {prefix + name: x for name, x in start.state_dict().items() if name != "look"}
    if not _has_same_decoder(model, start):
        weights = {name: x for name, x in weights.items() if not name.startswith(f"{prefix}head.")}
    elif start.labels != model.labels:
        weights = starting.for_other_classes(weights, model, replace(model.config, legend=None))
    hand_down(start, model, weights, frozen={prefix + name for name in frozen_names(start)})


def _has_same_decoder(model: Classifier, start: Classifier) -> bool:
    if not isinstance(start, EncoderDecoder):
        return isinstance(start, SegmentationModel)
    names = ("decoder", "width", "at", "zoom")
    return all(getattr(model.config, name) == getattr(start.config, name) for name in names)
