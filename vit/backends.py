"""Choosing the backend of every layer that has one."""

from typing import Any

from torch import nn

from vit_kernels import Backend
from vit_kernels.backends import check_backend


def set_backend(model: nn.Module, backend: Backend) -> None:
    """Choose how every fused operation in `model` is computed. The weights stay as they are."""
    check_backend(backend)
    for module in modules_with_backend(model):
        module.backend = backend


def modules_with_backend(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if hasattr(module, "backend")]
