"""Several processes, as started by torchrun. Alone, a process is rank 0 of 1 and all this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from vit.devices import choose_device


@contextmanager
def join(device_name: str) -> Iterator[torch.device]:
    """Meet the other processes, if torchrun started any, and give this one's device."""
    device = choose_device(device_name)
    if "LOCAL_RANK" not in os.environ:
        yield device
        return
    if device.index is not None or device.type == "mps":
        raise ValueError(
            f"the processes of torchrun cannot share {device}: give --device cuda or --device cpu"
        )
    if device.type == "cuda":
        device = _own_gpu()
        torch.cuda.set_device(device)
    if active():  # the caller has a process group of its own
        yield device
        return
    if device.type == "cuda":
        dist.init_process_group("nccl", device_id=device)
    else:
        dist.init_process_group("gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def _own_gpu() -> torch.device:
    index = int(os.environ["LOCAL_RANK"])
    gpus = torch.cuda.device_count()
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", index + 1))
    if processes > gpus:
        raise ValueError(
            f"{processes} processes need a GPU each, and there are {gpus}: use --nproc-per-node {gpus}"
        )
    return torch.device("cuda", index)


def active() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if active() else 0


def world_size() -> int:
    return dist.get_world_size() if active() else 1


def add_up(x: Tensor) -> Tensor:
    """The sum of every process's `x`, in place."""
    if active():
        dist.all_reduce(x)
    return x


def largest(x: Tensor) -> Tensor:
    """The largest of every process's `x`, in place."""
    if active():
        dist.all_reduce(x, dist.ReduceOp.MAX)
    return x


def copy_from_first(x: Tensor) -> None:
    if active():
        dist.broadcast(x, src=0)


def wait_for_all() -> None:
    if active():
        dist.barrier()


@contextmanager
def first_then_others() -> Iterator[None]:
    """The first process on each machine does this before the others, so that a file is fetched once."""
    first = os.environ.get("LOCAL_RANK", "0") == "0"
    if not first:
        wait_for_all()
    yield
    if first:
        wait_for_all()
