"""Printing any task's scores.

A split's scores are numbers by name. An entry may also hold the same numbers for each of several things,
as "classes" does: {"cat": {"recall": 0.9, …}, "dog": …}. Such an entry gets a table of its own.
"""

from typing import Any

from vit.cli.output import say, table
from vit.text import first_few, number

Scores = dict[str, Any]

MOST_ROWS = 20  # of a table with a row for each class
RANKINGS = {"f1": "F1", "iou": "IoU"}  # the scores by which the worst rows are found


def print_scores(by_split: dict[str, Scores]) -> None:
    """A column for each split. The details are those of the last one."""
    from vit.training.folder import CHOSE_THE_EPOCH  # It imports PyTorch, for which --help should not wait.

    names = dict.fromkeys(name for scores in by_split.values() for name in scores if name != CHOSE_THE_EPOCH)
    choosers = [split for split, scores in by_split.items() if scores.get(CHOSE_THE_EPOCH)]
    last_split, last = list(by_split.items())[-1]
    details = [name for name in names if isinstance(last.get(name), dict)]
    rows = [
        [_heading(name), *(number(scores[name]) if name in scores else "" for scores in by_split.values())]
        for name in names
        if name not in details
    ]
    table(["", *(f"{split} (chose the epoch)" if split in choosers else split for split in by_split)], rows)
    if choosers:
        say(
            f"The epoch that did best on the validation {_plural(last)} was kept, "
            "so their scores are a little optimistic."
        )
    for name in details:
        print_each(f"{last_split} {name}", last[name])
    point_out_never_predicted(last.get("classes", {}))
    _point_out_no_gain(last)
    if "miou" in last:
        say("The first dice is the mean of each image's own. The other scores count all pixels together.")
    if "map50" in last:
        _explain_detection(last)
    if "rank_1" in last:
        _explain_search(by_split)


def print_each(title: str, each: dict[str, Scores]) -> None:
    """Of very many rows, only the worst are shown. Without a score to tell which those are, the first are."""
    columns = list(next(iter(each.values()), {}))
    shown = list(each)
    ranking = next((column for column in RANKINGS if column in columns), None)
    if len(shown) > MOST_ROWS and ranking:
        shown.sort(key=lambda name: (_size(each[name]) == 0, each[name][ranking] or 0))
    rows = [[name, *(number(each[name][column]) for column in columns)] for name in shown[:MOST_ROWS]]
    say()
    table([title, *map(_heading, columns)], rows)
    if len(each) > MOST_ROWS:
        which = f"{MOST_ROWS} with the lowest {RANKINGS[ranking]}" if ranking else f"first {MOST_ROWS}"
        say(f"These are the {which}, of {len(each):,}. --json gives all, as does a run's metrics.json.")


def point_out_never_predicted(classes: dict[str, Scores]) -> None:
    never = [name for name, scores in classes.items() if scores.get("predicted") == 0 and _examples(scores)]
    if not never:
        return
    largest = max(_examples(scores) for scores in classes.values())
    plural = _plural(classes[never[0]])
    # One of several labels, which has an "ap", is outweighed by its own noes and not by another class.
    if any("ap" in classes[name] or 2 * _examples(classes[name]) <= largest for name in never):
        weights = ", or `vit train --set class_weights=true`, which makes it count as much as a common one"
        advice = f"A rare class needs more {plural}{weights if plural == 'images' else ''}."
    else:
        advice = f"Rarity is not the cause: the model may need more epochs, or more {plural}."
    say(f"Never predicted: {first_few(never)}. {advice}")


def _explain_detection(scores: Scores) -> None:
    say("map50 counts a box as right from an IoU of 0.5, and map is the mean over IoUs from 0.5 to 0.95.")
    say(
        "Precision, recall and f1 are those of the boxes whose score reaches the threshold, at an IoU of 0.5."
    )
    never = [name for name, own in scores["classes"].items() if own["objects"] and not own["predicted"]]
    if never:
        say(
            f"Never found at this threshold: {first_few(never)}. "
            "The model may need more epochs or more examples, or `vit predict` a lower --threshold."
        )
    if "crowded_images" in scores:
        say(
            "As in COCO, the mAP heeds only 100 boxes of a class in an image, so it cannot reach 1 on "
            "the crowded images, which have more objects. Precision, recall and f1 heed all."
        )


def _explain_search(by_split: dict[str, Scores]) -> None:
    say("Rank k is the share of queries with a match among the k most similar photos of the gallery.")
    say("map is the mean average precision, which is 1 only if all matches come before all other photos.")
    by_camera = [split for split, scores in by_split.items() if scores["cameras"]]
    if by_camera:
        where = "" if len(by_camera) == len(by_split) else f" in {' and '.join(by_camera)}"
        say(f"Matches from the query's own camera do not count{where}, nor do its copies.")
    else:
        say("No query has a match from a second camera, so all of its matches count, except its copies.")
    if len({scores["individuals"] for scores in by_split.values()}) > 1:
        say("A gallery with fewer individuals is easier, so the columns cannot be compared.")
    for split, scores in by_split.items():
        if skipped := scores["skipped_queries"]:
            asked = skipped + scores["queries"]
            say(f"Skipped for having no match that counts: {skipped:,} of {asked:,} {split} queries.")
        elif not scores["queries"]:
            say(f"No {split} query is left, so there is nothing to score.")
        if scores["individuals"] == 1:
            say(f"The {split} gallery has one individual, so there is no other to mistake it for.")


def _point_out_no_gain(scores: Scores) -> None:
    """An accuracy of 90% looks good, until one sees that nine images in ten are of one class."""
    if scores.get("r2") is not None and scores["r2"] <= 0:
        say("Always answering the mean would do at least as well as this model: its r2 is not above 0.")
    if scores.get("explained") is not None and scores["explained"] <= 0:
        say("Painting every hidden patch in one flat colour would do at least as well as this model.")
    sizes = {name: size for name, own in scores.get("classes", {}).items() if (size := _size(own))}
    if "accuracy" in scores and len(sizes) > 1:
        largest = max(sizes, key=sizes.__getitem__)
        share = sizes[largest] / sum(sizes.values())
        if scores["accuracy"] <= share:
            say(f"Always answering {largest} would be at least as accurate as this model: {number(share)}.")


def _plural(scores: Scores) -> str:
    return "clouds" if "clouds" in scores else "images"


def _examples(scores: Scores) -> int:
    """How many whole examples have this class."""
    return scores.get(_plural(scores), 0)


def _size(scores: Scores) -> int | None:
    """How much of the data has this class."""
    return next((scores[unit] for unit in ("images", "clouds", "pixels", "objects") if unit in scores), None)


def _heading(name: str) -> str:
    return name.replace("_", " ")
