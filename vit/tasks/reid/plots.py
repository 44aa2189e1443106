"""A search in pictures: queries beside their ranked matches, and how far down the first match lies."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from vit.data.dataset import Split
from vit.data.examples import Batch
from vit.explain.sheet import Tile, contact_sheet
from vit.preprocessing import Preprocessing
from vit.tasks.reid.ranking import Ranking, Search
from vit.text import shortened

QUERIES_SHOWN = 6
MATCHES_SHOWN = 5
LAST_RANK = 20
# Blue and orange stay apart for the colour-blind. The captions say the same in words.
RIGHT, WRONG = "#0072b2", "#e69f00"


def figures(
    name: str, split: Split, measured: Batch, preprocessing: Preprocessing | None = None
) -> dict[str, Figure]:
    search = Search(measured)
    precisions = {}
    ranks = []
    by_chance = []
    for ranking in search.rankings():
        precisions[ranking.query] = ranking.average_precision()
        ranks.append(ranking.first_match())
        by_chance.append(found_by_chance(ranking))
    if not ranks:
        return {}
    return {
        "matches.png": ranked_matches(name, split, search, precisions, preprocessing),
        "cmc.png": match_curve(name, np.array(ranks), np.mean(by_chance, axis=0)),
    }


def ranked_matches(
    name: str, split: Split, search: Search, precisions: dict[int, float], preprocessing: Preprocessing | None
) -> Figure:
    """The queries are evenly spread from the best to the worst, so the picture flatters no more than the score."""
    best_first = np.array(sorted(precisions, key=lambda query: -precisions[query]))
    places = np.linspace(0, len(best_first) - 1, min(QUERIES_SHOWN, len(best_first))).round().astype(int)
    rows = []
    for ranking in search.rankings(best_first[places]):
        found = f"AP {precisions[ranking.query]:.2f}, {ranking.is_match.sum():,} to find"
        row = [_tile(split, ranking.query, f"query: {found}")]
        for rank, place in enumerate(ranking.best_first()[:MATCHES_SHOWN], start=1):
            verdict, colour = ("✓ right", RIGHT) if ranking.is_match[place] else ("✗ WRONG", WRONG)
            heading = f"{rank}. {verdict}, {ranking.similarities[place]:.2f}"
            row.append(_tile(split, ranking.rows[place], heading, colour))
        rows.append(row)
    title = (
        f"{len(rows)} of {len(precisions):,} {name} queries, from the best to the worst, "
        "each beside the most similar photos of the gallery"
    )
    return contact_sheet(rows, title, preprocessing)


def _tile(split: Split, row: int, heading: str, frame: str | None = None) -> Tile:
    who = shortened(split.labels[row]) or "a distractor"
    camera = split.annotated()[row].camera
    return Tile(
        split.images[row], f"{heading}\n{who}{f', camera {shortened(camera)}' if camera else ''}", frame
    )


def found_by_chance(ranking: Ranking) -> np.ndarray:
    """For k from 1 to `LAST_RANK`, the chance that k photos drawn at random include a match."""
    drawn = np.arange(LAST_RANK)
    wrong_left = np.maximum((~ranking.is_match).sum() - drawn, 0)
    photos_left = np.maximum(len(ranking.rows) - drawn, 1)
    return 1 - np.cumprod(wrong_left / photos_left)


def match_curve(name: str, ranks: np.ndarray, by_chance: np.ndarray) -> Figure:
    """The cumulative matching characteristic (CMC): rank-k for every k."""
    ks = np.arange(1, LAST_RANK + 1)
    found = (ranks[:, None] <= ks).mean(axis=0)
    figure = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(ks, found, marker="o", markersize=4, color=RIGHT, label=f"the model (rank-1 {found[0]:.1%})")
    axes.plot(ks, by_chance, linestyle=":", color="grey", label="a random order")
    axes.set(
        title=f"Cumulative matches (CMC) of {len(ranks):,} {name} queries",
        xlabel="k, the number of photos looked at",
        ylabel="queries with a match among them",
        xticks=[1, *range(5, LAST_RANK + 1, 5)],
        ylim=(0, 1.03),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    return figure
