"""Which tile sizes are the fastest on this card? The search behind the table in tuning.py.

One kernel's tiles change at a time, while the others keep today's. A candidate is timed only if it
keeps the error rule. Only half precision is searched, because `auto` uses the kernels for nothing else.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

from torch import Tensor

from benchmarks.cases import Case, Row
from benchmarks.report import DEVICE, DTYPE, NATIVE
from vit.benchmarking.measuring import KERNEL, check
from vit.benchmarking.tables import Section
from vit.benchmarking.workload import PASSES, Shape, choose_shape, random_inputs
from vit_kernels.accuracy import Function, output_and_gradients
from vit_kernels.comparison import both_ways
from vit_kernels.fused import replay, tuning
from vit_kernels.fused.launch import is_hopper
from vit_kernels.fused.tuning import Plan, Tiles
from vit_kernels.timing import device_seconds

WIDTH = 768  # of all the heads together
ONE_TILE_LENGTHS = [50, 101, 17]
ONLINE_LENGTHS = [197, 257, 577, 1370]
# The pass that shows each kernel's speed.
TIMED_BY = {"forward": PASSES[0], "query_gradient": PASSES[1], "key_value_gradient": PASSES[1]}
# A program keeps some rows on the chip while others stream past: (rows kept, warps), rows streamed, stages.
NARROW_GRID = [(64, 4), (128, 8), (128, 4)], [32, 64, 128], [2, 3, 4]
WIDE_GRID = [(64, 4), (64, 8), (128, 8)], [16, 32, 64], [1, 2, 3]
SHARED_BYTES = 99 * 1024  # on consumer cards, which use the same table
NOISE = 1.01  # Today's choice stays unless another is faster by more than this.


@contextmanager
def forcing(plan: Plan | None, warps: int | None) -> Iterator[None]:
    """Inside, the online kernels use this plan and the one-tile kernels these warps. None changes nothing."""
    online, one_tile = tuning.online, tuning.one_tile

    def forced_online(*sizes: Any, **named: Any) -> Plan:
        return plan or online(*sizes, **named)

    def forced_one_tile(*sizes: Any, **named: Any) -> Tiles | None:
        tiles = one_tile(*sizes, **named)
        return tiles._replace(warps=warps) if tiles and warps else tiles

    with patch.object(tuning, "online", forced_online), patch.object(tuning, "one_tile", forced_one_tile):
        replay.forget()
        try:
            yield
        finally:
            replay.forget()


def shape_for(tokens: int, dim: int = 64) -> Shape:
    return choose_shape(tokens, None, max(1, WIDTH // dim), dim, DEVICE)


def device_us(function: Function, qkv: Tensor, grad_out: Tensor, passes: list[str]) -> dict[str, float]:
    calls = dict(zip(PASSES, both_ways(function, [qkv], grad_out)))
    return {which: 1e6 * device_seconds(calls[which]) for which in passes}


def compile_kernels(shapes: list[Shape], plan: Plan | None, warps: int | None) -> None:
    """The batch makes no difference to what is compiled, so a small one will do."""
    with forcing(plan, warps):
        for shape in shapes:
            qkv, grad_out = random_inputs(shape._replace(batch=2), DTYPE, DEVICE)
            KERNEL(qkv)
            output_and_gradients(KERNEL, [qkv], grad_out)


def try_candidate(
    facts: Row, shapes: list[Shape], passes: list[str], plan: Plan | None, warps: int | None
) -> Row:
    """`facts`, with the geometric mean of each pass's times, or with a note on why there are none."""
    from triton import TritonError

    times = []
    with forcing(plan, warps):
        for shape in shapes:
            qkv, grad_out = random_inputs(shape, DTYPE, DEVICE)
            try:
                if not check(KERNEL, [qkv], grad_out)["correct"]:
                    return facts | {"note": f"its error is above the bound at {shape}"}
            except TritonError as error:
                return facts | {"note": f"it does not compile or fit: {str(error).strip().splitlines()[-1]}"}
            times.append(device_us(KERNEL, qkv, grad_out, passes))
    return facts | {"us": {which: geometric_mean(each[which] for each in times) for which in passes}}


def candidates(kernel: str, today: Tiles, dim: int) -> list[Tiles]:
    """Today's tiles, then those of the grid whose inputs fit in shared memory."""
    found = [today]
    for (kept, warps), streamed, stages in product(*(NARROW_GRID if dim <= 64 else WIDE_GRID)):
        if 2 * (kept + stages * streamed) * dim * DTYPE.itemsize > SHARED_BYTES:
            continue
        queries, keys = (streamed, kept) if kernel == "key_value_gradient" else (kept, streamed)
        found.append(Tiles(queries=queries, keys=keys, warps=warps, stages=stages))
        kept_today = today.keys if kernel == "key_value_gradient" else today.queries
        if (kept, warps) == (kept_today, today.warps):  # Today's other settings may suit these too.
            found.append(today._replace(queries=queries, keys=keys, stages=stages))
    return list(dict.fromkeys(found))


