"""The sets of copies. Those with different labels teach a contradiction, and those in different splits leak."""

import pandas as pd

COLUMNS = ["set", "different_labels", "different_splits", "image", "row", "split", "label", "suggestion"]


def sets_of_copies(rows: pd.DataFrame, pictures: pd.Series) -> pd.DataFrame:
    """The rows that share their picture with another. The sets are numbered from 1, the most harmful first."""
    copies = rows.assign(picture=pictures)[pictures.duplicated(keep=False)]
    by_picture = copies.groupby("picture")
    copies = copies.assign(
        different_labels=by_picture["label"].transform("nunique") > 1,
        different_splits=by_picture["split"].transform("nunique") > 1,
        size=by_picture["label"].transform("size"),
    )
    order = ["different_labels", "different_splits", "size", "picture"]
    copies = copies.sort_values(order, ascending=[False, False, False, True], kind="stable")
    return copies.assign(set=pd.factorize(copies["picture"])[0] + 1)[COLUMNS]
