"""transformers' ViT and DINOv2 checkpoints, in our terms."""

import warnings
from contextlib import suppress
from typing import Any

from PIL import Image

from vit.checkpoints.source import Description, DownloadError, Source
from vit.checkpoints.weights import Weights, add_zero_qkv_biases, join, rename
from vit.model import ViTConfig
from vit.preprocessing import Preprocessing
from vit.variants.dinov2 import DINOv2Config

# model_type -> the start of its class names, and the settings that config.json may leave out.
BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "hidden_act": "gelu"}
BASE |= {"image_size": 224, "patch_size": 16, "num_channels": 3, "qkv_bias": True}
DINOV2 = BASE | {"layer_norm_eps": 1e-6, "mlp_ratio": 4, "layerscale_value": 1.0}
MODEL_TYPES: dict[str, tuple[str, dict[str, Any]]] = {
    "vit": ("ViT", BASE | {"layer_norm_eps": 1e-12, "intermediate_size": 3072}),
    "dinov2": ("Dinov2", DINOV2 | {"patch_size": 14}),
    "dinov2_with_registers": ("Dinov2WithRegisters", DINOV2 | {"num_register_tokens": 4}),
}

ACTIVATIONS = {"gelu": "gelu", "gelu_python": "gelu"}
ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh"], "gelu_tanh")

