"""`vit.audit`: from DATA to a folder of findings. The data itself is only read."""

import os
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vit.checkpoints import load
from vit.data.dataset import Split
from vit.data.decoding import NoImage
from vit.data.held_out import identified
from vit.data.tables.options import TableOptions
from vit.data.tables.writing import write_table
from vit.defaults import DEFAULT_BACKBONE
from vit.devices import choose_device, choose_precision
from vit.files import PathLike, contents, destination, require_empty
from vit.search.embed import Embedder
from vit.studies.audit.duplicates import sets_of_copies
from vit.studies.audit.listing import list_rows
from vit.studies.audit.ranking import TOO_SMALL, ranked
from vit.studies.audit.sheets import write_sheets
from vit.training.folder import locked, refuse_shadowing
from vit.training.watcher import Watcher


def audit(
    data: PathLike,
    out: PathLike | None = None,
    *,
    model: PathLike = DEFAULT_BACKBONE,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
    **table: Any,
) -> dict[str, Any]:
    """Find the duplicates, unreadable files and likely wrong labels in all splits, and write them to `out`.

    `out` is a new folder: by default the first free one of audit, audit-2 and so on.
    `table` takes `preset` and the fields of `TableOptions`. The result is what `vit audit --json` prints.
    """
    watcher = watcher or Watcher()
    options = TableOptions.from_keywords(table, "audit")
    if not 0 <= seed < 2**32:
        raise ValueError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    out = _free_folder() if out is None else destination(out)
    refuse_shadowing(out, data)
    require_empty(out)
    where = choose_device(device)
    choose_precision(precision, where)  # A wrong name is refused before the data is read.

    rows, whole = list_rows(data, options, watcher.note)
    backbone = load(model).to(where)
    embedder = Embedder(backbone, device, precision, watcher)
    advance = watcher.stage("Looking for copies", len(whole))
    whole = identified({"all": whole}, backbone.learned_from, advance)["all"]
    _refuse_a_model_that_knows(whole, model)

    with locked(out):
        require_empty(out)
        features, problems = _features(embedder, rows, whole)
        rows = ranked(rows, whole, features, problems, seed, watcher)
        pictures = pd.Series(whole.identify().pictures)
        is_readable = pd.Series(problems == "")
        copies = sets_of_copies(rows.sort_index()[is_readable], pictures[is_readable])
        rows.insert(len(rows.columns) - 1, "set_of_copies", copies["set"].astype("Int64"))
        write_table(out / "labels.csv", rows)
        write_table(out / "duplicates.csv", copies)
        write_sheets(out, rows, copies, whole.images, embedder.preprocessing)
    return {"out": str(out), "model": os.fspath(model), **_findings(rows, copies, problems)}


def _free_folder() -> Path:
    """An earlier audit is never replaced, since the user may have ticked off its rows."""
    folders = (Path("audit" if number == 1 else f"audit-{number}") for number in count(1))
    return next(
        path for path in folders if not os.path.lexists(path) or (path.is_dir() and not contents(path))
    )


def _refuse_a_model_that_knows(whole: Split, model: PathLike) -> None:
    """Its features follow the labels that it learned, the wrong ones too. A few such rows are only not judged."""
    identity = whole.identify()
    if identity.is_learned.mean() > 0.5:
        raise ValueError(
            f"{model} has learned from {identity.is_learned.sum():,} of these {len(whole):,} images or their "
            "groups, so it would hide their wrong labels: leave out --model, or give one that has not seen them"
        )


def _features(embedder: Embedder, rows: pd.DataFrame, whole: Split) -> tuple[np.ndarray, np.ndarray]:
    """Each image's features, and what is wrong with it. That is "" for one that can be read."""
    images = list(whole.images)
    for place in np.flatnonzero(rows["image"] == ""):
        images[place] = NoImage(f"row {rows['row'][place]}", "it names no image")
    features, errors = embedder.vectors(images)
    return features, np.array([errors.get(place, "") for place in range(len(images))], dtype=object)


def _findings(rows: pd.DataFrame, copies: pd.DataFrame, problems: np.ndarray) -> dict[str, Any]:
    judged = rows[rows["p_wrong"].notna()]
    recalls = (judged["label"] == judged["suggestion"]).groupby(judged["label"]).mean()
    sets: dict[int, dict[str, Any]] = {}
    for copy in _records(copies):
        shared = {name: copy.pop(name) for name in ("set", "different_labels", "different_splits")}
        sets.setdefault(shared["set"], shared | {"images": []})["images"].append(copy)
    return {
        "images": len(rows),
        "judged": len(judged),
        "likely_wrong": int(rows["likely_wrong"].sum()),
        "balanced_accuracy": float(recalls.mean()) if len(judged) else None,
        "small_classes": sorted(set(rows["label"][rows["not_judged"] == TOO_SMALL])),
        "unreadable": [problem for problem in problems if problem],
        "duplicates": list(sets.values()),
        "rows": _records(rows),
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With None for a blank, as JSON needs."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
