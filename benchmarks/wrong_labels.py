"""How many flipped labels does `vit audit` find, beside scikit-learn's logistic regression on the same features?

FOLDER holds a folder of images for each class. It is only read.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vit
from benchmarks import everyday_tables
from benchmarks.report import RESULTS, plain_errors, save
from vit.cli.output import table
from vit.data.finding import find_images
from vit.defaults import DEFAULT_BACKBONE
from vit.files import contents

FLIPPED = 0.06  # of the labels
TOP = 0.08  # of the rows

Verdict = tuple[np.ndarray, np.ndarray]  # all rows with the most doubtful first, and those called wrong


def by_audit(files: list[str], labels: np.ndarray, model: str, seed: int) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"image": files, "label": [f"class {n}" for n in labels]}).to_csv(
            f"{folder}/t.csv", index=False
        )
        rows = vit.audit(f"{folder}/t.csv", f"{folder}/audit", model=model, seed=seed)["rows"]
    order = np.array([row["row"] - 2 for row in rows])  # The header is row 1.
    return order, order[[row["likely_wrong"] for row in rows]]


def by_scikit_learn(features: np.ndarray, labels: np.ndarray, seed: int) -> Verdict:
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    probabilities = cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")
    of_label = probabilities[np.arange(len(labels)), labels]
    return of_label.argsort(), np.flatnonzero(probabilities.argmax(axis=1) != labels)


def marks(verdict: Verdict, flipped: np.ndarray) -> dict[str, float]:
    order, called_wrong = verdict
    return {
        "in_top": np.isin(flipped, order[: round(TOP * len(order))]).mean(),
        "found": np.isin(flipped, called_wrong).mean(),
        "others": len(np.setdiff1d(called_wrong, flipped)),
    }


def main(
    folder: Path,
    classes: str = "",
    each: int = 100,
    seeds: int = 10,
    model: str = DEFAULT_BACKBONE,
    out: Path = RESULTS,
) -> None:
    names = classes.split(",") if classes else [path.name for path in contents(folder) if path.is_dir()]
    by_class = [list(find_images(folder / name))[:each] for name in names]
    files = [str(file.absolute()) for own in by_class for file in own]
    truth = np.repeat(np.arange(len(names)), [len(own) for own in by_class])
    features = vit.embed(files, model=model).embeddings

    def verdicts(labels: np.ndarray, seed: int) -> dict[str, Verdict]:
        return {
            "vit audit": by_audit(files, labels, model, seed),
            "logistic regression": by_scikit_learn(features, labels, seed),
        }

    count = round(FLIPPED * len(files))
    runs = []
    for seed in range(seeds):
        chance = np.random.default_rng(seed)
        flipped = chance.choice(len(files), count, replace=False)
        labels = truth.copy()
        labels[flipped] = (truth[flipped] + chance.integers(1, len(names), count)) % len(names)
        runs.append({name: marks(verdict, flipped) for name, verdict in verdicts(labels, seed).items()})
    clean = {name: len(called_wrong) for name, (_, called_wrong) in verdicts(truth, 0).items()}

    results = {
        "model": model,
        "classes": names,
        "images": len(files),
        "flipped": count,
        "clean": clean,
        "runs": runs,
    }
    headings, rows = everyday_tables.wrong_labels(results)
    table(headings, [list(map(str, row)) for row in rows])
    save("wrong-labels", results, out)


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
