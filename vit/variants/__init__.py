"""Architectures by name. Each variant is one short file, built from the parts in vit/model.

deit.py       a token that learns from a teacher       localvit.py   a convolutional feed-forward
cait.py       depth: LayerScale, class attention       deepvit.py    re-attention
pit.py        pooling between stages                   t2t.py        tokens-to-token
swin.py       shifted windows                          crossvit.py   two patch sizes
coat.py       attention in linear time                 dinov2.py     registers
conv_stem.py  early convolutions                       cnn.py        no attention at all
clip.py       a space shared with texts                siglip.py     pooling by attention
coat_parallel.py  scales that exchange their results

positions.py, merging.py and pruning.py change a plain ViT, through adaptable.py.
parts.py, cross_attention.py, across_heads.py and stages.py hold what several variants share.
timm_backbone.py wraps any other network that timm has.
minis.py has presets for small images, and registration.py adds a variant of the user's own.
catalogue.py lists the names, factory.py builds a model, and skeletons.py builds one without weights.
"""

from vit.variants.catalogue import FAMILIES, NAMED, family_of, named_config
from vit.variants.factory import build, create, override
from vit.variants.skeletons import merge_tokens, rebuilt, skeleton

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
