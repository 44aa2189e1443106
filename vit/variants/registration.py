"""`vit.register`: a variant of the user's own joins the catalogue."""

import inspect
import re
from dataclasses import fields, is_dataclass
from typing import Any

from vit.classifier import Classifier
from vit.variants.catalogue import FAMILIES, NAMED, families, own_config

_USERS_NAMES: set[str] = set()


def register(name: str, config_type: type, model_type: type[Classifier]) -> None:
    """Let `--model`, `vit.create`, `vit.save` and `vit.load` know a variant by this name, in this process.

    The variant is `model_type(config)`, and its name stands for the defaults of `config_type`.
    Registering a name of your own again replaces it, as when a notebook's cell is run twice.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"a variant's name is letters, digits, _ and -, not {name!r}")
    if name not in _USERS_NAMES and _is_taken(name):
        raise ValueError(f"{name} is the name of one of our models: choose another")
    if not (isinstance(model_type, type) and issubclass(model_type, Classifier)):
        raise ValueError("a variant's model must be a subclass of vit.ViT, or of vit.classifier.Classifier")
    defaults = _default_config(config_type)
    for family, (other_type, _) in families():
        if other_type is config_type and family != name:
            raise ValueError(
                f"{config_type.__name__} is already the config of {family}: give {name} a subclass of it"
            )

    FAMILIES[name] = config_type, model_type
    NAMED[name] = defaults
    _USERS_NAMES.add(name)


def _is_taken(name: str) -> bool:
    return own_config(name) is not None or name in dict(families())


def _default_config(config_type: Any) -> Any:
    if not (isinstance(config_type, type) and is_dataclass(config_type)):
        raise ValueError("a variant's config must be a dataclass, such as a subclass of vit.ViTConfig")
    title = config_type.__name__
    # A subclass without the decorator still counts as a dataclass, and would ignore its own fields.
    if inspect.get_annotations(config_type) and "__dataclass_fields__" not in vars(config_type):
        raise ValueError(f"{title} has fields of its own, so it needs @dataclass(frozen=True)")
    _check_annotated(config_type)
    try:
        defaults = config_type()
    except TypeError as error:
        raise ValueError(f"every field of {title} needs a default: {error}") from error

    names = {field.name for field in fields(config_type)}
    if not names >= {"image_size", "channels", "num_classes"} or not hasattr(defaults, "image_shape"):
        raise ValueError(
            f"{title} must be a subclass of vit.classifier.Config, with image_size, channels and num_classes"
        )
    return defaults


def _check_annotated(config_type: Any) -> None:
    """A dataclass ignores `depth = 1`, and keeps the default that it inherits."""
    kinds: list[Any] = [kind for kind in config_type.__mro__ if is_dataclass(kind)]
    for kind in kinds:
        for field in fields(kind):
            if field.name in vars(kind) and field.name not in inspect.get_annotations(kind):
                value = vars(kind)[field.name]
                raise ValueError(
                    f"{kind.__name__}.{field.name} has no annotation, so it would be ignored: "
                    f"write `{field.name}: {type(value).__name__} = {value!r}`"
                )
