"""The textbook Vision Transformer. In reading order:

config.py      every size in one place
patches.py     an image becomes 49 vectors
positions.py   learned vectors: the class token, and where each patch was
attention.py   tokens take information from each other
mlp.py         each token works on what it has
block.py       attention and MLP, with residual connections
vit.py         the whole

Shapes in comments are the default config's. A line `record(...)` only shows a step to `vit.trace`.
`Classifier`, from vit/classifier.py, is an nn.Module that also keeps the class names and the preprocessing.
"""

from vit.backends import set_backend
from vit.classifier import Classifier
from vit.model.config import ViTConfig
from vit.model.vit import ViT

__all__ = ["Classifier", "ViT", "ViTConfig", "set_backend"]
