"""How good a detector does `vit train DATA` give, and how soon, beside ultralytics' YOLOv8n?

DATA needs a test split. Each run is a process of its own on the CPU, timed from its start.
The peer gets our splits, our yolov8n's epochs and canvas, and is scored by our metric.
"""

import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from benchmarks.detection_runs import kept_scores, train
from benchmarks.report import RESULTS, ROOT, plain_errors
from benchmarks.runs import CPU, Row, Store, Timing, check_names, epoch_ends, timed
from vit.cli.output import say
from vit.data.dataset import Splits
from vit.data.decoding import as_image
from vit.tasks.detect.boxes import centre, sides
from vit.tasks.detect.metrics import score
from vit.tasks.detect.models.base import Detector, DetectorConfig
from vit.tasks.detect.scoring import LEAST_SCORE, MOST_FOUND
from vit.tasks.detect.truth import CLASS, KIND, ORDINARY, padded
from vit.training.beginning import begin_afresh
from vit.training.request import Request
from vit.training.watcher import Watcher

RUNS = ("default", "yolov8n", "peer")
GOAL = 0.85  # of the race: the mAP50 on validation
NEAR = 0.03  # The peer's epochs whose own mAP50 is this near to the goal are scored again by ours.

# All else is the peer's default. Its nominal batch, `nbs`, is 64 by default: it would add up the gradients
# of eight batches for each update, and so make only three updates in an epoch of 200 images.
PEER_SETTINGS = {"batch": 8, "nbs": 8, "cache": "ram", "workers": 0, "deterministic": False}
PEER_SETTINGS |= {"device": "cpu", "amp": False, "plots": False}


def write_for_yolo(splits: Splits, folder: Path) -> None:
    """Upright photos, and their ordinary boxes. YOLO's text has no crowds or difficult objects."""
    for name, split in splits.items():
        (folder / "images" / name).mkdir(parents=True)
        (folder / "labels" / name).mkdir(parents=True)
        for number, (image, truth) in enumerate(zip(split.images, split.annotated())):
            as_image(image).save(folder / f"images/{name}/{number}.png")
            objects = torch.tensor(truth.objects[truth.objects[:, KIND] == ORDINARY])
            boxes = objects[:, :4] / torch.tensor(truth.size[::-1]).repeat(2)
            rows = torch.column_stack([objects[:, CLASS], centre(boxes), sides(boxes)]).tolist()
            lines = [" ".join(f"{value:g}" for value in row) + "\n" for row in rows]
            (folder / f"labels/{name}/{number}.txt").write_text("".join(lines))
    names = list(splits["train"].annotated()[0].classes)
    paths = {"path": str(folder), "train": "images/train", "val": "images/validation", "test": "images/test"}
    (folder / "data.yaml").write_text(json.dumps({**paths, "names": names}))  # JSON is YAML too.


@dataclass
class Peer:
    site: Path
    folder: Path  # holds the data in YOLO's layout, and all that the peer writes
    splits: Splits
    side: int
    threads: int

    def run(self, model: str, split: str, **job: Any) -> tuple[Timing, Row, Row]:
        """The model is trained if the job has `settings`. This also gives the peer's answer, and its scores."""
        truths = self.splits[split].annotated()
        job |= {
            "model": model,
            "folder": str(self.folder),
            "threads": self.threads,
            "images": [f"{self.folder}/images/{split}/{number}.png" for number in range(len(truths))],
            "predicting": {
                "imgsz": self.side,
                "conf": LEAST_SCORE,
                "iou": Detector.nms_iou,
                "max_det": MOST_FOUND,
            },
        }
        file = self.folder / "job.json"
        file.write_text(json.dumps(job), encoding="utf-8")
        variables = {
            "PYTHONPATH": os.pathsep.join([str(self.site.resolve()), str(ROOT)]),
            "YOLO_CONFIG_DIR": str(self.folder),
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "false",
        }
        timing = timed(["-m", "benchmarks.detection_peer", str(file)], self.threads, variables)
        answer = json.loads((self.folder / "answer.json").read_text(encoding="utf-8"))
        found = padded([torch.tensor(rows).view(-1, 6) for rows in answer.pop("found")])
        objects = padded([torch.tensor(truth.objects) for truth in truths])
        return timing, answer, score(found, objects, truths[0].classes, DetectorConfig.threshold)


