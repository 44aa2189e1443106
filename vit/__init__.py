"""A Vision Transformer from scratch. Start reading at vit/model/.

Each public name is imported on first use, so that `vit --help` does not wait for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vit import explain as explain
    from vit.benchmarking.attention import bench as bench
    from vit.checkpoints import load as load
    from vit.checkpoints import save as save
    from vit.data.images import load_image as load_image
    from vit.explain.steps import trace as trace
    from vit.exporting.export import export as export
    from vit.inference import predict as predict
    from vit.model import ViT as ViT
    from vit.model import ViTConfig as ViTConfig
    from vit.model import set_backend as set_backend
    from vit.search.embed import embed as embed
    from vit.search.similar import similar as similar
    from vit.speed.acceleration import accelerate as accelerate
    from vit.studies.audit.run import audit as audit
    from vit.studies.crossval import crossval as crossval
    from vit.tasks.classify.pruning import prune as prune
    from vit.training.evaluate import evaluate as evaluate
    from vit.training.run import train as train
    from vit.variants import create as create
    from vit.variants import merge_tokens as merge_tokens
    from vit.variants.registration import register as register

_HOMES = {
    "ViT": "vit.model",
    "ViTConfig": "vit.model",
    "accelerate": "vit.speed.acceleration",
    "audit": "vit.studies.audit.run",
    "bench": "vit.benchmarking.attention",
    "create": "vit.variants",
    "crossval": "vit.studies.crossval",
    "embed": "vit.search.embed",
    "evaluate": "vit.training.evaluate",
    "export": "vit.exporting.export",
    "load": "vit.checkpoints",
    "load_image": "vit.data.images",
    "merge_tokens": "vit.variants",
    "prune": "vit.tasks.classify.pruning",
    "predict": "vit.inference",
    "register": "vit.variants.registration",
    "save": "vit.checkpoints",
    "set_backend": "vit.model",
    "similar": "vit.search.similar",
    "trace": "vit.explain.steps",
    "train": "vit.training.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "explain":
        return import_module("vit.explain")
    if name not in _HOMES:
        raise AttributeError(f"module 'vit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
