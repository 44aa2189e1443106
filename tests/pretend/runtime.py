"""torch.cuda's answers, optimizers, autocast and torch.compile. Each function lists (owner, name, replacement)."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
import torch.utils.checkpoint

from tests.pretend.card import Card

Replacements = list[tuple[Any, str, Any]]


def nothing(*_: Any, **__: Any) -> None:
    pass


def always(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def identity(card: Card) -> Replacements:
    major, minor = card.capability
    properties = SimpleNamespace(
        name=card.name,
        major=major,
        minor=minor,
        total_memory=card.total_memory,
        multi_processor_count=card.processors,
        L2_cache_size=card.l2_cache,
    )
    return [
        (torch.version, "cuda", "13.0"),
        (torch.version, "hip", None),
        (torch.cuda, "is_available", always(True)),
        (torch.cuda, "device_count", always(card.count)),
        (torch.cuda, "current_device", always(0)),
        (torch.cuda, "set_device", nothing),
        (torch.cuda, "device", always(nullcontext())),
        (torch.cuda, "get_arch_list", always(list(card.built_for))),
        (torch.cuda, "get_device_name", always(card.name)),
        (torch.cuda, "get_device_capability", always(card.capability)),
        (torch.cuda, "get_device_properties", always(properties)),
    ]


def memory(card: Card) -> Replacements:
    def reset_peak(*_: Any) -> None:
        card.peak = card.allocated

    return [
        (torch.cuda, "mem_get_info", lambda *_: (card.room(), card.total_memory)),
        (torch.cuda, "memory_allocated", lambda *_: card.allocated),
        (torch.cuda, "memory_reserved", lambda *_: card.allocated),
        (torch.cuda, "max_memory_allocated", lambda *_: card.peak),
        (torch.cuda, "reset_peak_memory_stats", reset_peak),
        (torch.cuda, "empty_cache", nothing),
    ]


def chance() -> Replacements:
    """The card's random numbers are the CPU's, so it has no state of its own."""
    return [
        (torch.cuda, "manual_seed_all", nothing),
        (torch.cuda, "get_rng_state", always(torch.zeros(16, dtype=torch.uint8))),
        (torch.cuda, "set_rng_state", nothing),
    ]


def streams_and_graphs(card: Card) -> Replacements:
    """Work is done at once, also while a graph is recorded, and a replay does nothing. Times mean nothing."""

    def wait(*_: Any) -> None:
        card.sync()

    class Event:
        synchronize = wait

        def __init__(self, **_: Any) -> None:
            self.seconds = 0.0

        def record(self, *_: Any) -> None:
            self.seconds = time.perf_counter()

        def elapsed_time(self, end: "Event") -> float:
            return 1000 * (end.seconds - self.seconds)

    @contextmanager
    def record_graph(*_: Any, **__: Any) -> Iterator[None]:
        card.capturing = True
        try:
            yield
        finally:
            card.capturing = False

    stream = SimpleNamespace(wait_stream=nothing, synchronize=wait)
    return [
        (torch.cuda, "synchronize", wait),
        (torch.accelerator, "synchronize", wait),
        (torch.cuda, "Event", Event),
        (torch.cuda, "Stream", always(stream)),
        (torch.cuda, "current_stream", always(stream)),
        (torch.cuda, "stream", always(nullcontext())),
        (torch.cuda, "CUDAGraph", always(SimpleNamespace(replay=nothing, reset=nothing))),
        (torch.cuda, "graph", record_graph),
        (torch.cuda, "is_current_stream_capturing", lambda: card.capturing),
    ]


def optimizers() -> Replacements:
    """Two of their helpers look past the pretence: one asks the real driver, and one sorts tensors in C++."""

    def group(tensors: list, with_indices: bool = False) -> dict:
        device = tensors[0][0].device
        return {(device, dtype): members for (_, dtype), members in real_group(tensors, with_indices).items()}

    optimizer = torch.optim.Optimizer
    real_group = optimizer._group_tensors_by_device_and_dtype
    checks = [name for name in vars(optimizer) if name.endswith("graph_capture_health_check")]  # by version
    return [
        (optimizer, "_group_tensors_by_device_and_dtype", staticmethod(group)),
        *[(optimizer, name, nothing) for name in checks],
    ]


def autocast() -> Replacements:
    """The tensors are really on the CPU, so it is the CPU's autocast that must be turned on and asked."""

    def on_cpu(device_type: str) -> str:
        return "cpu" if device_type == "cuda" else device_type

    def start(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        real_start(self, on_cpu(device_type), *args, **kwargs)

    real_start, is_enabled, dtype = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )
    return [
        (torch.autocast, "__init__", start),
        (torch, "is_autocast_enabled", lambda device_type="cuda": is_enabled(on_cpu(device_type))),
        (torch, "get_autocast_dtype", lambda device_type: dtype(on_cpu(device_type))),
    ]


def checkpointing() -> Replacements:
    """It compares what a block's two runs save, and sees the first run's tensors where they really are."""
    checks = {"default": lambda x: {"shape": x.shape, "dtype": x.dtype}}
    return [(torch.utils.checkpoint, "_allowed_determinism_checks_to_fns", checks)]


def compiler(card: Card) -> Replacements:
    """Inductor needs a real card. The request is noted, and the model runs as it is."""

    def note(model: Any, **options: Any) -> Any:
        card.compiled.append(options)
        return model

    return [(torch, "compile", note)]
