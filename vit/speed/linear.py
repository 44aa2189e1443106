"""nn.Linear's product by the quickest route on this machine. Each route falls back on PyTorch's plain line."""

from typing import Any

import torch
from torch import Tensor, nn

from vit.devices import CPU
from vit_kernels.backends import autocast

# PyTorch's default product on a CPU is Intel's MKL, which leaves AVX-512 unused on AMD's processors.
# oneDNN uses it. This is a rule and not a timing run, so that a machine always gives the same bits.
PREFERS_ONEDNN = (
    torch.backends.mkldnn.is_available() and "AMD" in CPU.get("cpu_name", "") and CPU.get("avx512_f", False)
)


class OneDNNLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not _suits_onednn(self, x):
            return super().forward(x)
        if _needs_gradient(self, x):
            return _OneDNN.apply(x, self.weight, self.bias)
        return _OneDNN.forward(x, self.weight, self.bias)


def linear_gelu(layer: nn.Linear, gelu: nn.GELU, x: Tensor) -> Tensor:
    """gelu(layer(x)). Without gradients, GELU is applied as the product is written, which saves a pass."""
    if _needs_gradient(layer, x):
        return gelu(layer(x))
    if _suits_onednn(layer, x):
        return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "gelu", [], gelu.approximate)
    if _suits_cublas(layer, x):
        run = _cublas_op if torch.compiler.is_compiling() else _cublas
        return run(autocast(x), autocast(layer.weight), autocast(layer.bias))
    if is_cpu_inference(layer, x):
        return torch.ops.aten.gelu_(
            layer(x), approximate=gelu.approximate
        )  # in place, which needs no new memory
    return gelu(layer(x))


def is_cpu_inference(layer: nn.Linear, x: Tensor) -> bool:
    """Whether the layer is simply being run: nothing records its gradients, compiles it or traces it."""
    is_plain = not torch.compiler.is_compiling() and _is_ordinary(layer)
    return x.is_cpu and is_plain and not _needs_gradient(layer, x)


def _needs_gradient(layer: nn.Linear, x: Tensor) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in (x, *layer.parameters()))


def _is_ordinary(layer: nn.Linear) -> bool:
    """The quicker routes know nothing of vmap, exporting or tensor subclasses."""
    # Some versions of PyTorch say that they are exporting under torch.compile too.
    is_exporting = torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()
    return not (
        torch._C._are_functorch_transforms_active()
        or is_exporting
        or torch.jit.is_tracing()
        or type(layer.weight) is not nn.Parameter
    )


def _suits_onednn(layer: nn.Linear, x: Tensor) -> bool:
    return (
        PREFERS_ONEDNN
        and not torch.compiler.is_compiling()
        and bool(torch.backends.mkldnn.enabled)
        and x.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and x.dtype == layer.weight.dtype == torch.float32
        and x.shape[-1] == layer.in_features >= 192  # On less, its 20 µs to start are not repaid.
        and x.numel() * layer.out_features >= 2**23
        and _is_ordinary(layer)
    )


class _OneDNN(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        rows = grad.reshape(-1, len(weight))
        return (
            grad @ weight if for_x else None,
            rows.T @ x.reshape(len(rows), -1) if for_weight else None,
            rows.sum(dim=0) if for_bias else None,
        )


def _suits_cublas(layer: nn.Linear, x: Tensor) -> bool:
    """cuBLAS has only GELU's tanh form, which is up to 5e-4 off: well within the rounding of bf16."""
    if not x.is_cuda or layer.bias is None or not _is_ordinary(layer):
        return False
    if torch.is_autocast_enabled("cuda"):  # which leaves float64 as it is
        return torch.get_autocast_dtype("cuda") == torch.bfloat16 and x.dtype != torch.float64
    return x.dtype == layer.weight.dtype == torch.bfloat16


def _cublas(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = torch._addmm_activation(bias, x.reshape(-1, x.shape[-1]), weight.T, use_gelu=True)
    return rows.view(*x.shape[:-1], len(weight))


# As an opaque operator, torch.compile cannot take it apart into a product and a GELU again.
_cublas_op = torch.library.custom_op("vit::linear_gelu", _cublas, mutates_args=())
_cublas_op.register_fake(lambda x, weight, bias: x.new_empty(*x.shape[:-1], len(weight)))
