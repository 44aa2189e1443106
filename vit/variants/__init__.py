"""Architectures by name. Each variant is one short file, built from the parts in vit/model.

deit.py       a token that learns from a teacher       localvit.py   a convolutional feed-forward
cait.py       depth: LayerScale, class attention       deepvit.py    re-attention
pit.py        pooling between stages                   t2t.py        tokens-to-token
swin.py       shifted windows                          crossvit.py   two patch sizes
coat.py       attention in linear time                 dinov2.py     registers
conv_stem.py  early convolutions                       cnn.py        no attention at all

positions.py, merging.py and pruning.py change a plain ViT, through adaptable.py.
catalogue.py lists the names, factory.py builds a model, and skeletons.py builds one without weights.
"""

from torch import Tensor

from vit.model import Classifier, ViT
from vit.model.patches import to_image
from vit.model.positions import split_prefix
from vit.model.recorder import SILENT
from vit.variants.catalogue import FAMILIES, NAMED, family_of, named_config
from vit.variants.factory import build, create, override
from vit.variants.skeletons import merge_tokens, rebuilt, skeleton
from vit.variants.stages import Staged

__all__ = [
    "FAMILIES",
    "NAMED",
    "build",
    "create",
    "family_of",
    "merge_tokens",
    "named_config",
    "override",
    "rebuilt",
    "skeleton",
]


def feature_map(model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
    """From one pass, a vector for each image and one for each place: (batch, dim), (batch, dim, rows, columns)."""
    if isinstance(model, Staged):
        tokens, grid = model.encode_on_grid(images, SILENT)
        vector = model.pool(tokens)
    elif isinstance(model, ViT):
        tokens, grid = model.encode(images), model.patch_embed.grid(images)
        vector = tokens[:, 0]
    else:
        raise ValueError(f"a {type(model).__name__} model has no map of features to show")
    return vector, to_image(split_prefix(tokens, grid)[1], grid)
