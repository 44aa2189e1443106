"""No test looks at a time, so one call will do for a timing, and a small copy and product for the floor."""

import time

import torch

from vit.benchmarking import floor, workload
from vit_kernels import comparison


def one_call(call, *_, **__):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def shrink_measurements(replace=setattr):
    replace(comparison, "wall_seconds", one_call)
    replace(comparison, "copies_beyond_cache", lambda x: 2)
    replace(floor, "wall_seconds", one_call)
    replace(floor, "COPIED_BYTES", 1024)
    replace(floor, "PRODUCT_SIDE", 16)
    replace(workload, "TOKENS_IN_A_BATCH", {"cpu": 50, "cuda": 50})


def profile_only_the_cpu(replace=setattr):
    """For a pretend card, which the profiler cannot see."""
    profile, cpu = torch.profiler.profile, torch.profiler.ProfilerActivity.CPU
    replace(torch.profiler, "profile", lambda activities: profile(activities=[cpu]))
