"""Checkpoints of networks that only timm can build: ResNets, EfficientNets and the rest."""

from typing import Any

import torch
from torch import Tensor, nn

from vit.checkpoints.source import Source
from vit.checkpoints.weights import Weights
from vit.variants.timm_backbone import TimmConfig, timm_defaults, timm_network


def read_config(settings: dict[str, Any], data: dict[str, Any]) -> TimmConfig:
    """`settings` is all of config.json, and `data` is its `pretrained_cfg`."""
    architecture = settings["architecture"]
    channels, *size = data["input_size"]
    arguments = {"global_pool": settings.get("global_pool")}
    if data.get("fixed_input_size") and tuple(size) != tuple(timm_defaults(architecture)["input_size"][1:]):
        arguments["img_size"] = size
    arguments |= settings.get("model_args") or {}
    channels = arguments.pop("in_chans", None) or channels
    arguments.pop("num_classes", None)

    everything = data | settings
    num_classes = 0 if _ends_in_projection(everything) else everything["num_classes"]
    given: Any = [[name, value] for name, value in arguments.items() if value is not None]
    return TimmConfig(architecture, tuple(size), channels, num_classes, given)


def _ends_in_projection(settings: dict[str, Any]) -> bool:
    """timm stores the projection of a CLIP model as if it were a classifier, of 512 or so classes."""
    name = f"{settings['architecture']}.{settings.get('tag')}"
    is_clip = "clip" in name or "_pe_core_" in name
    return is_clip and settings["num_classes"] % 128 == 0 and not settings.get("label_names")


@torch.no_grad()
def read_weights(source: Source, config: TimmConfig, settings: dict[str, Any]) -> Weights:
    """The weights of a TimmBackbone. timm itself reads their names, which have changed over the years."""
    timm_defaults(config.architecture)  # If timm is missing, that is said before the download.
    stored = source.weights()
    if not stored:  # timm would fetch others.
        raise ValueError("its weights file is empty")
    with torch.random.fork_rng(devices=[]):
        try:
            whole = timm_network(config, settings["num_classes"], stored).eval()
        except (RuntimeError, AssertionError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"its weights do not fit {config.architecture}: {cause}") from error
        body = timm_network(config, num_classes=0).eval()

    # The body has all of the weights but the classifier's.
    wanted = body.state_dict().keys()
    weights = {f"net.{name}": tensor for name, tensor in whole.state_dict().items() if name in wanted}
    if config.num_classes:
        weights["head.weight"], weights["head.bias"] = _classifier_as_one_layer(whole, config)
    return weights


def _classifier_as_one_layer(whole: Any, config: TimmConfig) -> tuple[Tensor, Tensor]:
    """timm's classifier may be a 1×1 convolution, have a BatchNorm, or be the mean of two. All that is linear."""
    image = torch.randn(1, config.channels, *config.image_shape, generator=torch.Generator().manual_seed(0))
    last_map = whole.forward_features(image)
    features, expected = whole.forward_head(last_map, pre_logits=True), whole.forward_head(last_map)

    heads = whole.get_classifier()
    around = getattr(whole, "head", None)
    if isinstance(around, nn.Sequential) and isinstance(next(iter(around)), nn.BatchNorm1d):
        heads = around  # These networks name only the layer after the BatchNorm as their classifier.
    layers = [
        _as_linear(head, features.shape[1]) for head in (heads if isinstance(heads, tuple) else [heads])
    ]
    weight, bias = (torch.stack(parts).mean(dim=0) for parts in zip(*layers))
    if not (features @ weight.T + bias - expected).abs().max() <= 1e-4 * expected.abs().max():
        raise ValueError(
            f"the classifier of {config.architecture} is not a linear layer on its pooled features"
        )
    return weight, bias


def _as_linear(head: nn.Module, width: int) -> tuple[Tensor, Tensor]:
    if isinstance(head, nn.Linear | nn.Conv2d):
        weight = head.weight.flatten(1)
        return weight, torch.zeros(len(weight)) if head.bias is None else head.bias
    # Its answer to zeros is the bias, and what a one in each place adds to that is the weight.
    head = head.double()
    bias = head(torch.zeros(1, width, dtype=torch.float64))
    weight = head(torch.eye(width, dtype=torch.float64)) - bias
    return weight.T.float().contiguous(), bias[0].float()
