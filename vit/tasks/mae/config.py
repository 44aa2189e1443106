"""A masked autoencoder's sizes, and the settings that would let it cheat."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from vit import checks
from vit.model import ViTConfig

# A setting and its value -> why it is refused.
LEAKS = {
    ("family", "conv_stem"): "a convolutional stem's filters reach into hidden patches",
    ("mlp", "depthwise"): "the depthwise MLP mixes each patch with its hidden neighbours",
    ("positions", "peg"): "its convolution mixes each patch with its hidden neighbours",
    ("positions", "relative"): "its attention needs the whole grid, with the hidden patches",
    ("positions", "rope"): "its attention needs the whole grid, with the hidden patches",
}


@dataclass(frozen=True)
class MAEConfig(ViTConfig):
    """The fields that it inherits are the encoder's. The defaults are the paper's, for ViT-B/16."""

    image_size: int | tuple[int, int] = 224
    num_classes: int = 0

    decoder_dim: int = 512
    decoder_depth: int = 8
    decoder_heads: int = 16
    decoder_mlp_ratio: float = 4.0
    mask_ratio: float = 0.75  # the share of the patches that is hidden
    # Predict each patch's pattern alone, with the patch's own mean and spread taken out.
    norm_pix_loss: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_leaks(vars(self))
        checks.check_at_least(1, self, "decoder_dim", "decoder_depth", "decoder_heads")
        checks.check_number(self, "decoder_mlp_ratio")
        checks.check_fraction(self, "mask_ratio")
        checks.check_choice(self, norm_pix_loss=(True, False))
        if self.num_classes:
            raise ValueError("a masked autoencoder has no classes: they come with fine-tuning")
        if self.decoder_dim % self.decoder_heads:
            raise ValueError(
                f"{self.decoder_heads} decoder_heads cannot share a decoder_dim of {self.decoder_dim}"
            )
        if self.dim % 4 or self.decoder_dim % 4:
            raise ValueError(
                "dim and decoder_dim must be multiples of 4, for the waves that positions begin as"
            )

    @property
    def downstream(self) -> ViTConfig:
        """The encoder, which is all that later tasks use."""
        return ViTConfig(**{field.name: getattr(self, field.name) for field in fields(ViTConfig)})

    @property
    def decoder(self) -> ViTConfig:
        return replace(
            self.downstream,
            dim=self.decoder_dim,
            depth=self.decoder_depth,
            heads=self.decoder_heads,
            mlp_ratio=self.decoder_mlp_ratio,
        )


def refuse_leaks(settings: Mapping[str, Any]) -> None:
    """A visible token must know nothing of its neighbours, or the model could copy what it should predict.

    `settings` are any model's, perhaps with the name of its "family".
    """
    for (name, value), reason in LEAKS.items():
        if settings.get(name) == value:
            raise ValueError(f"masked pretraining cannot use {name}={value}: {reason}")
    if settings.get("patch_overlap"):
        raise ValueError("masked pretraining cannot use patch_overlap: a patch would see into hidden ones")
    if settings.get("merge"):
        raise ValueError("masked pretraining cannot use merge: it would join hidden patches to visible ones")
