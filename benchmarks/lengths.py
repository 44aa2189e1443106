"""At which lengths should `auto` choose SDPA? The kernel, with the best tiles found, beside it."""

from functools import partial

from benchmarks import tiles
from benchmarks.cases import Case, Row
from benchmarks.report import DEVICE, DTYPE, NATIVE, require_correct
from vit.benchmarking.measuring import KERNEL, check
from vit.benchmarking.tables import Section
from vit.benchmarking.workload import PASSES, Shape, random_inputs
from vit_kernels import attention
from vit_kernels.fused.tuning import Plan

# Each stands for the lengths from itself up to the next. Most only just need another tile, which is
# the kernel's worst case.
LENGTHS = [17, 33, 50, 65, 101, 129, 197, 257, 401, 577, 785, 1025, 1370, 2305, 4097]
NO_LIMIT = 2**31
NOISE = 1.03  # SDPA is chosen only if it is faster by more than this.
USES = {"inference": PASSES[0], "training": PASSES[1]}


def run_length(shape: Shape, plan: Plan, warps: int | None) -> Row:
    qkv, grad_out = random_inputs(shape, DTYPE, DEVICE)
    with tiles.forcing(plan, warps):
        require_correct(check(KERNEL, [qkv], grad_out))
        kernel = tiles.device_us(KERNEL, qkv, grad_out, list(PASSES))
    sdpa = tiles.device_us(partial(attention, backend="sdpa"), qkv, grad_out, list(PASSES))
    return {"tokens": shape.tokens, "batch": shape.batch, "triton": kernel, "sdpa": sdpa}


def cases(tile_rows: list[Row]) -> list[Case]:
    found = []
    for tokens in LENGTHS if NATIVE else []:
        shape = tiles.shape_for(tokens)
        choice = tiles.best_choice(tile_rows, tokens, shape.dim)
        warm_up = partial(tiles.compile_kernels, [shape], *choice)
        found.append(Case(f"{tokens} tokens", partial(run_length, shape, *choice), warm_up))
    return found


def sdpa_is_faster(rows: list[Row]) -> dict[str, list[range]]:
    """The table for tuning.py. A length that was not measured stays with the kernel."""
    table: dict[str, list[range]] = {use: [] for use in USES}
    for row in sorted(rows, key=lambda row: row["tokens"]):
        start = row["tokens"]
        stop = next((tokens for tokens in LENGTHS if tokens > start), NO_LIMIT)
        for use, which in USES.items():
            if row["triton"][which] <= NOISE * row["sdpa"][which]:
                continue
            ranges = table[use]
            if ranges and ranges[-1].stop == start:
                ranges[-1] = range(ranges[-1].start, stop)
            else:
                ranges.append(range(start, stop))
    return table


def as_code(rows: list[Row]) -> list[str]:
    return [f"SDPA_IS_FASTER: dict[str, list[range]] = {sdpa_is_faster(rows)}"]


def section(rows: list[Row]) -> Section:
    lines = [
        [str(row["tokens"]), *(f"{row['sdpa'][which] / row['triton'][which]:.2f}×" for which in PASSES)]
        for row in sorted(rows, key=lambda row: row["tokens"])
    ]
    return Section("The kernel's speed over SDPA's, with the best tiles", ["Tokens", *PASSES], lines, [])
