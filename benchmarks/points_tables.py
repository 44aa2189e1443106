"""The table of the question about point clouds."""

from benchmarks.report import Results, Table, spread

TITLES = {
    "default": "`point_vit_mini`, with no options",
    "pct_mini": "`pct_mini`",
    "point_transformer_mini": "`point_transformer_mini`",
    "forest": "Random forest",
}


def points(results: Results) -> Table:
    rows = []
    for model, title in TITLES.items():
        if runs := [run for run in results["results"].values() if run["model"] == model]:
            scores = [spread(runs, "accuracy", 3), spread(runs, "balanced_accuracy", 3)]
            rows.append([title, len(runs), runs[0].get("epochs", ""), spread(runs, "seconds", 0), *scores])
    for run in results.get("predict", {}).values():
        rows.append([f"`vit predict` on {run['points']:,} points", "", "", f"{run['seconds']:.1f}", "", ""])
    return ["", "Seeds", "Epochs", "Seconds in all", "Test accuracy", "Balanced"], rows
