"""Write the tables in docs/benchmarks.md from the stored results: python -m benchmarks.page

Each table stands between `<!-- question -->` and `<!-- end -->`. The text around them is written by hand.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks.report import RESULTS

PAGE = RESULTS.parents[1] / "docs/benchmarks.md"
Results = dict[str, Any]
Table = tuple[list[str], Iterable[list[Any]]]


def attention(results: Results) -> Table:
    def times(row: dict[str, Any]) -> str:
        passes = [row[name]["us"] for name in ("forward", "forward + backward") if name in row]
        return " / ".join(f"{us:,.0f}" for us in passes) or "not measured"

    def cells(result: dict[str, Any]) -> list[str]:
        rows = result["contenders"]
        peers = [
            row for name, row in rows.items() if name.startswith(("sdpa", "flex")) and "unpacked" not in name
        ]
        best = {
            name: min((row[name] for row in peers if name in row), key=lambda clocks: clocks["us"])
            for name in ("forward", "forward + backward")
        }
        shown = [rows["reference"], rows["sdpa default"], best, rows["triton"]]
        return [", ".join(map(str, result["shape"])), *map(times, shown)]

    return ["batch, tokens, heads, dim", "Reference", "Default SDPA", "Fastest peer", "Kernel"], map(
        cells, results["results"]
    )


def agreement(results: Results) -> Table:
    rows = [
        [
            name,
            f"{top1:.1%}",
            f"{results['agreement']:.1%}" * (name == "ours"),
            f"{results['seconds'][name]:.0f}",
        ]
        for name, top1 in results["top1"].items()
    ]
    return ["", "Top-1", "Same label as transformers", "Seconds"], rows


def recipe(results: Results) -> Table:
    rows = [
        [
            run["seed"],
            f"{run['accuracy']:.2%}",
            *(f"{run['seconds'][part]:.0f}" for part in ("training", "setup")),
        ]
        for run in results["runs"]
    ]
    spread = f" ± {results['accuracy']['std']:.2%}" if len(rows) > 1 else ""
    title = f"`{results['recipe']}`: {results['parameters']:,} parameters, {results['epochs']} epochs. Seed"
    summary = ["mean ± standard deviation", f"{results['accuracy']['mean']:.2%}{spread}", "", ""]
    return [title, "Test accuracy", "Loop, s", "Set-up, s"], [*rows, summary]


def vit_vs_cnn(results: Results) -> Table:
    rows = [
        [data, f"{run['share']:.0%}", run["model"], f"{run['parameters']:,}", f"{run['seconds']:.0f}"]
        + [f"{run[name]:.3f}" for name in ("accuracy", "precision", "recall", "f1")]
        for data, runs in results["results"].items()
        for run in runs
    ]
    return ["Data", "Share", "Model", "Parameters", "Seconds", "Accuracy", "Precision", "Recall", "F1"], rows


def training_speed(results: Results) -> Table:
    rows = [
        [f"Loop: {name}", f"{rate:,.0f} images a second"]
        for name, rate in results["images_per_second"].items()
    ]
    return ["", "Median"], rows + [
        [f"Muon: {name}", f"{ms:.1f} ms a step"] for name, ms in results["muon_ms"].items()
    ]


def folder_scaling(results: Results) -> Table:
    figures = ("setup_seconds", "epoch_seconds", "peak_mb")
    rows = [
        [f"{run['images']:,}", run["mode"], *(f"{run[name]:,.1f}" for name in figures)]
        for run in results["runs"]
    ]
    return ["Images", "Kept", "Set-up, s", "One epoch, s", "Peak memory, MB"], rows


def faithfulness(results: Results) -> Table:
    rows = [
        [name, *(f"{value:.3f}" for value in row), ""] for name, row in results["mean_probability"].items()
    ]
    rows[0][-1] = f"{results['photos_where_relevance_wins']} of {results['photos']}"
    return ["Hidden by", *(f"{share:.0%}" for share in results["shares"]), "Photos where it hurts more"], rows


TABLES: dict[str, Callable[[Results], Table]] = {
    "attention": attention,
    "agreement": agreement,
    "recipe-mnist": recipe,
    "recipe-cifar10": recipe,
    "recipe-colour": recipe,
    "vit-vs-cnn": vit_vs_cnn,
    "training-speed": training_speed,
    "folder-scaling": folder_scaling,
    "faithfulness": faithfulness,
}


def section(question: str) -> str:
    parts = []
    for hardware in ("gpu", "cpu"):
        path = RESULTS / f"{question}-{hardware}.json"
        if not path.exists():
            parts.append(f"{hardware.upper()}: not measured.")
            continue
        results = json.loads(path.read_text(encoding="utf-8"))
        machine, (headings, rows) = results["machine"], TABLES[question](results)
        where = machine["gpu"] or f"{machine['cores']} cores of an {machine['cpu']}"
        parts.append(f"{hardware.upper()}: {where}, torch {machine['versions']['torch']}.")
        lines = [headings, ["---"] * len(headings), *rows]
        parts.append("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))
    return "\n\n".join(parts)


def updated(page: str) -> str:
    marked = re.compile(r"<!-- ([\w-]+) -->.*?<!-- end -->", re.DOTALL)
    return marked.sub(lambda match: f"<!-- {match[1]} -->\n{section(match[1])}\n<!-- end -->", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
