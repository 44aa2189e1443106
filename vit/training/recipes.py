"""Every setting of a training run, and the named recipes."""

from dataclasses import dataclass, field, replace
from typing import Any

from vit.checks import check_at_least, check_choice, check_fraction, check_number
from vit.data.augment import Augmentation
from vit.devices import PRECISIONS


@dataclass(frozen=True)
class Recipe(Augmentation):
    epochs: int = 60
    most_images: int = (
        0  # a larger set gets fewer epochs, so that about this many images are seen; 0 for no limit
    )
    batch_size: int = 128  # images in one update, over all GPUs
    accumulate: int = 1  # pieces in which each GPU works through its part of a batch, to save memory
    optimizer: str = "muon"  # or "adamw" or "sgd"
    learning_rate: float = 2e-3
    head_boost: float = 1.0  # the head's rate over the rest's: a new head on a trained body has more to learn
    warmup: float = 0.05  # the share of the run in which the rate rises; then it falls in a line to 0
    plateau: int = 0  # if set, no such line: the rate falls tenfold after this many epochs without progress
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    class_weights: bool = False  # make every class count equally, however few images it has
    patience: int = 0  # stop after this many epochs without a better validation loss, and keep the best
    distillation: str = "hard"  # with a teacher: learn its first choice, or with "soft" its probabilities
    teacher_share: float = 0.5  # of the loss
    temperature: float = 1.0  # softens both sides of the soft loss
    precision: str = "auto"  # of training and of validation: fp32 on a CPU, bf16 on a GPU, fp16 on a T4
    compile: bool = False  # torch.compile the model: about a minute, repaid only by long runs
    family: str = "vit"  # when no model is given: the textbook ViT, or "conv_stem"
    architecture: dict[str, Any] = field(default_factory=dict)  # and its config's fields

    def __post_init__(self) -> None:
        check_at_least(1, self, "epochs", "accumulate")
        check_at_least(2, self, "batch_size")
        check_at_least(0, self, "most_images", "patience", "plateau")
        check_fraction(self, "warmup", "label_smoothing", "warp", "shift", "light")
        check_choice(self, optimizer=("muon", "adamw", "sgd"), precision=("auto", *PRECISIONS))
        check_number(self, "learning_rate", "head_boost", "weight_decay", "mixup", "cutmix")
        check_choice(self, **dict.fromkeys(["flip", "class_weights", "compile"], (True, False)))
        check_choice(self, family=("vit", "conv_stem"))
        check_choice(self, distillation=("hard", "soft"))
        check_number(self, "teacher_share", "temperature")
        if self.teacher_share > 1 or not self.temperature:
            raise ValueError("teacher_share must be at most 1, and temperature above 0")
        if self.mixup + self.cutmix > 1:
            raise ValueError("mixup and cutmix are shares of the images: together at most 1")

    def fitted(self, images: int) -> "Recipe":
        """For a training set of this size: a large one gets fewer epochs, and a small one smaller batches."""
        epochs = (
            min(self.epochs, max(1, round(self.most_images / images))) if self.most_images else self.epochs
        )
        batch_size = min(self.batch_size, max(8, images // 16))
        # Smaller batches have noisier gradients, and need a lower rate.
        rate = self.learning_rate * (batch_size / self.batch_size) ** 0.5
        return replace(self, epochs=epochs, batch_size=batch_size, learning_rate=rate)


def _sizes(
    image_size: int, patch_size: int, overlap: int, dim: int, depth: int, heads: int
) -> dict[str, Any]:
    """On little data, the depthwise MLP supplies what a plain ViT would have to learn."""
    sizes = {"image_size": image_size, "patch_size": patch_size, "patch_overlap": overlap}
    return sizes | {"dim": dim, "depth": depth, "heads": heads, "mlp": "depthwise", "mlp_ratio": 2.0}


# Tuned on MNIST's validation split.
_CPU = Recipe(family="conv_stem", batch_size=256, learning_rate=1e-2, warp=0.08, shift=0.04)
# A prototype's settings on an H100, not tuned further.
_GPU = Recipe(epochs=100, batch_size=512, warp=0.15, shift=0.075, compile=True)
_COLOUR: dict[str, Any] = {"light": 0.1, "cutmix": 0.5}
_FUSION = Recipe(optimizer="adamw", class_weights=True, label_smoothing=0.0)

RECIPES = {
    "mnist-cpu": replace(_CPU, most_images=385_000, architecture=_sizes(32, 8, 0, 64, 2, 2)),
    "colour-cpu": replace(_CPU, most_images=360_000, light=0.1, architecture=_sizes(32, 8, 0, 96, 2, 3)),
    "photos-cpu": replace(
        _CPU, most_images=160_000, batch_size=128, light=0.1, architecture=_sizes(64, 16, 0, 96, 2, 3)
    ),
    "mnist-gpu": replace(_GPU, most_images=1_650_000, architecture=_sizes(28, 4, 2, 128, 6, 4)),
    "colour-gpu": replace(_GPU, **_COLOUR, most_images=4_500_000, architecture=_sizes(32, 4, 2, 256, 7, 4)),
    "cifar10-gpu": replace(
        _GPU,
        epochs=160,
        shift=0.125,
        flip=True,
        light=0.3,
        cutmix=1.0,
        architecture=_sizes(32, 4, 2, 256, 7, 4),
    ),
    "photos-gpu": replace(
        _GPU, **_COLOUR, most_images=3_000_000, batch_size=256, architecture=_sizes(112, 16, 4, 256, 8, 4)
    ),
    "finetune": Recipe(
        epochs=5,
        batch_size=32,
        accumulate=2,
        optimizer="adamw",
        learning_rate=5e-5,
        head_boost=40,
        compile=True,
        warp=0.1,
        shift=0.05,
        light=0.1,
    ),
    "freeze": Recipe(epochs=50, most_images=2_000_000, batch_size=256, optimizer="adamw"),
    # Images with a table. The first was tuned on PAD-UFES-20, and the last has Lima and Krohling's settings.
    "fusion-freeze": replace(
        _FUSION, epochs=15, most_images=300_000, batch_size=64, learning_rate=1e-2, weight_decay=3.0
    ),
    "fusion-finetune": replace(
        _FUSION, epochs=5, batch_size=32, learning_rate=5e-5, head_boost=60, warp=0.2, shift=0.05, light=0.1
    ),
    "fusion-paper": replace(
        _FUSION,
        epochs=150,
        batch_size=30,
        optimizer="sgd",
        learning_rate=1e-3,
        weight_decay=1e-3,
        plateau=10,
        patience=15,
        flip=True,
        warp=0.25,
        light=0.06,
    ),
}


def choose_recipe(side: int, grey: bool, on_gpu: bool) -> str:
    """The recipe for training from scratch on images whose longer side is usually `side`."""
    kind = "photos" if side > 48 else "mnist" if grey else "colour"
    return f"{kind}-{'gpu' if on_gpu else 'cpu'}"
