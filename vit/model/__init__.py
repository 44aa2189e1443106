"""The textbook Vision Transformer. In reading order:

config.py      every size in one place
patches.py     an image becomes 49 vectors
positions.py   the class token, and where each patch was
attention.py   tokens take information from each other
mlp.py         each token works on what it has
block.py       attention and MLP, with residual connections
vit.py         the whole

Shapes in comments are those of the default config. A call `record("name", x)` returns x and lets
`vit.trace` see it; read past it. classifier.py holds what any image classifier has. `Linear` and
`PatchConv` are nn.Linear and nn.Conv2d with a quicker route on some machines.
"""

from vit.model.attention import set_backend
from vit.model.classifier import Classifier
from vit.model.config import ViTConfig
from vit.model.vit import ViT

__all__ = ["Classifier", "ViT", "ViTConfig", "set_backend"]
