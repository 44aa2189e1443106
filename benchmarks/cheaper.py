"""What does speed cost in accuracy? Token merging and pruning of a trained model, beside timm's speed.

FOLDER holds labels.csv, with the columns `file` and `class_index`. Pruning learns its scores from
every second photo, without the labels, and is judged on the others.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import typer
from matplotlib.figure import Figure

import vit
from benchmarks.report import DEVICE, DTYPE, ON_GPU, RESULTS, inference, labelled_photos, save, take_turns
from vit.cli.output import say
from vit.data.dataset import Split
from vit.data.examples import load_examples
from vit.defaults import DEFAULT_CLASSIFIER
from vit.tasks.classify.pruning import Pruner
from vit.training.runner import compute_outputs

MERGES, SHARES = (8, 13, 14, 16), (0.1, 0.2, 0.3)
HALF = DTYPE if ON_GPU else torch.bfloat16


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for method, label in [("merge", "pairs merged in each block"), ("prune", "share of heads and units cut")]:
        own = [rows[0], *(row for row in rows if row["method"] == method)]
        points = [(row["speed"] / rows[0]["speed"], -100 * row["loss"]) for row in own]
        axes.plot(*zip(*points), "o-", label=label)
        for row, point in zip(own[1:], points[1:]):
            axes.annotate(str(row["amount"]), point, xytext=(5, 4), textcoords="offset points")
    axes.set(xlabel="speed, as a multiple of the whole model's", ylabel="change in top-1, points")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def main(folder: Path, model: str = DEFAULT_CLASSIFIER, rounds: int = 9, out: Path = RESULTS) -> None:
    whole, (paths, classes) = vit.load(model).to(DEVICE), labelled_photos(folder)
    names = [str(index) for index in range(len(whole.labels))]
    split = Split.of_arrays(np.array(paths, dtype=object), classes)
    photos = load_examples({"all": split}, names, whole.preprocessing, DEVICE)["all"]
    every = torch.arange(len(photos), device=DEVICE)

    pruner = Pruner(whole, photos.subset(every[::2]), precision="fp16" if torch.float16 == HALF else "bf16")
    models: dict[tuple[str, float], Any] = {("whole", 0): copy.deepcopy(whole)}
    models |= {("merge", pairs): vit.merge_tokens(whole, pairs) for pairs in MERGES}
    models |= {("prune", share): pruner.cut(share) for share in SHARES}

    rows: list[dict[str, Any]] = []
    baseline = None
    for (method, amount), cheaper in models.items():
        judged = every[1::2] if method == "prune" else every
        cheaper.to(HALF)
        logits = compute_outputs(cheaper, photos.subset(judged), whole.preprocessing)
        right = (logits.argmax(dim=1) == photos["label"][judged]).float()
        baseline = right if baseline is None else baseline
        lost = baseline[judged] - right
        row = {"method": method, "amount": amount, "photos": len(right), "top1": right.mean().item()}
        row |= {"loss": lost.mean().item(), "loss_error": (lost.std() / len(lost) ** 0.5).item()}
        rows.append(row | {"parameters": sum(x.numel() for x in cheaper.parameters())})
        say(str(rows[-1]))

    config = whole.config
    sizes = {"img_size": config.image_size, "patch_size": config.patch_size, "depth": config.depth}
    peer = timm.create_model("vit_base_patch16_224", embed_dim=config.dim, num_heads=config.heads, **sizes)
    images = torch.randn(128 if ON_GPU else 8, 3, *config.image_shape).to(DEVICE, HALF)
    calls = {str(key): inference(vit.accelerate(cheaper), images) for key, cheaper in models.items()}
    seconds = take_turns(calls | {"timm": inference(peer.to(images).eval(), images)}, rounds)
    for row, key in zip(rows, models):
        row["speed"] = len(images) / seconds[str(key)]
    results = {"model": model, "timm_speed": len(images) / seconds["timm"], "results": rows}
    plot(rows, save("cheaper", results, out).with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
