"""Two clocks. A GPU runs behind Python, so what a call costs depends on which of them is asked."""

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch

Call = Callable[[], object]


def wall_seconds(call: Call, device: torch.device, budget: float = 0.3) -> float:
    """What an eager caller waits for one call, Python included: the median of five rounds."""
    call()  # compiles kernels and warms caches
    return statistics.median(mean_seconds(call, device, at_least=budget / 5) for _ in range(5))


def mean_seconds(call: Call, device: torch.device, at_least: float) -> float:
    """One round: the mean over as many calls as take `at_least` seconds, doubling them until they do."""
    repeats = 1
    while True:
        _finish(device)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        _finish(device)
        if (seconds := time.perf_counter() - start) >= at_least:
            return seconds / repeats
        repeats *= 2


def _finish(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def device_seconds(calls: Sequence[Call], replays: int = 15) -> float:
    """What the GPU spends on one call: the median over replays of a CUDA graph, which leaves Python out.

    Give the same work on several inputs, `copies_beyond_cache` of them, so that each reads main
    memory as it would inside a model.
    """
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            calls[0]()
    torch.cuda.synchronize()

    graph = torch.cuda.CUDAGraph()
    # The default stream for capturing stays on the first GPU used.
    with torch.cuda.graph(graph, stream=warm_up):
        results = [call() for call in calls]  # kept, so that no call writes into another's cached output

    # The replays are queued with no wait between them, so the GPU never idles while Python starts one.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    milliseconds = [start.elapsed_time(end) for start, end in pairwise(events)]
    return statistics.median(milliseconds) / 1000 / len(results)


def copies_beyond_cache(x: torch.Tensor) -> int:
    """How many inputs like `x` it takes to overflow the GPU's L2 cache twice, between 4 and 256."""
    cache = torch.cuda.get_device_properties(x.device).L2_cache_size
    return min(256, max(4, 2 * cache // x.nbytes + 1))
