"""`make gpu` at toy sizes on a pretend card: python -m tests.bench.rehearsal --card T4 --out FOLDER

The times mean nothing, so the results go to FOLDER/results.
"""

import argparse
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.bench.small import one_call, profile_only_the_cpu, shrink_measurements
from tests.pretend import CARDS, pretend_card

UNTIL_THE_PROCESS_ENDS = ExitStack()


def small_if_depthwise(ours, size, depth, **changes):
    """The interpreter is slow on the depthwise kernel's 3,072 channels."""
    return ours(size, depth, **changes, **({"dim": 16} if changes else {}), heads=2)


def prepare(card, free_memory=None):
    """For the runner's process and for each worker. The benchmarks ask for the device as they are imported."""
    UNTIL_THE_PROCESS_ENDS.enter_context(pretend_card(card, free_memory=free_memory))
    from benchmarks import (
        attention,
        depthwise,
        gpu_tests,
        lengths,
        report,
        segformer,
        sweep,
        tiles,
        whole_model,
    )
    from vit_kernels import comparison

    shrink_measurements()
    profile_only_the_cpu()
    comparison.device_seconds = tiles.device_seconds = lambda calls: one_call(calls[0])
    report.mean_seconds = one_call

    gpu_tests.files_to_test = lambda: [report.ROOT / "tests/kernels/test_gpu.py"]
    gpu_tests.processes = lambda: 0  # pytest's own process, which has no pretend card, and so skips them
    tiles.WIDTH, tiles.ONE_TILE_LENGTHS, tiles.ONLINE_LENGTHS = 64, [17], [130]
    tiles.NARROW_GRID, tiles.WIDE_GRID = ([(128, 8)], [64], [2]), ([], [], [])
    lengths.LENGTHS = [17, 130]
    attention.SHAPES = ["2,20,2,16", "1,70,1,16"]
    depthwise.SHAPES = ["2,3,16"]
    whole_model.cases = partial(whole_model.cases, sizes=[16], depth=1, rounds=1)
    whole_model.large_batch = lambda size: 2
    whole_model.ours = partial(small_if_depthwise, whole_model.ours)
    segformer.NAME, segformer.BATCHES = "segformer_mini", [1]
    segformer.cases = partial(segformer.cases, size=32, rounds=1)
    segformer.find_spec = lambda name: None  # transformers is slow to import
    sweep.ALL_TOKENS, sweep.HEADS = 20, 1
    sweep.LENGTHS, sweep.OTHERS = (
        sweep.LENGTHS[:2],
        [sweep.Setting(17, dtype="float32", mask="bias", batch=500)],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.bench.rehearsal", description=__doc__)
    parser.add_argument("stages", nargs="*")
    parser.add_argument("--card", choices=CARDS, default="H100")
    parser.add_argument("--free-memory", type=int, metavar="BYTES")
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # A real card stays out of it.
    prepare_process = partial(prepare, options.card, options.free_memory)
    prepare_process()
    from benchmarks import schedule

    stages = options.stages or list(schedule.STAGES)
    schedule.run(stages, options.out, options.minutes, False, options.out / "results", prepare_process)
