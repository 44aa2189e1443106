"""What `vit.bench` found, as a picture: a row for each length, with the times, the memory and the counts."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vit.benchmarking.tables import Report, heading, moved, number
from vit.benchmarking.workload import PASSES

COLOURS = {"reference": "C7", "sdpa": "C0", "triton": "C1"}


def draw(report: Report) -> Figure:
    results = report["results"]
    figure = Figure(figsize=(14, 1.3 + 1.7 * len(results)), layout="constrained")
    figure.suptitle(heading(report))
    panels = figure.subplots(len(results), 5, sharey=True, squeeze=False)
    for result, row in zip(results, panels):
        for which, time_axes, count_axes in zip(PASSES, row[:2], row[3:]):
            _draw_times(time_axes, result, which)
            _draw_counts(count_axes, result, which)
        _draw_memory(row[2], result)
        row[0].set_ylabel("{1} tokens\nbatch {0}".format(*result["shape"]))
    panels[0, 0].invert_yaxis()

    titles = [f"Timed: {which}" for which in PASSES] + ["Peak memory"]
    titles += [f"Counted: {which}" for which in PASSES]
    for axes, title in zip(panels[0], titles):
        axes.set_title(title, fontsize=11)

    legend: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles))
    figure.legend(handles=list(legend.values()), loc="outside lower right", ncols=2, frameon=False)
    return figure


def _draw_times(axes: Axes, result: dict[str, Any], which: str) -> None:
    times = {name: row[which]["us"] for name, row in result["contenders"].items() if which in row}
    _draw_bars(axes, times, "µs", missing="not timed")
    if result["floor_us"]:
        _draw_floor(axes, result["floor_us"][which])


def _draw_memory(axes: Axes, result: dict[str, Any]) -> None:
    rows = result["contenders"].items()
    peaks = {name: row["peak_bytes"] / 1e6 for name, row in rows if row.get("peak_bytes")}
    _draw_bars(axes, peaks, "MB", missing="not measured")


def _draw_counts(axes: Axes, result: dict[str, Any], which: str) -> None:
    counts = {name: passes[which] for name, passes in result["bytes"].items()}
    megabytes = {name: moved(count) / 1e6 for name, count in counts.items()}
    _draw_bars(axes, megabytes, f"MB moved, in {result['counted_in']}", missing="not counted")
    _draw_floor(axes, megabytes["floor"])
    if "triton" in counts and (reloaded := counts["triton"]["reloaded"] / 1e6):
        label = "reloads, which a GPU's L2 cache can serve"
        axes.barh("triton", reloaded, left=megabytes["triton"] - reloaded, color="bisque", label=label)


def _draw_bars(axes: Axes, values: dict[str, float], unit: str, missing: str) -> None:
    """A bar for each path, with its value at its end. A path without a value gets the words `missing`."""
    bars = axes.barh(list(COLOURS), [values.get(name, 0) for name in COLOURS], color=list(COLOURS.values()))
    labels = [number(values[name]) if name in values else missing for name in COLOURS]
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox={"color": "white", "pad": 1})
    axes.margins(x=0.45)
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=4)
    axes.set_xlabel(unit)


def _draw_floor(axes: Axes, floor: float) -> None:
    axes.axvline(floor, color="black", linestyle="--", linewidth=1, label="the floor")