def _case(facts: Row, shapes: list[Shape], passes: list[str], plan: Plan | None, warps: int | None) -> Case:
    sizes = ", ".join(map(str, facts["tiles"].values()))
    return Case(
        f"{facts['entry']}, {facts['kernel']}: {sizes}",
        partial(try_candidate, facts, shapes, passes, plan, warps),
        warm_up=partial(compile_kernels, shapes, plan, warps),
    )


def one_tile_entry(tokens: int) -> str:
    return f"one tile of {tuning.tile_for(tokens)}"


def one_tile_cases() -> Iterator[Case]:
    for tokens in ONE_TILE_LENGTHS:
        today = tuning.one_tile(tokens, tokens, 64, DTYPE.itemsize, cramped=not is_hopper(DEVICE))
        if today is None:
            continue
        for warps in (today.warps, today.warps // 2, today.warps * 2):
            facts = {"entry": one_tile_entry(tokens), "kernel": "both", "today": warps == today.warps}
            tiles = today._replace(warps=warps)._asdict()
            yield _case(facts | {"tiles": tiles}, [shape_for(tokens)], list(PASSES), None, warps)


def online_cases(wide: bool) -> Iterator[Case]:
    for entry, plan in tuning.ONLINE_PLANS.items():
        element_size, dim, _ = entry
        served = [n for n in ONLINE_LENGTHS if tuning.online(n, dim, element_size) is plan]
        if element_size != DTYPE.itemsize or (dim > 64) != wide or not served:
            continue
        shapes = [shape_for(tokens, dim) for tokens in sorted({served[0], served[-1]})]
        for kernel, which in TIMED_BY.items():
            today = getattr(plan, kernel)
            for tiles in candidates(kernel, today, dim):
                facts = {"entry": str(entry), "kernel": kernel, "today": tiles == today}
                forced = plan._replace(**{kernel: tiles})
                yield _case(facts | {"tiles": tiles._asdict()}, shapes, [which], forced, None)


def cases(wide: bool) -> list[Case]:
    """For heads of up to 64, or for wider ones."""
    if not NATIVE:
        return []
    return [*([] if wide else one_tile_cases()), *online_cases(wide)]


def ranked(rows: list[Row], entry: str, kernel: str) -> list[Row]:
    """The timed candidates, the fastest first. Where both passes were timed, the longer decides."""

    def cost(row: Row) -> float:
        return max(row["us"].values()) / (NOISE if row["today"] else 1)

    timed = [row for row in rows if (row["entry"], row["kernel"]) == (entry, kernel) and "us" in row]
    return sorted(timed, key=cost)


def best_plans(rows: list[Row]) -> dict[Any, Plan]:
    """ONLINE_PLANS, with the best tiles that have been found so far."""
    plans = dict(tuning.ONLINE_PLANS)
    for entry, kernel in product(plans, TIMED_BY):
        if best := ranked(rows, str(entry), kernel):
            plans[entry] = plans[entry]._replace(**{kernel: Tiles(**best[0]["tiles"])})
    return plans


def best_choice(rows: list[Row], tokens: int, dim: int) -> tuple[Plan, int | None]:
    """The arguments of `forcing` for the best that has been found for this length."""
    with patch.object(tuning, "ONLINE_PLANS", best_plans(rows)):
        plan = tuning.online(tokens, dim, DTYPE.itemsize)
    best = ranked(rows, one_tile_entry(tokens), "both")
    return plan, best[0]["tiles"]["warps"] if best else None


def as_code(rows: list[Row]) -> list[str]:
    """The lines for tuning.py."""
    warps = dict(tuning.ONE_TILE_WARPS)
    for side in warps:
        if best := ranked(rows, one_tile_entry(side), "both"):
            warps[side] = best[0]["tiles"]["warps"]
    lines = [f"ONE_TILE_WARPS = {warps}", "ONLINE_PLANS = {"]
    for key, plan in best_plans(rows).items():
        lines.append(f"    {key}: Plan(")
        lines += [f"        {kernel}={tiles}," for kernel, tiles in plan._asdict().items()]
        lines.append("    ),")
    return [*lines, "}"]


def section(rows: list[Row]) -> Section:
    def cell(row: Row) -> str:
        times = " / ".join(f"{us:,.1f}" for us in row["us"].values())
        return f"{tuple(row['tiles'].values())}: {times}"

    lines = []
    for entry, kernel in dict.fromkeys((row["entry"], row["kernel"]) for row in rows):
        best = ranked(rows, entry, kernel)
        today = next((cell(row) for row in best if row["today"]), "not timed")
        lines.append([entry, kernel, str(len(best)), today, "; ".join(map(cell, best[:3]))])
    notes = [
        f"Rejected: {row['entry']}, {row['kernel']}, {tuple(row['tiles'].values())}, because {row['note']}."
        for row in rows
        if "note" in row
    ]
    title = f"Tiles ({', '.join(Tiles._fields)}) and the µs of the pass that they are part of"
    return Section(title, ["Entry", "Kernel", "Timed", "Today's", "The best three"], lines, notes)
