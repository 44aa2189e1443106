"""The tables of the questions about detection."""

from benchmarks.report import Results, Table, spread

TITLES = {
    "default": "Ours, with no options",
    "yolov8n": "Our `yolov8n`, from scratch",
    "peer": "ultralytics' YOLOv8n, from scratch",
    "pretrained peer": "ultralytics' YOLOv8n, pretrained",
}
MODELS = {"yolov5n": "`yolov5n`", "yolov8n": "`yolov8n`", "vit": "The default ViT"}
LOSSES = {"ciou": "CIoU", "siou": "SIoU"}


def detection(results: Results) -> Table:
    runs = {title: results["results"][name] for name, title in TITLES.items() if name in results["results"]}
    classes = list(next(iter(runs.values()))["classes"])
    rows = []
    for title, run in runs.items():
        reached = "not reached" if run["seconds_to_goal"] is None else f"{run['seconds_to_goal']:.0f}"
        scores = [_both(own) for own in (run, *run["classes"].values())]
        rows.append([title, run["epochs"], reached, f"{run['seconds']:.0f}", *scores])
    race = f"Seconds to validation mAP50 {results['goal']}"
    return ["Model", "Epochs", race, "Seconds in all", "Test mAP50 / mAP", *classes], rows


def contests(results: Results) -> Table:
    rows = []
    for model, title in MODELS.items():
        for loss, loss_title in LOSSES.items():
            runs = [x for x in results["results"].values() if (x["model"], x["box_loss"]) == (model, loss)]
            if runs:
                epochs = ", ".join(map(str, sorted({run["epochs"] for run in runs})))
                spreads = [
                    spread(runs, "cpu_seconds", 0),
                    spread(runs, "map50", 3),
                    spread(runs, "map", 3),
                ]
                rows.append([title, loss_title, len(runs), epochs, *spreads])
    return ["Model", "Box loss", "Seeds", "Epochs", "CPU seconds", "Test mAP50", "Test mAP"], rows


def _both(scores: Results) -> str:
    return "no objects" if scores["map"] is None else f"{scores['map50']:.3f} / {scores['map']:.3f}"
