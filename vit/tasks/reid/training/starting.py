"""From a plan to the model that it trains."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import torch

from vit.checkpoints.fine_tuning import frozen_names, hand_down
from vit.data.dataset import Split, natural_order
from vit.model import Classifier, ViTConfig
from vit.tasks.dense import starting
from vit.tasks.reid.models.base import ReidConfig, Reidentifier
from vit.tasks.reid.models.rows import MapReidConfig
from vit.tasks.reid.models.transreid import TransReID, TransReIDConfig, is_plain_vit
from vit.tasks.reid.training.recipes import PATCH_FROM_SCRATCH
from vit.training.memory import check_model_fits
from vit.training.plan import Plan
from vit.training.request import Request
from vit.variants import build, family_of, named_config, override, skeleton

# `--set` gives any other to the backbone.
OWN_SETTINGS = ("image_size", "parts", "stride", "textures", "whitening", "rows")
FROM_DATA = ("num_classes", "identities", "threshold", "cameras")
FROM_SCRATCH = ViTConfig(64, PATCH_FROM_SCRATCH, dim=96, depth=4, heads=3, mlp="depthwise", mlp_ratio=2.0)
WHITENING = 256  # directions


def choose_model(
    request: Request, train: Split, device: torch.device, note: Callable[[str], None]
) -> Request:
    """Here the recipe says how much of a pretrained model learns, so only --freeze freezes all of it."""
    notes: list[str] = []
    chosen = starting.choose_backbone(request, OWN_SETTINGS, train, device, notes.append)
    if chosen.model == request.model:
        for line in notes:  # They say why it starts from scratch.
            note(line)
    else:
        note(f"Starting from {chosen.model}.")
    return replace(chosen, freeze=request.freeze)


def new_model(plan: Plan, train: Split, module: Classifier | None) -> Reidentifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    start = starting.model_to_start_from(plan, module)
    settings = dict(plan.recipe.architecture)
    starting.check_settings(settings, OWN_SETTINGS, FROM_DATA, has_weights=start is not None)
    own = {name: settings.pop(name) for name in OWN_SETTINGS if name in settings}

    config = start.config if start else named_config(plan.model) if plan.model else FROM_SCRATCH
    own |= {"identities": len(train.classes()), "num_classes": 0, "threshold": 0.0}
    if plan.recipe.side_information:
        own["cameras"] = _cameras(train)
    if isinstance(config, ReidConfig):
        backbone = override(config.backbone, settings)
        config = override(config, own | {"backbone": backbone, "family": family_of(backbone)})
    else:
        starting.check_is_backbone(start)
        if start is None:
            settings |= _size_of_new_backbone(own)
        config = _around(override(config, settings | {"num_classes": 0}), own, plan)
    check_model_fits(config, config.image_shape, plan.freeze)

    model: Any = build(config)
    if start is not None:
        _inherit(model, start)
    starting.fit_preprocessing(model, plan, train, is_new=start is None)
    _freeze(model, plan)
    return model


def _cameras(train: Split) -> tuple[str, ...]:
    cameras = natural_order(sighting.camera for sighting in train.annotated() if sighting.camera)
    if len(cameras) < 2:
        raise ValueError("side_information needs photos from two cameras or more, and the data names none")
    return tuple(cameras)


def _size_of_new_backbone(own: dict[str, Any]) -> dict[str, Any]:
    """A table of positions is made for the size that it will see. With a stride it is resized in any case."""
    return {"image_size": own["image_size"]} if "image_size" in own and "stride" not in own else {}


def _around(backbone: Any, own: dict[str, Any], plan: Plan) -> ReidConfig:
    """The config of a re-identifier with this backbone, and with these settings of its own."""
    usual = {"family": family_of(backbone), "backbone": backbone, "channels": backbone.channels}
    usual |= {"image_size": backbone.image_size}
    is_papers = plan.recipe_name == "reid-paper"
    if not is_papers:
        usual["whitening"] = WHITENING

    kind: type[ReidConfig] = MapReidConfig
    if is_plain_vit(backbone):
        kind = TransReIDConfig
        # The jigsaw's block has to learn what a run of patches means, and a short run leaves it no time.
        if plan.freeze or plan.recipe_name == "reid-cpu":
            usual["parts"] = "none"
        if plan.pretrained and not is_papers and backbone.depth >= 6:
            usual["textures"] = tuple(backbone.depth * sixths // 6 - 1 for sixths in (1, 2, 3, 4))
    else:
        usual["dim"] = _width_of(backbone)
    if unknown := own.keys() - {field.name for field in fields(kind)}:
        name = min(unknown).replace("cameras", "side_information")
        suits = "any model but a plain ViT" if kind is TransReIDConfig else "a plain ViT"
        raise ValueError(f"{name} is no setting of a {usual['family']} model: it is for {suits}")
    return kind(**usual | own)


@torch.no_grad()
def _width_of(config: Any) -> int:
    backbone = skeleton(config).eval()
    blank = next(backbone.parameters()).new_zeros(1, config.channels, *config.image_shape)
    vector, _ = backbone.vector_and_map(blank)
    return vector.shape[1]


def _inherit(model: Reidentifier, start: Classifier) -> None:
    """Copy all but the head, which belongs to other individuals, and the vectors of other cameras."""
    prefix = "" if isinstance(start, Reidentifier) else "backbone."
    own = model.state_dict()
    weights = {prefix + name: x for name, x in start.state_dict().items() if not name.startswith("head.")}
    weights = {name: x for name, x in weights.items() if name in own}
    if vars(start.config).get("cameras") != vars(model.config).get("cameras"):
        weights.pop("side_embed", None)
    # An earlier run froze blocks by its recipe, and this one's recipe decides afresh.
    frozen = set() if isinstance(start, Reidentifier) else {prefix + name for name in frozen_names(start)}
    hand_down(start, model, weights, frozen)

    had_jigsaw = vars(start.config).get("parts") == "jigsaw"
    if isinstance(model, TransReID) and model.config.parts == "jigsaw" and not had_jigsaw:
        model.jigsaw_blocks[0].load_state_dict(model.backbone.blocks[-1].state_dict())
        model.jigsaw_norm.load_state_dict(model.backbone.norm.state_dict())


def frozen_blocks(model: Reidentifier, plan: Plan) -> int:
    """How many of the first blocks do not learn. The last block never counts, since the jigsaw shares its input."""
    if not isinstance(model, TransReID):
        if plan.recipe.learning_blocks:
            raise ValueError("learning_blocks is for a plain ViT: set it to 0, or give --freeze")
        return 0
    depth = len(model.backbone.blocks)
    learning = 1 if plan.freeze else plan.recipe.learning_blocks or depth
    return max(0, depth - learning)


def _freeze(model: Reidentifier, plan: Plan) -> None:
    frozen = frozen_blocks(model, plan)
    learning = ["head."]
    if not plan.freeze:
        if not frozen:
            return
        later = range(frozen, model.config.backbone.depth)
        learning += ["side_embed", "jigsaw_", "backbone.norm.", *(f"backbone.blocks.{x}." for x in later)]
    for name, parameter in model.named_parameters():
        if not name.startswith(tuple(learning)):
            parameter.requires_grad_(False)
