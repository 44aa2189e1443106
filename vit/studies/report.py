"""A cross-validation's results: scores over the folds, and every prediction."""

import csv
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix
from torch import Tensor

from vit.data.tables.writing import write_table
from vit.files import free_name, json_in, write_text
from vit.studies.study import Study
from vit.tasks.one_label.metrics import score
from vit.training.folder import is_our_plan

Report = list[dict[str, Any]]  # an entry for each method

# Every version's report.json has these in each entry.
FIRST_KEYS = {"method", "protocol", "balanced_accuracy", "auc", "recall", "confusion"}


def summarise(logits: Tensor, study: Study) -> dict[str, Any]:
    """The mean and standard deviation over the folds; and each class's scores over all rows together."""
    labels = study.labels
    in_folds = [study.fold_of == fold for fold in np.unique(study.fold_of)]
    each = [score(logits[rows], labels[rows]) for rows in in_folds]
    summary: dict[str, Any] = {}
    for name in ("accuracy", "balanced_accuracy", "auc"):
        values = [scores[name] for scores in each]
        summary[name] = {"mean": mean(values), "std": stdev(values), "folds": values}
    classes = score(logits, labels, study.classes)["classes"]
    return summary | {
        "classes": classes,
        "recall": {name: scores["recall"] for name, scores in classes.items()},
        "confusion": confusion_matrix(labels, logits.argmax(dim=1)).tolist(),
    }


def write_report(
    out: Path, report: Report, study: Study, logits: dict[str, Tensor], note: Callable[[str], None]
) -> None:
    predictions = pd.concat(_predictions(method, own, study) for method, own in logits.items())
    write_text(free_name(out / "report.json", partial(_is_like, report), note), json.dumps(report, indent=2))
    study.plan.write(free_name(out / "settings.json", is_our_plan, note))
    write_table(free_name(out / "predictions.csv", partial(_has_header_of, predictions), note), predictions)


def _is_like(report: Report, path: Path) -> bool:
    rows = json_in(path)
    if not isinstance(rows, list) or not rows:
        return False
    return all(isinstance(row, dict) and FIRST_KEYS <= row.keys() <= report[0].keys() for row in rows)


def _has_header_of(table: pd.DataFrame, path: Path) -> bool:
    """It has not once a column is added, or a spreadsheet has saved it without our quotes."""
    header = table.head(0).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")
    with path.open("rb") as file:
        return file.read(len(header)) == header


def _predictions(method: str, logits: Tensor, study: Study) -> pd.DataFrame:
    data, names = study.rows  # with the groups under the table's names for them
    columns = {
        "method": method,
        "image": names,
        "group": data.groups,
        "fold": study.fold_of,
        "label": data.labels,
        "predicted": [study.classes[index] for index in logits.argmax(dim=1).tolist()],
    }
    probabilities = logits.double().softmax(dim=1).numpy().round(6)
    for index, name in enumerate(study.classes):
        columns[f"p({name})"] = probabilities[:, index]
    return pd.DataFrame(columns)
