"""Why an NVIDIA card cannot be used, or not fully, in one line with the cure."""

import os
import re
import subprocess
import warnings

import torch

from vit_kernels import backends

INSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/"


def gpu_problem(gpu: torch.device) -> str | None:
    """What keeps PyTorch from computing on this card. A machine that has none has no problem."""
    with warnings.catch_warnings():  # PyTorch's own account takes a dozen lines.
        warnings.filterwarnings("ignore", module=r"torch\.cuda")
        if not torch.cuda.is_available():
            return _unseen_card()
        if (gpu.index or 0) >= torch.cuda.device_count():
            return f"PyTorch finds {torch.cuda.device_count()} GPU(s), numbered from 0"
        capability = torch.cuda.get_device_capability(gpu)

    built_for = torch.cuda.get_arch_list()
    if torch.version.hip or not built_for or any(runs_on(code, capability) for code in built_for):
        return None
    card = "{} (sm_{}{})".format(torch.cuda.get_device_name(gpu), *capability)
    build = "cu126" if capability < (7, 5) else "cu130"  # CUDA 13 dropped the cards before Turing.
    return f"this PyTorch has no code for the {card}. To use the card: {INSTALL}{build}"


def runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Whether one entry of `torch.cuda.get_arch_list()` serves a card.

    Machine code (sm_86) runs on later cards of its own major version, and the driver compiles PTX
    (compute_86) for any later card. A final "a" ties either to one card, and an "f" to its major version.
    """
    parts = re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", code)
    if parts is None:
        return False
    kind, major, minor, suffix = parts.groups()
    built = (int(major), int(minor))
    if suffix == "a":
        return capability == built
    if kind == "compute" and not suffix:
        return capability >= built
    return capability >= built and capability[0] == built[0]


def compiler_problem(gpu: torch.device) -> str | None:
    """What keeps Triton from starting, on a card that it has been installed for."""
    if not triton_targets(gpu) or not (obstacle := backends._driver_obstacle()):
        return None
    return (
        f"running without our kernels and torch.compile, because {obstacle}. "
        "On Debian and Ubuntu: sudo apt install gcc python3-dev"
    )


def triton_targets(gpu: torch.device) -> bool:
    """Whether torch.compile can write Triton code for this card. It goes further back than our kernels do."""
    if not backends.HAS_TRITON or gpu.type != "cuda" or torch.version.hip:
        return False
    return torch.cuda.get_device_capability(gpu) >= (7, 0)


def _unseen_card() -> str | None:
    """Why PyTorch does not see a card that NVIDIA's driver does."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # hidden on purpose
        return None
    card = _ask_driver()
    if card is None:
        return None
    if torch.version.cuda is None:
        return f"this PyTorch is built without CUDA. To use the {card}: {INSTALL}cu130"
    return (
        f"this PyTorch's CUDA {torch.version.cuda} cannot start on the {card}. "
        f"Update NVIDIA's driver, or for an older one: {INSTALL}cu126"
    )


def _ask_driver() -> str | None:
    """The first card's name, such as "NVIDIA GeForce RTX 3060"."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return names.strip().partition("\n")[0] or None
