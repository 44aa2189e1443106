"""Each question's stored results as a table: its headings and its rows."""

from collections.abc import Callable
from statistics import mean, median, stdev
from typing import Any

from benchmarks import (
    detection_tables,
    everyday_tables,
    mae_tables,
    points_tables,
    reid_tables,
    segmentation_tables,
)
from benchmarks.report import Results, Table
from vit.benchmarking.peers import fastest_peer
from vit.benchmarking.workload import PASSES


def attention(results: Results) -> Table:
    def times(row: Results) -> str:
        return " / ".join(f"{row[which]['us']:,.0f}" for which in PASSES if which in row) or "not measured"

    def cells(result: Results) -> list[str]:
        rows = result["contenders"]
        best = {which: rows[peer][which] for which in PASSES if (peer := fastest_peer(rows, which))}
        shown = [rows.get("reference", {}), rows.get("sdpa default", {}), best, rows.get("triton", {})]
        return [", ".join(map(str, result["shape"])), *map(times, shown)]

    headings = ["batch, tokens, heads, dim", "Reference", "Default SDPA", "Fastest peer", "Kernel"]
    return headings, map(cells, results["results"])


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


def whole_model(results: Results) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        ms = row["ms"]
        others = (
            f"{name} {time:,.2f} (**{time / ms['ours']:.2f}×**)"
            for name, time in ms.items()
            if name not in ("ours", "floor")
        )
        floor = f"{ms['floor']:,.2f}" if "floor" in ms else ""
        return [
            f"{row['work']}, {row['size']} px, batch {row['batch']}",
            f"{ms['ours']:,.2f}",
            floor,
            "; ".join(others),
        ]

    return ["Work", "Ours, ms", "Floor, ms", "Others, ms (our speed over theirs)"], map(
        cells, results["results"]
    )


def sweep(results: Results) -> Table:
    rows = []
    for clock, title in (
        [("us", "Device time"), ("wall_us", "Wall time")] if results["machine"]["gpu"] else [("us", "Time")]
    ):
        for which in PASSES:
            ratios = [
                (row["sdpa"][which][clock] / row["auto"][which][clock], row) for row in results["results"]
            ]
            least, worst = min(ratios, key=lambda pair: pair[0])
            where = "batch {batch}, {tokens} tokens of {dim}, {dtype}, mask: {mask}".format(**worst)
            behind = f"{sum(ratio < 0.95 for ratio, _ in ratios)} of {len(ratios)}"
            rows.append(
                [
                    f"{title}, {which}",
                    f"{median(ratio for ratio, _ in ratios):.2f}×",
                    f"{least:.2f}× ({where})",
                    behind,
                ]
            )
    return ["`auto`'s speed over SDPA's", "Median", "Worst", "Over 5% behind"], rows


def depthwise(results: Results) -> Table:
    rows = [
        [", ".join(map(str, row["shape"])), f"{row['copy']:,.0f}"]
        + [
            " / ".join(f"{us:,.0f}" for us in row.get(name, {}).values()) or "not measured"
            for name in ("eager", "compiled", "triton")
        ]
        for row in results["results"]
    ]
    return ["batch, grid side, channels", "A copy", "PyTorch", "Compiled", "Kernel"], rows


def registers(results: Results) -> Table:
    """A row for each kernel, with one figure for each card in a cell."""
    cards = list(dict.fromkeys(row["arch"] for row in results["results"]))
    kernels: dict[tuple[str, str], dict[int, dict[str, Any]]] = {}
    for row in results["results"]:
        kernels.setdefault((row["work"], row["kernel"]), {})[row["arch"]] = row

    columns = {
        "registers": "Registers",
        "spilled_bytes": "Spilled bytes",
        "shared_bytes": "Shared bytes",
        "programs_per_sm": "Programs on an SM",
        "loop": "Instructions in the loop",
    }
    rows = []
    works = [work for work, _ in kernels]
    for work, kernel in sorted(kernels, key=lambda pair: works.index(pair[0])):
        on = kernels[work, kernel]
        cells = [
            " / ".join(f"{on[card][name]:,}" if card in on else "–" for card in cards) for name in columns
        ]
        waits = "{waits} in {products}".format(**on[90]) if 90 in on and on[90]["products"] else ""
        rows.append([work, f"`{kernel}`", *cells, waits])
    return [" / ".join(f"sm_{card}" for card in cards), "Kernel", *columns.values(), "Waits, sm_90"], rows


def launch_cost(results: Results) -> Table:
    rows = [[name, *(f"{us:.1f}" for us in times.values())] for name, times in results["us"].items()]
    return ["µs for one call", *PASSES], rows


