"""The top of each of an audit's tables, as photos. A table's index gives each row's place in `images`."""

from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from vit.explain.sheet import Tile, contact_sheet
from vit.files import save_figure
from vit.preprocessing import Preprocessing

ACROSS = 6  # photos
FEWEST_ROWS = 2
MOST_ROWS = 6
RED = "#d62728"
ORANGE = "#ff9f1c"


def write_sheets(
    out: Path, rows: pd.DataFrame, copies: pd.DataFrame, images: np.ndarray, preprocessing: Preprocessing
) -> None:
    judged = rows[rows["p_wrong"].notna()]
    if len(judged):
        save_figure(out / "labels.png", labels_sheet(judged, images, preprocessing))
    if len(copies):
        save_figure(out / "duplicates.png", duplicates_sheet(copies, images, preprocessing))


def labels_sheet(judged: pd.DataFrame, images: np.ndarray, preprocessing: Preprocessing) -> Figure:
    """The likely wrong labels, and after them the next few, which show where the doubt ends."""
    wrong = int(judged["likely_wrong"].sum())
    shown = judged.head(ACROSS * min(MOST_ROWS, wrong // ACROSS + FEWEST_ROWS))
    tiles = []
    for row in shown.itertuples():
        lines = [f"{row.rank}. labelled {row.label}"]
        if row.suggestion != row.label:
            lines.append(f"looks like {row.suggestion}")
        lines += [f"{row.p_wrong:.0%} that the label is wrong", _place(row)]
        tiles.append(Tile(images[row.Index], "\n".join(lines), RED if row.likely_wrong else None))
    title = f"The {len(shown)} most doubtful of {len(judged):,} labels. Likely wrong, in red: {wrong:,}."
    return contact_sheet(list(batched(tiles, ACROSS)), title, preprocessing)


def duplicates_sheet(copies: pd.DataFrame, images: np.ndarray, preprocessing: Preprocessing) -> Figure:
    """A set stays in one row. Of a large one, a copy with each label and split comes first."""
    rows: list[list[Tile]] = [[]]
    shown = 0
    for number, members in copies.groupby("set"):
        repeats = members.duplicated(["label", "split"]).to_numpy()
        tiles = []
        for row in members.iloc[np.argsort(repeats, kind="stable")[:ACROSS]].itertuples():
            caption = (
                f"set {number} ({len(members):,} copies), {row.split}\nlabelled {row.label}\n{_place(row)}"
            )
            frame = RED if row.different_labels else ORANGE if row.different_splits else None
            tiles.append(Tile(images[row.Index], caption, frame))
        if len(rows[-1]) + len(tiles) > ACROSS:
            if len(rows) == MOST_ROWS:
                break
            rows.append([])
        rows[-1] += tiles
        shown += 1
    title = (
        f"Sets of copies: {shown} of {copies['set'].max():,}. "
        "Red: with different labels. Orange: in different splits."
    )
    return contact_sheet(rows, title, preprocessing)


def _place(row: Any) -> str:
    """Enough to find the image in the table."""
    path = Path(row.image)
    return Path(*path.parts[-2:]).as_posix() if row.row is None else f"row {row.row}: {path.name}"
