"""The settings of the training loop. A task's recipe is a subclass, which adds those of its objective."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from vit.checks import check_at_least, check_choice, check_fraction, check_number
from vit.devices import PRECISIONS


@dataclass(frozen=True)
class Recipe:
    epochs: int = 60
    # A larger set gets fewer epochs, so that about this many images are seen. With 0 there is no limit.
    most_images: int = 0
    batch_size: int = 128  # images in one update, over all GPUs
    # Gradient accumulation: to save memory, each GPU works through its part of a batch in this many pieces.
    accumulate: int = 1
    optimizer: str = "muon"  # or "adamw" or "sgd"
    learning_rate: float = 2e-3
    head_boost: float = 1.0  # the head's rate over the rest's: a new head on a trained body has more to learn
    warmup: float = 0.05  # the share of the run in which the rate rises; then it falls in a line to 0
    plateau: int = 0  # if set, no such line: the rate falls tenfold after this many epochs without progress
    weight_decay: float = 0.05
    # Early stopping: end after this many epochs without a lower validation loss, and keep the best one.
    patience: int = 0
    # End with the weights of the epoch that had the best validation score. `vit.train` turns this on.
    keep_best: bool = False
    # Save memory by keeping only each block's input, and running the block again in the backward pass.
    gradient_checkpointing: bool = False
    precision: str = "auto"  # of training and of validation: fp32 on a CPU, bf16 on a GPU, fp16 on a T4
    compile: bool = False  # torch.compile the model: about a minute, repaid only by long runs
    architecture: dict[str, Any] = field(default_factory=dict)  # fields of the model's config

    def __post_init__(self) -> None:
        check_at_least(1, self, "epochs", "accumulate")
        check_at_least(2, self, "batch_size")
        check_at_least(0, self, "most_images", "patience", "plateau")
        check_fraction(self, "warmup")
        check_number(self, "learning_rate", "head_boost", "weight_decay")
        check_choice(self, optimizer=("muon", "adamw", "sgd"))
        check_choice(self, precision=("auto", *PRECISIONS))
        check_choice(
            self, compile=(True, False), keep_best=(True, False), gradient_checkpointing=(True, False)
        )

    @property
    def needs_validation(self) -> bool:
        return bool(self.patience or self.plateau or self.keep_best)

    @property
    def chooses_epoch(self) -> bool:
        """Whether the validation examples decide which epoch's weights are kept."""
        return self.epochs > 1 and bool(self.keep_best or self.patience)

    def fitted(self, images: int) -> Self:
        """For a training set of this size: a large one gets fewer epochs, and a small one smaller batches."""
        epochs = self.epochs
        if self.most_images:
            epochs = min(epochs, max(1, round(self.most_images / images)))
        batch_size = min(self.batch_size, max(8, images // 16))
        # Smaller batches have noisier gradients, and need a lower rate.
        rate = self.learning_rate * (batch_size / self.batch_size) ** 0.5
        return replace(self, epochs=epochs, batch_size=batch_size, learning_rate=rate)