def family_accuracy(results: Results) -> Table:
    rows = [
        [
            f"`{row['model']}`",
            row.get("positions", ""),
            f"{row['accuracy']:.1%}",
            f"{row['parameters']:,}",
            f"{row['flops'] / 1e6:.0f}",
            f"{row['seconds']:.0f}",
        ]
        for row in results["results"]
    ]
    return ["Model", "Positions", "Accuracy", "Parameters", "MFLOP", "Seconds"], rows


def family_speed(results: Results) -> Table:
    def cell(rates: dict[str, float]) -> str:
        beside = (
            f" / {rates['timm']:,.1f} (**{rates['ours'] / rates['timm']:.2f}×**)" if "timm" in rates else ""
        )
        return f"{rates['ours']:,.1f}{beside}"

    rows = [
        [f"`{row['model']}`", cell(row["inference"]), cell(row["training"])] for row in results["results"]
    ]
    return [f"Images a second at batch {results['batch']}, ours / timm's", "Inference", "Training"], rows


def cheaper(results: Results) -> Table:
    whole = results["results"][0]
    rows = [
        [
            f"{row['method']} {row['amount'] or ''}",
            f"{row['parameters'] / 1e6:.1f}",
            row["photos"],
            f"{row['top1']:.1%}",
        ]
        + ["" if row is whole else f"{100 * row['loss']:.1f} ± {100 * row['loss_error']:.1f}"]
        + [f"{row['speed'] / base:.2f}×" for base in (whole["speed"], results["timm_speed"])]
        for row in results["results"]
    ]
    return [
        "Model",
        "Million parameters",
        "Photos",
        "Top-1",
        "Points lost",
        "Speed over the whole",
        "Over timm",
    ], rows


def skin_lesions(results: Results) -> Table:
    columns: dict[str, list[dict[str, Any]]] = {}
    for run in results["runs"]:
        columns.setdefault(run.get("protocol") or ("frozen" if run["freeze"] else "fine-tuned"), []).append(
            run
        )

    def cell(runs: list[dict[str, Any]], method: str, name: str) -> str:
        scores = [run["methods"][method][name] for run in runs]
        spread = stdev(score["mean"] for score in scores) if len(runs) > 1 else scores[0]["std"]
        return f"{mean(score['mean'] for score in scores):.3f} ± {spread:.3f}"

    scores = {"balanced_accuracy": "Balanced accuracy", "auc": "AUC"}
    rows = [
        [f"`{method}`", *(cell(runs, method, name) for runs in columns.values() for name in scores)]
        for method in results["runs"][0]["methods"]
    ]
    times = [
        text for runs in columns.values() for text in (", ".join(f"{run['seconds']:.0f}" for run in runs), "")
    ]
    return ["", *(f"{title}, {column}" for column in columns for title in scores.values())], [
        *rows,
        ["Seconds", *times],
    ]


def beside_transformers(results: Results) -> Table:
    def cell(times: Results, name: str) -> str:
        if name not in times:
            return "not measured"
        if name == "transformers" or "transformers" not in times:
            return f"{times[name]:,.1f}"
        return f"{times[name]:,.1f} (**{times['transformers'] / times[name]:.2f}×**)"

    def title(row: Results) -> str:
        size = f"{row['size']} px, batch {row['batch']}"
        return f"{row['work']}, {size}" if "work" in row else size

    names = ("transformers", "ours", "accelerated")
    rows = [[title(row), *(cell(row["ms"], name) for name in names)] for row in results["results"]]
    return ["", "transformers, ms", "Ours, ms (speed over theirs)", "With `vit.accelerate`"], rows


TABLES: dict[str, Callable[[Results], Table]] = {
    "attention": attention,
    "sweep": sweep,
    "depthwise": depthwise,
    "registers": registers,
    "launch-cost": launch_cost,
    "whole-model": whole_model,
    "segformer": beside_transformers,
    "detr": beside_transformers,
    "segmentation": segmentation_tables.segmentation,
    "segmentation-models": segmentation_tables.models,
    "detection": detection_tables.detection,
    "detection-contests": detection_tables.contests,
    "reid": reid_tables.reid,
    "points": points_tables.points,
    "mae-few-labels": mae_tables.few_labels,
    "mae-speed": beside_transformers,
    "family-accuracy": family_accuracy,
    "family-speed": family_speed,
    "cheaper": cheaper,
    "skin-frozen": skin_lesions,
    "skin-finetune": skin_lesions,
    "search": everyday_tables.search,
    "wrong-labels": everyday_tables.wrong_labels,
    "agreement": everyday_tables.agreement,
    "runtimes": everyday_tables.runtimes,
    "int8-features": everyday_tables.int8_features,
    "recipe-mnist": recipe,
    "recipe-cifar10": recipe,
    "recipe-colour": recipe,
    "vit-vs-cnn": vit_vs_cnn,
    "training-speed": training_speed,
    "folder-scaling": folder_scaling,
    "faithfulness": faithfulness,
}
