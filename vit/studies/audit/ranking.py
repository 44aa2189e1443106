"""Which rows can be judged, and all rows in the order of doubt."""

import numpy as np
import pandas as pd

from vit.data.dataset import Split
from vit.data.groups import join_groups
from vit.studies.audit.labels import judge_labels
from vit.studies.audit.opinions import FOLDS
from vit.training.folds import groups_by_class
from vit.training.watcher import Watcher

# Why a row is not judged. An unreadable one has its own problem for a reason.
LEARNED = "the model has learned from this image or its group"
TOO_SMALL = f"its class has fewer than {FOLDS} separate pictures or groups"
ALONE = "there is no other class to tell it from"
NOT_SPREAD = "the other folds have no image of its class"

PROBABILITIES = ["p_wrong", "p_label", "p_suggestion"]


def ranked(
    rows: pd.DataFrame, whole: Split, features: np.ndarray, problems: np.ndarray, seed: int, watcher: Watcher
) -> pd.DataFrame:
    """The rows with their verdicts, the likeliest wrong label first. Those that are not judged come last."""
    pictures = whole.identify().pictures
    # Unreadable files have nothing to be told apart by, and must not tie their groups together.
    pictures = np.where(problems == "", pictures, -1 - np.arange(len(whole)))
    groups = join_groups(pictures) if whole.groups is None else join_groups(pictures, whole.groups)
    reasons = _reasons_not_to_judge(whole, groups, problems)
    if learned := (reasons == LEARNED).sum():
        watcher.note(
            f"{learned:,} labels are not judged, since the model has learned from their images or groups."
        )

    # A picture counts once with each label that it has, so that many copies weigh no more than one.
    same = pd.DataFrame({"picture": pictures, "label": whole.labels, "first": np.arange(len(whole))})
    first = same[reasons == ""].groupby(["picture", "label"])["first"].transform("min")
    chosen = first.unique()
    verdicts = pd.DataFrame(columns=["suggestion", *PROBABILITIES, "log_odds"], dtype=float)
    if len(chosen):
        advance = watcher.stage("Judging the labels", FOLDS)
        verdicts = judge_labels(features[chosen], whole.labels[chosen], groups[chosen], seed, advance)
        verdicts = verdicts.set_axis(chosen[verdicts.index]).reindex(first).set_axis(first.index)

    rows = rows.join(verdicts)
    reasons[(reasons == "") & rows["log_odds"].isna().to_numpy()] = NOT_SPREAD
    rows = rows.assign(likely_wrong=rows["log_odds"] > 0, not_judged=[reason or None for reason in reasons])
    rows = rows.sort_values("log_odds", ascending=False, kind="stable").drop(columns="log_odds")
    rows.insert(0, "rank", range(1, len(rows) + 1))
    return rows.round(dict.fromkeys(PROBABILITIES, 4))


def _reasons_not_to_judge(whole: Split, groups: np.ndarray, problems: np.ndarray) -> np.ndarray:
    """Empty for a row that can be judged. No classifier learns a class from two images: it would doubt both."""
    reasons = problems.copy()
    reasons[(reasons == "") & whole.identify().is_learned] = LEARNED
    usable = reasons == ""
    sizes = groups_by_class(whole.labels[usable], groups[usable])
    reasons[usable & np.array([sizes[label] < FOLDS for label in whole.labels])] = TOO_SMALL
    if len(set(whole.labels[reasons == ""])) < 2:
        reasons[reasons == ""] = ALONE
    return reasons
