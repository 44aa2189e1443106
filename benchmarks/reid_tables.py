"""The table of the question about re-identification."""

from benchmarks.report import Results, Table, spread

TITLES = {
    "default": "With no options",
    "jigsaw": "With the jigsaw",
    "rows": "With rows",
    "no-overlap": "Without overlap",
    "plain": "Without textures and whitening",
    "freeze": "`--freeze`: overlap, textures and whitening alone",
    "backbone": "DINOv2's features as they are",
    "histogram": "A histogram of colours",
}


def reid(results: Results) -> Table:
    rows = []
    for name, title in TITLES.items():
        if runs := [run for run in results["results"].values() if run["run"] == name]:
            # A run on fewer threads than cores may have had another beside it, so its clock says nothing.
            timed = [run for run in runs if run.get("threads") == results["machine"]["cores"]]
            seconds = spread(timed, "seconds", 0) if timed else ""
            rows.append([title, len(runs), seconds, spread(runs, "map", 3), spread(runs, "rank_1", 3)])
    return ["Model", "Seeds", "Seconds", "Test mAP", "Rank-1"], rows
