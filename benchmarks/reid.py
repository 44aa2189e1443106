"""How well does `vit train` re-identify, and what does each of its parts add?

DATA needs a test split, or queries and a gallery. Each run is the whole command, with one change to the default.
The two baselines learn nothing: a histogram of colours, and the default backbone's features as they are.
"""

import time
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
import typer
from torch import Tensor

import vit
from benchmarks.report import RESULTS, plain_errors
from benchmarks.runs import SEEDS, Row, Store, check_names, timed_training
from vit.cli.output import say
from vit.data.dataset import Split
from vit.data.examples import Examples, load_pixels
from vit.data.survey import survey
from vit.data.tables.options import TableOptions
from vit.defaults import DEFAULT_BACKBONE
from vit.tasks.reid.data.opening import open_individuals
from vit.tasks.reid.metrics import score
from vit.tasks.reid.ranking import columns_of
from vit.training.default_model import PATCH_SIZE
from vit.training.runner import compute_outputs

BINS = 8  # for each colour channel

# A run's name -> its options.
RUNS = {
    "default": [],
    "jigsaw": ["--set", "parts=jigsaw"],
    "rows": ["--set", "parts=rows"],
    "no-overlap": ["--set", "stride=0"],
    "plain": ["--set", "whitening=0", "--set", "textures=[]"],
    "freeze": ["--freeze"],
}


def histograms(split: Split) -> Tensor:
    """The square roots of the counts, so that the cosine is the Bhattacharyya coefficient."""
    rows = []
    for file in split.images:
        pixels = np.asarray(vit.load_image(file).convert("RGB")).reshape(-1, 3)
        counts, _ = np.histogramdd(pixels, BINS, range=[(0, 256)] * 3)
        rows.append(np.sqrt(counts.ravel()))
    return torch.from_numpy(np.stack(rows)).float()


def backbone_features(split: Split) -> Tensor:
    """Of the whole photo, at about its own size."""
    model = vit.load(DEFAULT_BACKBONE)
    height, width = (PATCH_SIZE * max(1, round(side / PATCH_SIZE)) for side in survey(split).shape)
    preprocessing = model.preprocessing.uncropped().at_size((height, width))
    pixels = load_pixels({"test": split.images}, preprocessing, torch.device("cpu"))["test"]
    return compute_outputs(model, Examples(pixels=pixels), preprocessing)


BASELINES = {"backbone": backbone_features, "histogram": histograms}


def baseline(name: str, data: str) -> Row:
    splits = open_individuals(data, TableOptions(), warnings.warn, only_scored=True)
    if "test" not in splits:
        raise ValueError(f"{data} has no test split")
    began = time.process_time()
    embeddings = F.normalize(BASELINES[name](splits["test"]))
    return {
        "cpu_seconds": time.process_time() - began,
        **score(columns_of(splits["test"]) | {"embedding": embeddings}),
    }


def train(data: str, options: list[str]) -> Row:
    times, report, _ = timed_training(data, ["--task", "reid", *options], torch.get_num_threads())
    return {**times, "validation_map": report["validation"]["map"], **report["test"]}


def main(
    data: str,
    run: Annotated[
        list[str] | None, typer.Option(help=f"Only these of {', '.join(RUNS | BASELINES)}.")
    ] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Only these seeds. By default 0, 1 and 2.")] = None,
    out: Path = RESULTS,
) -> None:
    with plain_errors():
        names = run or [*RUNS, *BASELINES]
        check_names(names, RUNS | BASELINES)
        store = Store("reid", out, data=Path(data).resolve().name)
        for name in names:
            for each in (seed or SEEDS) if name in RUNS else [0]:
                row = (
                    train(data, [*RUNS[name], "--seed", str(each)]) if name in RUNS else baseline(name, data)
                )
                say(
                    f"{name}, seed {each}: mAP {row['map']:.3f} in {row['cpu_seconds']:.0f} s of the processor"
                )
                store.add(f"{name}, seed {each}", {"run": name, "seed": each, **row})


if __name__ == "__main__":
    typer.run(main)
