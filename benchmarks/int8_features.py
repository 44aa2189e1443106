"""How far do int8 and token merging move a backbone's features? FOLDER holds photos, and needs no labels."""

from pathlib import Path

import torch
import torch.nn.functional as F
import typer
from torch import Tensor

import vit
from benchmarks.report import RESULTS, save
from vit.data.finding import find_images
from vit.defaults import DEFAULT_BACKBONE

MERGES = (0, 13)


def nearest_others(queries: Tensor, gallery: Tensor) -> Tensor:
    return (queries @ gallery.T).fill_diagonal_(-1).argmax(dim=1)


def main(folder: Path, model: str = DEFAULT_BACKBONE, photos: int = 300, out: Path = RESULTS) -> None:
    backbone = vit.load(model)
    paths = list(find_images(folder))
    paths = paths[:: max(1, len(paths) // photos)][:photos]
    images = torch.stack([backbone.preprocessing(vit.load_image(path)) for path in paths])

    def features(precision: str, merge: int) -> Tensor:
        fast = vit.accelerate(vit.merge_tokens(backbone, merge), precision=precision)
        return F.normalize(torch.cat([fast.features(batch) for batch in images.split(8)]))

    exact = features("fp32", merge=0)
    rows = []
    for merge in MERGES:
        found = features("int8", merge)
        cosines = (found * exact).sum(dim=1)
        is_same = nearest_others(found, found) == nearest_others(exact, exact)
        row = {"merge": merge, "mean_cosine": cosines.mean().item(), "least_cosine": cosines.min().item()}
        rows.append(row | {"same_neighbour": is_same.float().mean().item()})
    save("int8-features", {"model": model, "photos": len(paths), "results": rows}, out)


if __name__ == "__main__":
    typer.run(main)
