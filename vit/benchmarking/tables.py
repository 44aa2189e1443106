"""What `vit.bench` found, as tables with their notes. A terminal and Markdown show the same ones."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from vit.benchmarking.machine import hardware_name
from vit.benchmarking.measuring import MOST_INTERPRETED_TOKENS
from vit.benchmarking.workload import PASSES

Report = dict[str, Any]


class Section(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]


def heading(report: Report) -> str:
    _, _, heads, dim = report["results"][0]["shape"]
    return (
        f"Attention with {heads} heads of {dim}, in {report['dtype']}, on {hardware_name(report['machine'])}"
    )


def sections(report: Report) -> list[Section]:
    return [_checks(report), _times(report), _counts(report)]


def as_markdown(report: Report) -> str:
    versions = report["machine"]["versions"]
    libraries = " and ".join(f"{name} {versions[name]}" for name in ("torch", "triton") if versions[name])
    return "\n\n".join([f"{heading(report)}, with {libraries}.", *map(markdown_section, sections(report))])


def markdown_section(section: Section) -> str:
    table = [markdown_table(section.headings, section.rows)] if section.rows else []
    return "\n\n".join([f"**{section.title}**", *table, *section.notes])


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float) -> str:
    """With one decimal, or with two digits if it is small."""
    return f"{value:,.1f}" if value >= 1 else f"{value:.2g}"


def _size(result: dict[str, Any]) -> str:
    batch, tokens, _, _ = result["shape"]
    return f"{batch} × {tokens}"


def _checks(report: Report) -> Section:
    rows, interpreted = [], False
    for result in report["results"]:
        for name, row in result["contenders"].items():
            if "errors" in row:
                errors = [f"{found:.1e} ({allowed:.1e})" for found, allowed in row["errors"]]
                rows.append([_size(result), name, *errors, "ok" if row["correct"] else "WRONG"])
        if "errors" in (kernel := result["contenders"]["triton"]) and "note" in kernel:
            interpreted = True
    notes = [
        "The reference is plain PyTorch, sdpa is PyTorch's own fused attention, and triton is our kernel."
    ]
    if interpreted:
        notes.append(
            "The kernel was checked in Triton's interpreter, on one head of one image. "
            "That adds up its products in float64, so its errors here are smaller than a GPU's."
        )
    title = "Checked against float64: the largest error, and in brackets what is allowed"
    return Section(title, ["batch × tokens", "path", "output", "gradient", ""], rows, notes)


def _times(report: Report) -> Section:
    limits = report["limits"]
    rows, notes = [], []
    for result in report["results"]:
        reference = result["contenders"]["reference"]
        for name, row in result["contenders"].items():
            if "note" in row:
                notes = [f"The kernel is not timed here: {row['note']}."]
                continue
            times = [_time(row[which]["us"], reference[which]["us"]) for which in PASSES]
            peak = "" if row["peak_bytes"] is None else number(row["peak_bytes"] / 1e6)
            rows.append([_size(result), name, *times, peak])
        if limits:
            floors = [_time(result["floor_us"][which], reference[which]["us"]) for which in PASSES]
            rows.append([_size(result), "floor", *floors, ""])
    if limits:
        notes.append(
            "These are the card's own times, without Python's. The floor is the longer of the bytes at "
            f"{limits['bytes_per_second'] / 1e12:.3g} TB/s and the products at "
            f"{limits['flops_per_second'] / 1e12:.3g} TFLOP/s, {limits['source']}."
        )
    title = "Timed: microseconds, and in brackets the speed over the reference's"
    return Section(title, ["batch × tokens", "path", *PASSES, "peak MB"], rows, notes)


def _time(us: float, reference_us: float) -> str:
    return f"{number(us)} ({reference_us / us:.1f}×)"


def moved(count: dict[str, int]) -> int:
    return count["loaded"] + count["stored"]


def _counts(report: Report) -> Section:
    rows = []
    for result in report["results"]:
        floors = [moved(result["bytes"]["floor"][which]) for which in PASSES]
        for name, passes in result["bytes"].items():
            counts = [passes[which] for which in PASSES]
            rows.append([_size(result), name, *map(_megabytes, map(moved, counts), floors)])
            if any(count["reloaded"] for count in counts):
                once = [moved(count) - count["reloaded"] for count in counts]
                rows.append([_size(result), f"{name}, less reloads", *map(_megabytes, once, floors)])

    notes = [
        "On a GPU, attention at these lengths mostly waits for memory. The reference writes every score and "
        "weight to memory and reads it back, while the kernel keeps them on the chip. The floor is the least "
        "that is possible: each input read once, and each result written once.",
        "These are counts, not times. SDPA is a single operation, whose insides cannot be counted.",
    ]
    if any(name.endswith("reloads") for _, name, *_ in rows):
        notes.append(
            "When a head does not fit in one tile, the kernel loads K and V again for each tile of queries, "
            "and in the backward pass Q and dO for each tile of keys. These reloads are counted, although "
            "a GPU's L2 cache can serve them."
        )
    if any("triton" not in result["bytes"] for result in report["results"]):
        notes.append(
            "The kernel's bytes are counted in Triton's interpreter, which needs Triton (Linux only) and is "
            f"used up to {MOST_INTERPRETED_TOKENS:,} tokens. The floor is what a fused kernel aims for."
        )
    dtype = report["results"][0]["counted_in"]
    title = f"Counted in {dtype}: megabytes loaded and stored, and in brackets the multiple of the floor"
    return Section(title, ["batch × tokens", "path", *PASSES], rows, notes)


def _megabytes(size: int, floor: int) -> str:
    return f"{number(size / 1e6)} ({size / floor:.1f}×)"
