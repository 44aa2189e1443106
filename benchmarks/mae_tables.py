"""The table of what masked pretraining buys."""

from benchmarks.report import Results, Table, spread

TITLES = {
    "pretrained": "Pretrained, then fine-tuned",
    "scratch": "From scratch, in the same total time",
    "scratch-short": "From scratch, in the fine-tuning's time",
    "default": "A convolutional stem from scratch, in the same total time",
}


def few_labels(results: Results) -> Table:
    rows = []
    for arm, title in TITLES.items():
        runs = [run | {"percent": 100 * run["accuracy"]} for run in results["results"].values()]
        if runs := [run for run in runs if run["arm"] == arm]:
            cells = [spread(runs, "epochs", 0), spread(runs, "cpu_seconds", 0), spread(runs, "percent", 1)]
            rows.append([title, len(runs), *cells])
    return [
        f"With {results['labels']} labels",
        "Seeds",
        "Epochs on them",
        "CPU seconds",
        "Test accuracy, %",
    ], rows
