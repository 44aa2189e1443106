"""Every setting of a training run, and the named recipes."""

from dataclasses import dataclass, field, replace
from typing import Any

from vit.data.augment import Augmentation
from vit.model.checks import check_at_least, check_choice, check_fraction, check_number


@dataclass(frozen=True)
class Recipe(Augmentation):
    epochs: int = 60
    most_images: int = (
        0  # a larger set gets fewer epochs, so that about this many images are seen; 0 for no limit
    )
    batch_size: int = 128  # images in one update, over all GPUs
    accumulate: int = 1  # pieces in which each GPU works through its part of a batch, to save memory
    optimizer: str = "muon"  # or "adamw"
    learning_rate: float = 2e-3
    warmup: float = 0.05  # the share of the run in which the rate rises; then it falls in a line to 0
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    class_weights: bool = False  # make every class count equally, however few images it has
    patience: int = 0  # stop after this many epochs without a better validation loss, and keep the best
    precision: str = "auto"  # fp32 on a CPU; on a GPU bf16, or fp16 before Ampere
    compile: bool = False  # torch.compile the model: about a minute, repaid only by long runs
    architecture: dict[str, Any] = field(default_factory=dict)  # ViTConfig fields, when no model is given

    def __post_init__(self) -> None:
        check_at_least(1, self, "epochs", "accumulate")
        check_at_least(2, self, "batch_size")
        check_at_least(0, self, "most_images", "patience")
        check_fraction(self, "warmup", "label_smoothing", "warp", "shift", "light")
        check_choice(self, optimizer=("muon", "adamw"), precision=("auto", "fp32", "bf16", "fp16"))
        check_number(self, "learning_rate", "weight_decay", "mixup", "cutmix")
        check_choice(self, **dict.fromkeys(["flip", "class_weights", "compile"], (True, False)))
        if self.mixup + self.cutmix > 1:
            raise ValueError("mixup and cutmix are shares of the images: together at most 1")

    def fitted(self, images: int) -> "Recipe":
        """For a training set of this size: a large one gets fewer epochs, and a small one smaller batches."""
        epochs = (
            min(self.epochs, max(1, round(self.most_images / images))) if self.most_images else self.epochs
        )
        return replace(self, epochs=epochs, batch_size=min(self.batch_size, max(8, images // 16)))


def _vit(image_size: int, patch_size: int, overlap: int, dim: int, depth: int, heads: int) -> dict[str, Any]:
    """On little data, overlapping patches and the depthwise MLP supply what a plain ViT would have to learn."""
    sizes = {"image_size": image_size, "patch_size": patch_size, "patch_overlap": overlap}
    return sizes | {"dim": dim, "depth": depth, "heads": heads, "mlp": "depthwise", "mlp_ratio": 2.0}


_GREY = Recipe(warp=0.15, shift=0.075)
_COLOUR = Recipe(warp=0.1, shift=0.08, light=0.1)

RECIPES = {
    "mnist-cpu": replace(_GREY, most_images=440_000, architecture=_vit(28, 7, 3, 64, 4, 2)),
    "mnist-gpu": replace(
        _GREY, most_images=1_650_000, batch_size=512, compile=True, architecture=_vit(28, 4, 2, 128, 6, 4)
    ),
    "colour-cpu": replace(_COLOUR, most_images=360_000, architecture=_vit(32, 8, 2, 64, 4, 2)),
    "colour-gpu": replace(
        _COLOUR, epochs=100, most_images=4_500_000, batch_size=512, cutmix=0.5, compile=True,
        architecture=_vit(32, 4, 2, 256, 7, 4),
    ),
    "photos-cpu": replace(
        _COLOUR, epochs=40, most_images=120_000, batch_size=64, architecture=_vit(60, 10, 3, 64, 4, 2)
    ),
    "photos-gpu": replace(
        _COLOUR, epochs=100, most_images=3_000_000, batch_size=256, cutmix=0.5, compile=True,
        architecture=_vit(112, 16, 4, 256, 8, 4),
    ),
    "finetune": replace(_COLOUR, epochs=5, batch_size=32, accumulate=2, optimizer="adamw", learning_rate=5e-5),
    "freeze": Recipe(epochs=50, most_images=2_000_000, batch_size=256, optimizer="adamw", learning_rate=2e-3),
}  # fmt: skip
RECIPES["cifar10-gpu"] = replace(RECIPES["colour-gpu"], epochs=160, most_images=0, flip=True, light=0.3)


def choose_recipe(side: int, grey: bool, on_gpu: bool) -> str:
    """The recipe for training from scratch on images whose longer side is usually `side`."""
    kind = "photos" if side > 48 else "mnist" if grey else "colour"
    return f"{kind}-{'gpu' if on_gpu else 'cpu'}"
