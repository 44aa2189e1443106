"""Any of timm's models as a backbone. timm is imported only when one is used."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_size
from vit.classifier import Classifier, Config, MapSize, linear_head
from vit.extras import import_extra
from vit.model.patches import to_image, to_tokens
from vit.preprocessing import Preprocessing

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm)  # timm's own are subclasses of these.
# The arguments that a checkpoint may give timm. Another could name a file, which timm would unpickle.
ARGUMENTS = {
    *("img_size", "patch_size", "window_size", "embed_dim", "depth", "depths", "num_heads", "mlp_ratio"),
    *("global_pool", "output_stride", "init_values"),
    *("dynamic_img_size", "dynamic_img_pad", "strict_img_size"),
    *("drop_rate", "drop_path_rate", "pos_drop_rate", "proj_drop_rate", "attn_drop_rate", "patch_drop_rate"),
    *("act_layer", "weight_init", "fix_init"),
}


@dataclass(frozen=True)
class TimmConfig(Config):
    architecture: str
    image_size: int | tuple[int, int] = 224
    channels: int = 3
    num_classes: int = 0
    arguments: tuple[tuple[str, Any], ...] = ()  # (name, value), for `timm.create_model`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self, "image_size")
        check_at_least(1, self, "channels")
        check_at_least(0, self, "num_classes")
        if unknown := dict(self.arguments).keys() - ARGUMENTS:
            raise ValueError(f"unsupported model_args: {', '.join(sorted(unknown))}")


def timm_defaults(architecture: str) -> dict[str, Any]:
    """What timm knows of this architecture's input and classes."""
    timm = import_extra("timm", f"An architecture that we lack, such as {architecture},")
    # timm would take a name with a colon for a place to download from, and one with a dot for its weights.
    if not re.fullmatch(r"\w+", architecture) or not timm.is_model(architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {architecture!r}")
    return (timm.get_pretrained_cfg(architecture) or timm.models.PretrainedCfg()).to_dict()


def timm_network(config: TimmConfig, num_classes: int, weights: dict[str, Tensor] | None = None) -> Any:
    """timm's own module. It is handed the weights, so it opens no file and asks no server."""
    timm_defaults(config.architecture)
    arguments = dict(config.arguments) | {"num_classes": num_classes, "in_chans": config.channels}
    if weights is not None:
        stored = {"state_dict": weights, "num_classes": num_classes, "label_offset": 0, "first_conv": ()}
        arguments |= {"pretrained": True, "pretrained_cfg_overlay": stored}
    with torch.device("cpu"):  # never the meta device: timm computes buffers that no checkpoint holds
        return import_extra("timm", config.architecture).create_model(config.architecture, **arguments)


def has_batch_norm(config: TimmConfig) -> bool:
    with torch.random.fork_rng(devices=[]):
        return any(isinstance(layer, BATCH_NORMS) for layer in timm_network(config, num_classes=0).modules())


def timm_preprocessing(data: dict[str, Any]) -> Preprocessing:
    """From what timm calls a `pretrained_cfg`."""
    channels, height, width = data["input_size"]
    mode = data.get("crop_mode", "center")
    if mode not in ("center", "squash"):
        raise ValueError(f"unsupported crop_mode {mode!r}")
    rows, columns = (math.floor(side / data.get("crop_pct", 0.875)) for side in (height, width))
    mean, std = data["mean"], data["std"]
    return Preprocessing(
        resize=(rows, columns),
        size=(height, width),
        mean=mean if len(mean) == channels else (sum(mean) / len(mean),) * channels,
        std=std if len(std) == channels else (sum(std) / len(std),) * channels,
        interpolation=data["interpolation"],
        keep_proportions=mode == "center",
        margin_rounding="even",
    )


class TimmBackbone(Classifier):
    """timm's network without its classifier, under a linear head of ours."""

    config: TimmConfig
    no_attention_maps = "timm's networks do not show their steps"

    def __init__(self, config: TimmConfig) -> None:
        super().__init__(config)
        self.net = timm_network(config, num_classes=0)
        self.head = linear_head(self.net.head_hidden_size, config.num_classes)
        data = timm_defaults(config.architecture) | {"input_size": (config.channels, *config.image_shape)}
        self.preprocessing = timm_preprocessing(data)

    def train(self, mode: bool = True) -> Self:
        """A frozen BatchNorm keeps its statistics too. Otherwise they would drift under weights that cannot follow."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, BATCH_NORMS) and layer.affine and not layer.weight.requires_grad:
                layer.eval()
        return self

    def features(self, images: Tensor) -> Tensor:
        """What timm's own classifier reads."""
        with self._naming_bad_images(images):
            return self.net.forward_head(self.net.forward_features(images), pre_logits=True)

    def encode(self, images: Tensor) -> Tensor:
        """timm's pooled vector as a class token, then the patches."""
        vector, last_map = self.vector_and_map(images)
        return torch.cat([vector[:, None], to_tokens(last_map)], dim=1)

    def vector_and_map(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What timm's head reads and what it pools that into. The narrower of the two is padded with zeros."""
        with self._naming_bad_images(images):
            output = self.net.forward_features(images)
        vector = self.net.forward_head(output, pre_logits=True)
        last_map = self._as_map(output[-1] if isinstance(output, list | tuple) else output, images)
        dim = max(vector.shape[1], last_map.shape[1])
        vector = F.pad(vector, (0, dim - vector.shape[1]))
        last_map = F.pad(last_map, (0, 0, 0, 0, 0, dim - last_map.shape[1]))
        return vector, last_map

    @property
    def map_sizes(self) -> list[MapSize]:
        if not (hasattr(self.net, "feature_info") and hasattr(self.net, "forward_intermediates")):
            raise ValueError(f"timm has no feature maps for {self.config.architecture}")
        return [MapSize(level["num_chs"], level["reduction"]) for level in self.net.feature_info]

    def feature_maps(self, images: Tensor, at: Sequence[int] = (-1,)) -> list[Tensor]:
        """The levels are timm's."""
        wanted = self.level_indices(at)
        in_order = sorted(set(wanted))  # timm gives each once, and the earliest first.
        with self._naming_bad_images(images):
            maps = self.net.forward_intermediates(
                images, indices=in_order, norm=True, intermediates_only=True
            )
        return [maps[in_order.index(index)] for index in wanted]

    def _as_map(self, output: Tensor, images: Tensor) -> Tensor:
        """Each of timm's families lays out its last map in its own way."""
        if output.ndim == 3:  # tokens, with any prefix in front of a grid in the images' proportions
            tokens, height, width = output.shape[1], *images.shape[2:]
            rows, columns = math.isqrt(tokens * height // width), math.isqrt(tokens * width // height)
            return to_image(output[:, -rows * columns :], (rows, columns))
        if getattr(self.net, "output_fmt", "NCHW") == "NHWC":
            return output.permute(0, 3, 1, 2)
        return output

    @contextmanager
    def _naming_bad_images(self, images: Tensor) -> Iterator[None]:
        """Some of timm's networks take only the size that they were built for."""
        try:
            yield
        except (AssertionError, RuntimeError) as error:
            is_other_size = tuple(images.shape[2:]) != self.config.image_shape
            is_about_size = isinstance(error, AssertionError) or re.search("size|shape", str(error))
            if not (is_other_size and is_about_size) or isinstance(error, torch.OutOfMemoryError):
                raise
            height, width = self.config.image_shape
            raise ValueError(
                f"{self.config.architecture} was built for {height}×{width}, and does not take these images: {error}"
            ) from error
