"""Masked pretraining: what does it buy with few labels, and how fast is it beside transformers'?

python -m benchmarks.mae few-labels mnist
python -m benchmarks.mae speed
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Annotated

import numpy as np
import typer

from benchmarks import mae_speed
from benchmarks.report import RESULTS, plain_errors
from benchmarks.runs import SEEDS, Row, Store, check_names, fitting_epochs, timed
from vit.cli.output import say
from vit.data.dataset import Split, Splits
from vit.tasks.classify.sources import open_data

ARMS = ("pretrained", "scratch", "scratch-short", "default")
TRIAL_EPOCHS = 10
ENCODER_SIZES = ("image_size", "patch_size", "dim", "depth", "heads", "mlp_ratio")
# For the same ViT from scratch: the better of two rates, and the best of three strengths of augmentation.
FROM_SCRATCH = {"learning_rate": 3e-3, "warp": 0.25, "shift": 0.1}

app = typer.Typer()
app.command()(mae_speed.speed)


def write_few_labels(splits: Splits, count: int, seed: int, folder: Path) -> str:
    """A set with `count` of the training images, equally many of each class, and with all the test images."""
    train = splits["train"]
    shuffled = train[np.random.default_rng(seed).permutation(len(train))]
    classes = train.classes()
    chosen = [np.flatnonzero(shuffled.labels == name)[: count // len(classes)] for name in classes]
    folder.mkdir()
    write_idx(shuffled[np.concatenate(chosen)], classes, folder / "train")
    write_idx(splits["test"], classes, folder / "test")
    return str(folder)


def write_idx(split: Split, classes: list[str], stem: Path) -> None:
    numbers = np.array([classes.index(label) for label in split.labels], np.uint8)
    for kind, values in {"images": split.images, "labels": numbers}.items():
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        Path(f"{stem}-{kind}-idx{values.ndim}-ubyte").write_bytes(header + values.tobytes())


def train(data: str, out: Path, options: list[str]) -> Row:
    """The whole command `vit train`, on one thread."""
    timing = timed(["-m", "vit", "train", data, "--out", str(out), *options], threads=1)
    report = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    return {
        "epochs": len(report["history"]),
        "seconds": timing.seconds,
        "cpu_seconds": timing.cpu_seconds,
        "epoch_ends": list(timing.reported.values()),
        "accuracy": report["test"].get("accuracy"),
    }


def pretrain_and_fine_tune(data: str, labelled: str, folder: Path, options: list[str]) -> Row:
    """Both commands have their default settings."""
    first = train(data, folder / "mae", ["--task", "mae", *options])
    second = train(labelled, folder / "tuned", ["--model", str(folder / "mae"), *options])
    config = json.loads((folder / "mae/config.json").read_text(encoding="utf-8"))["config"]
    return second | {
        "cpu_seconds": first["cpu_seconds"] + second["cpu_seconds"],
        "pretraining": {name: first[name] for name in ("epochs", "cpu_seconds")},
        "sizes": {name: config[name] for name in ENCODER_SIZES},
    }


def from_scratch(arm: str, pretrained: Row, labelled: str, folder: Path, options: list[str]) -> Row:
    """With as many epochs as the fine-tuning had, or as fit in the time of both stages."""
    if arm != "default":
        options = [*options, "--model", "vit_mini_28", "--recipe", "finetune-small"]
        for name, value in (pretrained["sizes"] | FROM_SCRATCH).items():
            options += ["--set", f"{name}={value}"]
    epochs = pretrained["epochs"]
    if arm != "scratch-short":
        trial = train(labelled, folder / f"{arm}-trial", [*options, "--epochs", str(TRIAL_EPOCHS)])
        epochs = fitting_epochs(trial, pretrained["cpu_seconds"])
    return train(labelled, folder / arm, [*options, "--epochs", str(epochs)])


@app.command()
def few_labels(
    data: Annotated[str, typer.Argument(help="mnist, or a folder of idx files with a test split.")],
    labels: Annotated[int, typer.Option(help="How many images keep their label, with validation's.")] = 600,
    run: Annotated[list[str] | None, typer.Option(help=f"Only these of {', '.join(ARMS)}.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Only these seeds. By default 0, 1 and 2.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="How many runs go side by side.")] = 2,
    out: Path = RESULTS,
) -> None:
    """Pretraining and then fine-tuning, against the same model from scratch in the same CPU time."""

    def contend(arm: str, seed: int) -> None:
        options = ["--seed", str(seed)]
        with lock:
            pretrained = store.read()["results"].get(f"pretrained, seed {seed}")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            labelled = write_few_labels(splits, labels, seed, folder / "labelled")
            if arm == "pretrained":
                row = pretrain_and_fine_tune(data, labelled, folder, options)
            elif pretrained:
                row = from_scratch(arm, pretrained, labelled, folder, options)
            else:
                raise ValueError(f"{arm} gets its time from --run pretrained --seed {seed}: run that first")
        del row["epoch_ends"], row["seconds"]
        with lock:
            say(f"{arm}, seed {seed}: {row['accuracy']:.2%} in {row['cpu_seconds']:.0f} s")
            store.add(f"{arm}, seed {seed}", {"arm": arm, "seed": seed, **row})

    with plain_errors(), ThreadPoolExecutor(workers) as pool:
        arms = run or list(ARMS)
        check_names(arms, ARMS)
        splits = open_data(data)
        if "test" not in splits or splits["train"].images.ndim != 3:
            raise ValueError(f"{data} is not a set like MNIST, of grey arrays with a test split")
        store = Store("mae-few-labels", out, data=Path(data).name, labels=labels)
        lock = Lock()
        # The others get their time from the pretrained arm, so it comes first.
        for stage in (
            [arm for arm in arms if arm == "pretrained"],
            [arm for arm in arms if arm != "pretrained"],
        ):
            jobs = [pool.submit(contend, arm, each) for arm in stage for each in seed or SEEDS]
            for job in jobs:
                job.result()


if __name__ == "__main__":
    app()
