"""Which segmentation model learns most from one budget of time?

Each DATA needs a test split. The small presets learn from scratch, and the decoders over the frozen default backbone.
All have the recipe that `vit train` would choose, and as many steps as fit in the budget. That is counted in the
processor's time on one thread, so other work on the computer hardly changes it.
"""

import copy
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from torch import nn

from benchmarks.report import DEVICE, ON_GPU, RESULTS, save
from vit.cli.output import say
from vit.data.decoding import as_image
from vit.data.examples import Examples
from vit.tasks.segment.models.catalogue import NAMED
from vit.tasks.segment.models.decoders import DECODERS
from vit.tasks.segment.predict import segment
from vit.tasks.segment.task import TASK
from vit.training.beginning import begin_afresh
from vit.training.loop import Trainer
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.runner import Runner
from vit.training.task import Prepared
from vit.training.watcher import Watcher

Row = dict[str, Any]

MODELS: dict[str, dict[str, Any]] = {name: {"model": name} for name in NAMED if name.endswith("_mini")}
# Swin-Unet's decoder needs a pyramid, which the default backbone is not.
MODELS |= {f"--decoder {name}": {"decoder": name} for name in DECODERS if name != "swin-unet"}
TRIAL_STEPS = 4
MOST_WORKERS = 4  # Each takes about 1.5 GB.
COLUMNS = 11  # of the picture


def fit(learner: nn.Module, prepared: Prepared, recipe: Recipe, steps: int) -> float:
    """Train for this many steps, as one long epoch. It returns the seconds."""
    tiles = prepared.train["tile"]
    examples = Examples(tile=tiles[torch.arange(steps * recipe.batch_size) % len(tiles)])
    trainer = Trainer(learner, examples, None, prepared.objective, replace(recipe, epochs=1, keep_best=False))
    began = time.process_time()
    trainer.fit()
    return time.process_time() - began


def run(data: str, settings: dict[str, Any], seconds: float) -> tuple[Row, list[np.ndarray]]:
    """The scores, and the first test image with its true and its predicted mask."""
    plan, splits, *_ = begin_afresh(data, Request.of(task="segment", **settings), DEVICE, Watcher())
    torch.manual_seed(plan.seed)
    model = TASK.new_model(plan, splits["train"], None).to(DEVICE)
    test = splits.pop("test")
    prepared = TASK.prepare(plan, model, {"train": splits["train"]}, DEVICE, Watcher())

    trial = partial(fit, copy.deepcopy(prepared.learner), prepared, plan.recipe)
    trial(1)  # The first step is slow.
    steps = max(1, round(seconds * TRIAL_STEPS / trial(TRIAL_STEPS)))
    row: Row = {"steps": steps, "seconds": fit(prepared.learner, prepared, plan.recipe, steps)}
    row["parameters"] = sum(x.numel() for x in prepared.learner.parameters())
    scores = TASK.metrics(model, TASK.measure_split(model, "test", test, "auto", Watcher()))
    say(
        f"{Path(data).name}, {settings}: mIoU {scores['miou']:.3f} after {steps} steps in {row['seconds']:.0f} s"
    )

    image = as_image(test.images[0])
    predicted = segment(Runner(model, "auto"), image)[0].numpy()
    shown = [np.asarray(image), test.annotated()[0].read(), predicted]
    return row | {"miou": scores["miou"], "dice": scores["dice"]}, shown


def plot(
    results: dict[str, dict[str, Row]], shown: dict[str, dict[str, list[np.ndarray]]], path: Path
) -> None:
    figure = Figure(figsize=(16, 4 * len(results)), layout="constrained")
    for part, (data, rows) in zip(figure.subfigures(len(results), squeeze=False)[:, 0], results.items()):
        part.suptitle(f"{data}: the first test image, and each model's mIoU on the whole test split")
        photo, truth, _ = next(iter(shown[data].values()))
        panels = {"photo": photo, "truth": truth}
        panels |= {f"{name}\n{row['miou']:.3f}": shown[data][name][2] for name, row in rows.items()}
        grid = part.subplots(2, COLUMNS).flatten()
        for axes, (title, picture) in zip(grid, panels.items()):
            axes.imshow(picture, cmap="tab10", vmin=0, vmax=10, interpolation="nearest")
            axes.set_title(title, fontsize=9)
        for axes in grid:
            axes.set_axis_off()
    figure.savefig(path, dpi=90)


def main(
    data: list[str],
    seconds: Annotated[float, typer.Option(help="The budget for each model's training steps.")] = 30,
    out: Path = RESULTS,
) -> None:
    workers = 1 if ON_GPU else min(os.cpu_count() or 1, MOST_WORKERS, len(data) * len(MODELS))
    with ProcessPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        jobs = {
            Path(folder).name: {name: pool.submit(run, folder, own, seconds) for name, own in MODELS.items()}
            for folder in data
        }
    runs = {folder: {name: job.result() for name, job in own.items()} for folder, own in jobs.items()}
    results = {folder: {name: row for name, (row, _) in own.items()} for folder, own in runs.items()}
    shown = {folder: {name: pictures for name, (_, pictures) in own.items()} for folder, own in runs.items()}
    path = save("segmentation-models", {"seconds": seconds, "results": results}, out)
    plot(results, shown, path.with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
