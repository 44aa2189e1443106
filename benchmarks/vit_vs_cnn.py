"""ViT or CNN, and which of the ViT's parts matter? Everything is trained on the same number of images.

Each DATA needs a test split. All models share the loop, optimiser and augmentation that
`vit train` would choose, and see 1%, 10% or all of the training set, over and over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.report import DEVICE, RESULTS, save
from vit.cli.output import say
from vit.data.dataset import with_validation
from vit.data.examples import Batch, Examples, load_examples
from vit.tasks.classify.models import new_model
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.sources import open_data
from vit.tasks.one_label.metrics import score
from vit.training.loop import Trainer
from vit.training.plan import new_plan
from vit.training.request import Request
from vit.training.runner import compute_outputs

SHARES = (0.01, 0.1, 1.0)
SIZES = {"image_size": 32, "patch_size": 8, "dim": 64, "depth": 3, "heads": 2}
TEXTBOOK = SIZES | {"family": "vit", "mlp": "depthwise", "patch_overlap": 2}
MODELS: dict[str, dict[str, Any]] = {"ViT": TEXTBOOK, "CNN": {"model": "cnn", "image_size": 32, "dim": 20}}
PLAIN = TEXTBOOK | {"mlp": "gelu", "patch_overlap": 0}
ABLATIONS: dict[str, dict[str, Any]] = {
    "ViT, no overlap": TEXTBOOK | {"patch_overlap": 0},
    "ViT, GELU MLP": TEXTBOOK | {"mlp": "gelu"},
    "ViT, neither": PLAIN,
    "ViT, neither, no positions": PLAIN,
    "ViT, convolutional stem": TEXTBOOK | {"family": "conv_stem", "patch_overlap": 0},
}
POINTS = 5  # on each curve


def compare(data: str, images: int) -> list[dict[str, Any]]:
    splits = with_validation(open_data(data))
    splits["validation"] = splits["validation"].divide(0.2)[1]  # it only draws the curves
    classes = splits["train"].classes()
    loaded: dict[str, Examples] = {}
    runs = []
    for share, name in [(share, name) for share in SHARES for name in MODELS] + [
        (1.0, name) for name in ABLATIONS
    ]:
        plan = new_plan(Request.of(**(MODELS | ABLATIONS)[name]), splits["train"], DEVICE.type == "cuda")
        torch.manual_seed(plan.seed)
        model = new_model(plan, classes).to(DEVICE)
        if "no positions" in name:
            model.get_parameter("pos_embed").requires_grad_(False).zero_()
        loaded = loaded or load_examples(splits, classes, model.preprocessing, DEVICE)

        # The subset is repeated to a fixed length, so that every run takes the same steps.
        rows = replace(splits["train"], images=np.arange(len(splits["train"])))
        subset = torch.from_numpy((rows if share == 1 else rows.divide(share)[1]).images)
        train = _Repeated(loaded["train"], subset, images // POINTS)
        recipe = replace(plan.recipe, epochs=POINTS, batch_size=256, compile=False)
        objective = Classification(train, len(classes), recipe, model.preprocessing)
        history = Trainer(model, train, loaded["validation"], objective, recipe).fit()

        run: dict[str, Any] = {"model": name, "share": share, "train_images": len(subset)}
        run["parameters"] = sum(x.numel() for x in model.parameters() if x.requires_grad)
        run["seconds"] = sum(epoch["seconds"] for epoch in history)
        run["curve"] = [epoch["validation_accuracy"] for epoch in history]
        logits = compute_outputs(model, loaded["test"], model.preprocessing)
        runs.append(run | score(logits, loaded["test"]["label"]))
        say(f"{Path(data).name}, {share:.0%}, {name}: {runs[-1]['accuracy']:.2%} in {run['seconds']:.0f} s")
    return runs


class _Repeated(Examples):
    """An epoch of fixed length. Its images are the next ones from an endless shuffle of a subset."""

    def __init__(self, whole: Examples, subset: torch.Tensor, length: int) -> None:
        chance = torch.Generator().manual_seed(0)
        rounds = POINTS * length // len(subset) + 1
        stream = torch.cat([subset[torch.randperm(len(subset), generator=chance)] for _ in range(rounds)])
        self.whole, self.epochs = whole, iter(stream.split(length))
        super().__init__(**whole.subset(stream[:length]).columns)

    def batches(self, indices: Sequence[torch.Tensor]) -> Iterator[Batch]:
        return self.whole.subset(next(self.epochs)).batches(indices)


def plot(results: dict[str, list[dict[str, Any]]], images: int, path: Path) -> None:
    figure = Figure(figsize=(12, 3.4 * len(results)), layout="constrained")
    for row, (data, runs) in zip(figure.subplots(len(results), 3, squeeze=False), results.items()):
        curves, final, parts = row
        for colour, name in zip(["C0", "C1"], MODELS):
            own = [run for run in runs if run["model"] == name]
            for run, style in zip(own, [":", "--", "-"]):
                seen = [images * point // POINTS for point in range(1, POINTS + 1)]
                curves.plot(seen, run["curve"], style, color=colour, label=f"{name}, {run['share']:.0%}")
            final.semilogx(
                [run["train_images"] for run in own], [run["accuracy"] for run in own], "o-", label=name
            )
        full = [run for run in runs if run["share"] == 1][::-1]
        bars = parts.barh([run["model"] for run in full], [1 - run["accuracy"] for run in full], color="C7")
        parts.bar_label(bars, fmt="{:.1%}", padding=3)
        parts.margins(x=0.2)
        curves.set(title=f"{data}: validation accuracy", xlabel="images seen")
        final.set(title="test accuracy", xlabel="distinct training images")
        parts.set(title="test error with all the data", xticks=[])
        for axes in (curves, final):
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.legend(ncols=2, fontsize=8, loc="lower right")
    figure.savefig(path, dpi=100)


def main(
    data: list[str],
    images: Annotated[int, typer.Option(help="The budget.")] = 1_000_000 if DEVICE.type == "cuda" else 48_000,
    out: Path = RESULTS,
) -> None:
    results = {Path(name).name: compare(name, images) for name in data}
    plot(results, images, save("vit-vs-cnn", {"images": images, "results": results}, out).with_suffix(".png"))


if __name__ == "__main__":
    typer.run(main)
