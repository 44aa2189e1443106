"""Every row of every split. What would stop a training run, such as a missing file, is listed like the rest."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from vit.data.dataset import Split
from vit.data.tables.image_table import read_every_row
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.studies.rows import one_after_another, refuse_annotated
from vit.tasks.classify.sources import open_data


def list_rows(
    data: PathLike, options: TableOptions, note: Callable[[str], None]
) -> tuple[pd.DataFrame, Split]:
    """The same rows twice: as the user knows them (image, row, split and label), and as a model reads them."""
    refuse_annotated(data, options)
    path = Path(data).expanduser()
    if path.is_file():
        rows = read_every_row(path, options, note)
        images = rows["image"].to_numpy(dtype=object)
        groups = np.where(rows["group"] == "", images, rows["group"].to_numpy(dtype=object))
        whole = Split(images, rows["label"].to_numpy(dtype=object), groups)
    else:
        splits = open_data(data, options, note)
        whole, names = one_after_another(splits)
        split_names = [name for name, split in splits.items() for _ in range(len(split))]
        rows = pd.DataFrame({"image": names, "row": None, "split": split_names, "label": whole.labels})
    if whole.on_disk:  # The findings are kept in another folder, where a relative path would lead nowhere.
        rows["image"] = [str(Path(image).absolute()) if image else "" for image in rows["image"]]
    return rows[["image", "row", "split", "label"]], whole
