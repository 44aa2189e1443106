"""An image and a table's row, read together. In reading order:

encoder.py        a row's cells become numbers
fusions.py        four ways to join them with the image's features, and three baselines
model.py          backbone → adapter → fusion → reducer → classifier
timm_backbone.py  any of timm's models as the backbone
"""

from vit.tasks.fuse.model import Fused, FusedConfig
from vit.variants import FAMILIES
from vit.variants.timm_backbone import TimmBackbone, TimmConfig

FAMILIES.update(fused=(FusedConfig, Fused), timm=(TimmConfig, TimmBackbone))

__all__ = ["FAMILIES", "Fused", "FusedConfig"]
