"""AdamW for most parameters, and optionally Muon for the hidden weight matrices."""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from vit.training.recipe import Recipe

# Muon is for layers between two wide sets of channels: not the head, a depthwise filter or one on the pixels.
HIDDEN = re.compile(r"(^|[._])(blocks|stages|patch_embed\.stem)\.")


def make_optimizers(model: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    matrices = []  # for Muon
    groups = defaultdict(list)  # for AdamW or SGD: (is a matrix, is in the head) -> parameters
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        is_matrix = parameter.ndim >= 2 and name.endswith("weight")  # not a bias, norm, position or token
        if is_matrix and recipe.optimizer == "muon" and HIDDEN.search(name) and parameter.shape[1] > 3:
            matrices.append(parameter)
        else:
            groups[is_matrix, name.startswith("head.")].append(parameter)
    if not matrices and not groups:
        raise ValueError("every parameter is frozen: call requires_grad_(True) on those that should learn")

    rate = recipe.learning_rate
    decay = recipe.weight_decay
    settings = [
        {
            "params": members,
            "weight_decay": decay if is_matrix else 0.0,
            "boost": recipe.head_boost if in_head else 1,
        }
        for (is_matrix, in_head), members in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return [_sgd(settings, rate, on_gpu=next(model.parameters()).is_cuda)]
    optimizers: list[torch.optim.Optimizer] = []
    if settings:
        optimizers.append(torch.optim.AdamW(settings, rate, betas=(0.9, 0.98), fused=True))
    if matrices:
        optimizers.append(Muon(matrices, rate, decay))
    return optimizers


def _sgd(settings: list[dict[str, Any]], rate: float, on_gpu: bool) -> torch.optim.SGD:
    """Only a fused optimizer can skip a step that overflowed in fp16 without Python waiting for the GPU."""
    sgd = torch.optim.SGD(settings, rate, momentum=0.9, fused=on_gpu)
    # If it skipped its first step, its momentum would be whatever was in memory.
    for group in sgd.param_groups:
        for parameter in group["params"]:
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


class Muon(torch.optim.Optimizer):
    """Momentum, then orthogonalise the update, so that it is equally strong in every direction.

    This is torch.optim.Muon's update with `adjust_lr_fn="match_rms_adamw"` (Jordan et al., 2024).
    That one takes a matrix at a time and always in bf16. A ViT's blocks repeat four shapes, so
    here equal shapes go through one batched product, in a dtype that the device is fast in.
    """

    # In fp16, GradScaler scales the loss up, and a step whose gradients overflowed must be skipped.
    # Reading whether they did would make Python wait for the GPU. With this flag it leaves both
    # to `step`, and sets the tensors `grad_scale` and `found_inf` for the length of that call.
    _step_supports_amp_scaling = True

    def __init__(self, parameters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        shapes = dict.fromkeys(parameter.shape for parameter in parameters)
        groups = [{"params": [x for x in parameters if x.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})
        self.stacks: dict[torch.Size, tuple[list[int], Tensor]] = {}  # for `stacked_momentum`

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        scale = getattr(self, "grad_scale", None)
        taken: Any = 1 - getattr(self, "found_inf", 0)  # 0 for a step that is skipped
        for group in self.param_groups:
            # As in PyTorch's optimizers, a parameter that the loss did not use stays as it is.
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not parameters:
                continue
            gradient = torch.stack([parameter.grad.flatten(1) for parameter in parameters])
            if scale is not None:
                gradient = (gradient / scale).nan_to_num(posinf=0, neginf=0)  # since 0 × inf is NaN
            beta = group["momentum"]
            momentum = self.stacked_momentum(parameters)
            momentum.lerp_(gradient, taken * (1 - beta))
            look_ahead = gradient.lerp(momentum, beta)  # Nesterov momentum

            updates = orthogonalize(look_ahead).to(gradient.dtype).reshape(-1, *parameters[0].shape)
            size = 0.2 * max(gradient.shape[1:]) ** 0.5  # as large as AdamW's, so both take one learning rate
            torch._foreach_mul_(parameters, 1 - taken * group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, (taken * updates).unbind(), alpha=-group["lr"] * size)

    def stacked_momentum(self, parameters: list[nn.Parameter]) -> Tensor:
        """The momentum of equally shaped parameters in one tensor: (count, rows, columns).

        Each parameter's own state is a view of it, so the state is saved one parameter at a time.
        """
        shape = parameters[0].shape
        members = [id(parameter) for parameter in parameters]
        if shape not in self.stacks or self.stacks[shape][0] != members:
            stack = parameters[0].new_zeros(len(parameters), *shape)
            for parameter, view in zip(parameters, stack):
                state = self.state[parameter]
                if state:
                    view.copy_(state["momentum"])
                state["momentum"] = view
            self.stacks[shape] = members, stack.flatten(2)
        return self.stacks[shape][1]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.stacks.clear()


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push every singular value near 1, by five Newton-Schulz steps: (count, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if x.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        x = x.bfloat16()
    for _ in range(5):  # each singular value s becomes 3.4445·s - 4.775·s³ + 2.0315·s⁵
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
