"""From a plan to the masked autoencoder that it trains."""

from dataclasses import asdict, fields, replace
from typing import Any

from vit.checkpoints import load
from vit.checkpoints.fine_tuning import frozen_names, hand_down
from vit.data.dataset import Split
from vit.model import Classifier, ViTConfig
from vit.tasks.classify.models import FREE_SETTINGS, centred, preprocessing_for
from vit.tasks.mae.config import MAEConfig, refuse_leaks
from vit.tasks.mae.masking import count_visible
from vit.training.memory import check_model_fits
from vit.training.plan import Plan
from vit.variants import build, family_of, named_config, override

OWN_SETTINGS = [field.name for field in fields(MAEConfig) if not hasattr(ViTConfig, field.name)]
HEAD_DIM = 32  # in the paper's decoder


def new_model(plan: Plan, train: Split, module: Classifier | None) -> Classifier:
    """`module` is the model that the user gave, if they gave one and not a name. It is left as it is."""
    settings = dict(plan.recipe.architecture)
    refuse_leaks(settings)
    start = module or (load(str(plan.model)) if plan.pretrained else None)
    if start is None:
        config = _with_decoder(named_config(plan.model)) if plan.model else MAEConfig()
        config = override(config, settings)
        _check_size(config, config.image_shape)
        model = build(config)
        model.preprocessing = centred(
            preprocessing_for(plan, model.preprocessing, train.images), train.images
        )
    else:
        model = _with_weights_of(start, settings)
        model.preprocessing = preprocessing_for(plan, model.preprocessing, train.images)
    return model


def _with_weights_of(start: Classifier, settings: dict[str, Any]) -> Classifier:
    """A masked autoencoder goes on as it is. A plain ViT loses its head, and gets a new decoder."""
    config = _with_decoder(start.config)
    free = {"mask_ratio", "norm_pix_loss"} if isinstance(start.config, MAEConfig) else set(OWN_SETTINGS)
    if fixed := settings.keys() - FREE_SETTINGS - free:
        raise ValueError(f"{', '.join(sorted(fixed))} is not a setting that a model with weights can change")

    # The config keeps its own size, since the positions are resized as the model runs.
    size = override(config, {"image_size": settings.pop("image_size", start.preprocessing.size)}).image_shape
    config = override(config, settings)
    _check_size(config, size)
    model = build(config)
    weights = {name: x for name, x in start.state_dict().items() if not name.startswith("head.")}
    hand_down(start, model, weights, frozen=set(frozen_names(start)))
    model.preprocessing = model.preprocessing.at_size(size)
    return model


def _with_decoder(config: Any) -> MAEConfig:
    """The paper's decoder is two thirds of ViT-B in width and in depth. A smaller ViT gets two thirds of itself."""
    if isinstance(config, MAEConfig):
        return config
    family = family_of(config)
    refuse_leaks(vars(config) | {"family": family})
    if type(config) is not ViTConfig:
        raise ValueError(
            f"masked pretraining is built on the textbook ViT, and this model's family is {family}: "
            "give another --model, such as vit_small_patch16_224 or facebook/vit-mae-base, or none"
        )
    heads = min(MAEConfig.decoder_heads, max(1, config.dim * 2 // 3 // HEAD_DIM))
    depth = min(MAEConfig.decoder_depth, max(1, config.depth * 2 // 3))
    encoder = asdict(replace(config, num_classes=0))
    return MAEConfig(**encoder, decoder_dim=heads * HEAD_DIM, decoder_heads=heads, decoder_depth=depth)


def _check_size(config: MAEConfig, size: tuple[int, int]) -> None:
    count_visible(size[0] * size[1] // config.patch_size**2, config.mask_ratio)
    check_model_fits(config, size, freeze=False)
