"""Which detector learns most from one budget of time, and does SIoU beat CIoU?

DATA needs a test split. The budget is for the whole command `vit train`, with a frozen backbone's maps and
all scoring. It is counted in the processor's time on one thread, so two runs can go side by side.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from typing import Annotated

import typer

from benchmarks.detection_runs import train
from benchmarks.report import RESULTS, plain_errors
from benchmarks.runs import SEEDS, TRIAL_EPOCHS, Store, check_names, fitting_epochs
from vit.cli.output import say

MODELS = {"vit": [], "yolov8n": ["--model", "yolov8n"], "yolov5n": ["--model", "yolov5n"]}
# A contender's name -> its model and its box loss. Both of the ViT's get the same epochs.
CONTENDERS = {**{model: (model, "ciou") for model in MODELS}, "vit-siou": ("vit", "siou")}


def given_epochs(pairs: list[str]) -> dict[str, int]:
    epochs = {}
    for pair in pairs:
        model, _, count = pair.partition("=")
        if model not in MODELS or not count.isdecimal():
            raise ValueError(f"--epochs takes one of {', '.join(MODELS)} and a number, as in vit=20")
        epochs[model] = int(count)
    return epochs


def main(
    data: str,
    seconds: Annotated[float, typer.Option(help="The budget of each run, in CPU seconds.")] = 300,
    run: Annotated[list[str] | None, typer.Option(help=f"Only these of {', '.join(CONTENDERS)}.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Only these seeds. By default 0, 1 and 2.")] = None,
    epochs: Annotated[list[str] | None, typer.Option(help="Such as vit=20, in place of a trial.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="How many runs go side by side.")] = 2,
    out: Path = RESULTS,
) -> None:
    def plan(model: str) -> None:
        """Later calls find the epochs in the results, so that every seed gets the same."""
        if model in given:
            count = given[model]
        elif model in planned:
            return
        else:
            count = fitting_epochs(train(data, [*MODELS[model], "--epochs", str(TRIAL_EPOCHS)], 1), seconds)
        with lock:
            store.add(model, {"epochs": count}, section="plans")

    def contend(name: str, seed: int) -> None:
        model, box_loss = CONTENDERS[name]
        options = ["--epochs", str(planned[model]["epochs"]), "--seed", str(seed)]
        row = train(data, [*MODELS[model], *options, "--set", f"box_loss={box_loss}"], threads=1)
        with lock:
            say(f"{name}, seed {seed}: mAP50 {row['map50']:.3f} in {row['cpu_seconds']:.0f} s")
            store.add(f"{name}, seed {seed}", {"model": model, "box_loss": box_loss, "seed": seed, **row})

    with plain_errors(), ThreadPoolExecutor(workers) as pool:
        names = run or list(CONTENDERS)
        check_names(names, CONTENDERS)
        given = given_epochs(epochs or [])
        store = Store("detection-contests", out, data=Path(data).resolve().name, budget=seconds)
        lock = Lock()
        planned = store.read().get("plans", {})
        list(pool.map(plan, dict.fromkeys(CONTENDERS[name][0] for name in names)))
        planned = store.read()["plans"]
        # Seed by seed, so that every contender has a result early.
        list(pool.map(contend, *zip(*((name, each) for each in seed or SEEDS for name in names))))


if __name__ == "__main__":
    typer.run(main)
