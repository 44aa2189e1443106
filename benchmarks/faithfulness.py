"""Do the maps mean something? Hide the patches that a map ranks highest, and watch the class's probability.

A hidden patch gets the value 0 after normalisation. The class is the model's own first choice.
"""

from pathlib import Path

import torch
import typer

import vit
from benchmarks.report import DEVICE, RESULTS, save
from vit.cli.output import table
from vit.data.finding import find_images
from vit.defaults import DEFAULT_CLASSIFIER
from vit.explain import Look

SHARES = (0.1, 0.25, 0.5)


def hide(image: torch.Tensor, ranking: torch.Tensor, share: float) -> torch.Tensor:
    """`image` without the `share` of its patches that are highest in `ranking`, (rows, columns)."""
    keep = torch.ones_like(ranking)
    keep.view(-1)[ranking.flatten().topk(round(share * ranking.numel())).indices] = 0
    return image * torch.nn.functional.interpolate(keep[None, None], size=image.shape[1:])[0]


def main(folder: Path, model: str = DEFAULT_CLASSIFIER, photos: int = 100, out: Path = RESULTS) -> None:
    classifier = vit.load(model).to(DEVICE)
    paths = list(find_images(folder))
    torch.manual_seed(0)
    whole, hidden = [], []
    for path in paths[:: max(1, len(paths) // photos)][:photos]:
        image = classifier.preprocessing(vit.load_image(path)).to(DEVICE)
        look = Look(classifier, image)
        probability, target = look.probabilities().max(dim=0)
        rankings = {"relevance": look.relevance(int(target)), "random": torch.rand(look.grid, device=DEVICE)}
        batch = torch.stack(
            [hide(image, ranking, share) for ranking in rankings.values() for share in SHARES]
        )
        with torch.no_grad():
            hidden.append(classifier(batch).softmax(dim=1)[:, target].view(len(rankings), len(SHARES)))
        whole.append(probability)

    scores, before = torch.stack(hidden), torch.stack(whole).mean().item()  # (photos, rankings, shares)
    means = {name: [before, *row] for name, row in zip(rankings, scores.mean(dim=0).tolist())}
    wins = (scores[:, 0].mean(dim=1) < scores[:, 1].mean(dim=1)).sum().item()
    headings = ["hidden", *(f"{share:.0%}" for share in (0, *SHARES))]
    table(headings, [[name, *(f"{value:.3f}" for value in row)] for name, row in means.items()])
    results = {"shares": [0, *SHARES], "mean_probability": means, "photos_where_relevance_wins": wins}
    save("faithfulness", {"model": model, "photos": len(scores), **results}, out)


if __name__ == "__main__":
    typer.run(main)