def run_peer(data: str, site: Path, weights: Path | None, epochs: int | None, seed: int, threads: int) -> Row:
    request = Request.of(task="detect", model="yolov8n", epochs=epochs, seed=seed)
    plan, splits, *_ = begin_afresh(data, request, CPU, Watcher())
    if "test" not in splits:
        raise ValueError(f"{data} has no test split")
    side = max(plan.recipe.architecture["image_size"])
    settings = {**PEER_SETTINGS, "epochs": plan.recipe.epochs, "imgsz": side, "seed": seed}
    settings["pretrained"] = weights is not None

    with tempfile.TemporaryDirectory() as folder:
        peer = Peer(site, Path(folder), splits, side, threads)
        write_for_yolo(splits, peer.folder)
        model = str(weights.resolve()) if weights else "yolov8n.yaml"
        timing, answer, scores = peer.run(model, "test", settings=settings)
        rescored = rescore(
            answer["own_validation_map50"],
            lambda epoch: peer.run(f"{folder}/epoch-{epoch}.pt", "validation")[2]["map50"],
        )
    return {
        "weights": weights.name if weights else None,
        "settings": settings,
        "canvas": [side, side],
        "epochs": len(rescored),
        "seconds": timing.seconds,
        "cpu_seconds": timing.cpu_seconds,
        **answer,
        "epoch_ends": epoch_ends(answer["epoch_seconds"], timing.reported),
        "validation_map50": rescored,
        **kept_scores(scores),
    }


def rescore(own_scores: list[float], our_score: Callable[[int], float]) -> list[float | None]:
    """Our mAP50 for the epochs that could decide the race, and None for the rest. This is not timed."""
    scores: list[float | None] = [None] * len(own_scores)
    for index, own in enumerate(own_scores):
        if own >= GOAL - NEAR:
            scores[index] = ours = our_score(index + 1)
            if ours >= GOAL:
                break
    return scores


def seconds_to_goal(row: Row) -> float | None:
    reached = zip(row["epoch_ends"], row["validation_map50"])
    return next((seconds for seconds, map50 in reached if map50 is not None and map50 >= GOAL), None)


def main(
    data: str,
    run: Annotated[list[str] | None, typer.Option(help=f"Only these of {', '.join(RUNS)}.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Of both YOLOv8n. By default our recipe's.")] = None,
    peer_site: Annotated[Path | None, typer.Option(help="Where ultralytics is installed.")] = None,
    peer_weights: Annotated[Path | None, typer.Option(help="A pretrained yolov8n.pt to start from.")] = None,
    seed: int = 0,
    out: Path = RESULTS,
) -> None:
    with plain_errors():
        runs = run or RUNS
        check_names(runs, RUNS)
        if "peer" in runs and not (peer_site and (peer_site / "ultralytics").is_dir()):
            raise ValueError("--peer-site must hold ultralytics: see docs/benchmarks.md, or choose a --run")
        if peer_weights and not peer_weights.is_file():
            raise ValueError(f"{peer_weights} is no file")
        store = Store("detection", out, data=Path(data).resolve().name, goal=GOAL, seed=seed)
        threads = torch.get_num_threads()  # as many as `vit train` takes

        for name in runs:
            options = ["--seed", str(seed)]
            if name == "yolov8n":
                options += ["--model", name, *(["--epochs", str(epochs)] if epochs else [])]
            if name == "peer" and peer_site:
                row = run_peer(data, peer_site, peer_weights, epochs, seed, threads)
            else:
                row = train(data, options, threads)
            say(f"{name}: mAP50 {row['map50']:.3f} and mAP {row['map']:.3f} in {row['seconds']:.0f} s")
            key = "pretrained peer" if row.get("weights") else name
            store.add(key, {"seconds_to_goal": seconds_to_goal(row), **row})


if __name__ == "__main__":
    typer.run(main)