# The image processors that only resize, crop and normalise, and what each does unless told otherwise.
VIT_PROCESSOR = {"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5}
BIT_PROCESSOR: dict[str, Any] = {"size": 224, "resample": 3, "do_center_crop": True, "crop_size": 224}
BIT_PROCESSOR |= {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
DEIT_PROCESSOR = VIT_PROCESSOR | {"size": 256, "resample": 3, "do_center_crop": True, "crop_size": 224}
PROCESSORS: dict[str, dict[str, Any]] = {"ViT": VIT_PROCESSOR, "Bit": BIT_PROCESSOR, "DeiT": DEIT_PROCESSOR}

# Where there are two spellings, the second is that of `save_pretrained(save_original_format=False)`.
NAMES = {
    r"^(vit|dinov2|dinov2_with_registers)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^(encoder\.layer|layers)": "blocks",
    r"layernorm_before": "norm1",
    r"attention\.attention": "attn",
    r"attention\.q_proj": "attn.query",
    r"attention\.k_proj": "attn.key",
    r"attention\.v_proj": "attn.value",
    r"attention\.(output\.dense|o_proj)": "attn.proj",
    r"layer_scale1\.lambda1": "ls1.gamma",
    r"layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale2\.lambda1": "ls2.gamma",
    r"^layernorm": "norm",
    r"^classifier": "head",
}
# Neither lies on the way from an image to its tokens or logits.
UNUSED = ("pooler.", "embeddings.mask_token")


def describe(source: Source, settings: dict[str, Any]) -> Description:
    model_type = settings["model_type"]
    if model_type not in MODEL_TYPES:
        raise ValueError(f"unsupported model type {model_type!r}: supported are {', '.join(MODEL_TYPES)}")
    stem, defaults = MODEL_TYPES[model_type]
    settings = defaults | settings
    (architecture,) = settings.get("architectures") or [f"{stem}Model"]
    if architecture not in (f"{stem}Model", f"{stem}ForImageClassification"):
        raise ValueError(f"unsupported architecture {architecture!r}")

    labels = []
    if architecture.endswith("Classification"):
        names = settings.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # the default is not saved
        labels = [str(names[str(index)]) for index in range(len(names))]
    config = _config(settings, len(labels))
    return Description(config, labels, _preprocessing(source, config), lambda: _weights(source, settings))


def _config(settings: dict[str, Any], num_classes: int) -> ViTConfig:
    if settings["hidden_act"] not in ACTIVATIONS:
        raise ValueError(f"unsupported activation {settings['hidden_act']!r}")
    if settings.get("use_swiglu_ffn"):
        raise ValueError("unsupported MLP: SwiGLU (use_swiglu_ffn)")
    dim = settings["hidden_size"]
    shared: dict[str, Any] = {
        "image_size": settings["image_size"],
        "patch_size": settings["patch_size"],
        "channels": settings["num_channels"],
        "dim": dim,
        "depth": settings["num_hidden_layers"],
        "heads": settings["num_attention_heads"],
        "num_classes": num_classes,
        "dropout": settings.get("hidden_dropout_prob", 0.0),
        "attention_dropout": settings.get("attention_probs_dropout_prob", 0.0),
        "norm_eps": settings["layer_norm_eps"],
        "activation": ACTIVATIONS[settings["hidden_act"]],
        "antialias_positions": settings["model_type"] == "dinov2_with_registers",
    }
    if settings["model_type"] == "vit":
        return ViTConfig(**shared, mlp_ratio=settings["intermediate_size"] / dim)
    return DINOv2Config(
        **shared,
        mlp_ratio=int(dim * settings["mlp_ratio"]) / dim,
        drop_path=settings.get("drop_path_rate", 0.0),
        layer_scale=settings["layerscale_value"],
        registers=settings.get("num_register_tokens", 0),
        pool_patches=num_classes > 0,
    )


def _weights(source: Source, settings: dict[str, Any]) -> Weights:
    weights = {
        name: x.float() for name, x in rename(source.weights(), NAMES).items() if not name.startswith(UNUSED)
    }
    weights = join(weights, ["query", "key", "value"], "qkv")
    return weights if settings["qkv_bias"] else add_zero_qkv_biases(weights)


def _processor_settings(source: Source) -> dict[str, Any] | None:
    """As in transformers, those inside a whole processor's file go before those in a file of their own."""
    whole, own = "processor_config.json", "preprocessor_config.json"
    # A model that is in the cache loads without the network, even if nobody has asked the hub for the first.
    if source.knows_of(whole) or not source.knows_of(own):
        with suppress(DownloadError):  # Few models have it, and a mirror of the hub may not say so plainly.
            settings = source.json(whole) or {}
            if "image_processor" in settings:
                return settings["image_processor"]
    return source.json(own)


def _preprocessing(source: Source, config: ViTConfig) -> Preprocessing:
    is_dinov2 = isinstance(config, DINOv2Config)
    settings = _processor_settings(source)
    if settings is None:
        usual = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)} if is_dinov2 else {}
        settings = usual | {"size": config.image_shape, "do_center_crop": False}
        message = f"{source.name} has no preprocessor_config.json: using its family's usual mean and std"
        warnings.warn(message, stacklevel=5)

    named = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    kind = (
        named.split("ImageProcessor")[0].split("FeatureExtractor")[0]
        if named
        else "Bit"
        if is_dinov2
        else "ViT"
    )
    if kind not in PROCESSORS:
        raise ValueError(f"unsupported image processor {named!r}")
    settings = PROCESSORS[kind] | {name: value for name, value in settings.items() if value is not None}

    resize, keep_proportions = _size(settings["size"], number_is_short_side=kind == "Bit")
    if not settings.get("do_resize", True):
        resize, keep_proportions = config.image_shape, False  # images of that size are left as they are
    size = _size(settings["crop_size"])[0] if settings.get("do_center_crop") else resize

    # Theirs is (pixel · factor - mean) / std, and ours is (pixel / 255 - mean) / std.
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1.0
    mean, std = (
        (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize", True) else (0, 1)
    )
    return Preprocessing(
        resize=resize,
        size=size,
        mean=tuple(value / (255 * factor) for value in _per_channel(mean, config.channels)),
        std=tuple(value / (255 * factor) for value in _per_channel(std, config.channels)),
        interpolation=Image.Resampling(settings["resample"]).name.lower(),
        keep_proportions=keep_proportions,
    )


def _size(size: Any, number_is_short_side: bool = False) -> tuple[tuple[int, int], bool]:
    """(height, width), and whether the image keeps its proportions."""
    match size:
        case int():
            return (size, size), number_is_short_side
        case [height, width] | {"height": int(height), "width": int(width)}:
            return (height, width), False
        case {"shortest_edge": int(side)} if not size.get("longest_edge"):
            return (side, side), True
    raise ValueError(f"unsupported size in preprocessor_config.json: {size}")


def _per_channel(values: Any, channels: int) -> list[float]:
    values = [values] if isinstance(values, int | float) else list(values)
    return values[:1] * channels if len(set(values)) == 1 else values
