"""A model's results as a spreadsheet: the user's own columns, then the answer, then the error."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from vit.data.tables.writing import COMMAS, Style, check_suffix, header_as_written, table_writer
from vit.files import PathLike, destination, flush_to_disk, is_taken, require_writable

# What `vit predict` writes between the predictions and the error: for masks, and for boxes.
LAST_HEADINGS = [
    ["pixels", "view"],
    ["score", "left", "top", "right", "bottom", "objects", "image_width", "image_height"],
]
ANSWER_HEADINGS = r"(predicted|probability)(_.*)?|(nearest|similarity)(_\d+)?|reconstruction_error"


class Kept(NamedTuple):
    """The columns that come from the user's tables, with a row for each result."""

    header: list[str]
    rows: Iterable[list[Any]]
    style: Style = COMMAS


def checked_out(out: PathLike, inputs: Iterable[PathLike] = (), kept: Iterable[str] = ()) -> Path:
    """Where a table of results will go. What can be seen to be wrong is refused before the work begins.

    `kept` are the user's own headings that the new table will have.
    """
    path = destination(out)
    check_suffix(path)
    require_writable(path, inputs)
    if is_taken(path, partial(_holds_only_results, kept)):
        raise FileExistsError(
            f"{path} exists, and may hold more than earlier results: choose another name, or delete it"
        )
    return path


def _holds_only_results(kept: Iterable[str], path: Path) -> bool:
    """It is not the user's labels, nor results with their corrections or with the columns of another table."""
    if path.stat().st_size == 0:
        return True
    match header_as_written(path):
        case ["query", "rank", "match", "similarity"]:  # vit similar
            return True
        case ["path", "reconstruction_error"]:  # vit evaluate, of a masked autoencoder
            return True
        case [*others, last] if re.fullmatch(r"(vit\d*_)?error", last):  # vit predict
            prefix = last.removesuffix("error")
            for ending in LAST_HEADINGS:
                if others[-len(ending) :] == [prefix + name for name in ending]:
                    others = others[: -len(ending)]
            answers = f"{prefix}({ANSWER_HEADINGS})"
            own = [name for name in others if not re.fullmatch(answers, name, re.DOTALL)]
            return _bare(own) <= _bare(["path", "", *kept])
        case ["path", "miou", "dice", *_, last] | ["path", "f1", "right", "false", "missed", *_, last]:
            return last.startswith("predicted_")  # vit evaluate, of masks or boxes
        case ["path", "label", "camera", "role", *others]:  # vit evaluate, of individuals
            return others == ["average_precision", "first_match", "predicted", "nearest", "similarity"]
        case ["path", label, *_, last] if label.startswith("label"):  # vit evaluate
            return last == "correct" or last.startswith(("probability_", "predicted_"))
    return False


def _bare(headings: list[str]) -> set[str]:
    """Without the apostrophes that keep a CSV's text from being run."""
    return {heading.replace("'", "") for heading in headings}


def write_results(
    path: Path, results: Iterable[Any], kept: Kept | None, note: Callable[[str], None]
) -> dict[str, Any]:
    """Write the rows of each `Result` of vit/training/task.py, as it comes, and count the rows and the errors.

    The rows go to NAME.unfinished.csv, which takes the place of `path` at the end. So whatever stops the work
    costs neither an earlier file nor the rows that are done.
    """
    answer_header, results = _answer_header(results)
    if not answer_header and path.exists():
        raise ValueError(f"no image could be read, so {path} is left as it was")
    own_header, own_rows, style = kept or Kept(["path"], [])
    header = [*own_header, *_distinct([*answer_header, "error"], own_header)]
    remaining = iter(own_rows)

    rows = 0
    errors = 0
    unfinished = _new_file(path.with_stem(f"{path.stem}.unfinished"))
    try:
        with suppress(OSError):  # If the earlier file was private, so is this one.
            shutil.copymode(path, unfinished)
        with table_writer(unfinished, path.suffix, header, style) as add_row:
            for result in results:
                own = next(remaining) if kept else [result.path]
                for answer in [{}] if result.error else rows_of(result):
                    add_row([*own, *map(answer.get, answer_header), result.error])
                    rows += 1
                errors += bool(result.error)
        flush_to_disk(unfinished)
        unfinished.replace(path)
    except BaseException:  # That includes Ctrl-C.
        if rows:
            note(f"Stopped after {rows:,} rows. What could be saved is in {unfinished}.")
        else:
            unfinished.unlink()
        raise
    return {"out": str(path), "rows": rows, "errors": errors}


def rows_of(result: Any) -> list[dict[str, Any]]:
    """An answer's cells, by heading. Most answers fill one row, and a detector's has one for each object."""
    return result.rows() if hasattr(result, "rows") else [result.columns()]


def _answer_header(results: Iterable[Any]) -> tuple[list[str], Iterator[Any]]:
    """The first answer tells the headings. Also gives back all the results, with those that it has looked at."""
    remaining = iter(results)
    seen = []
    for result in remaining:
        seen.append(result)
        if not result.error:
            return list(rows_of(result)[0]), chain(seen, remaining)
    return [], iter(seen)


def _distinct(ours: list[str], theirs: list[str]) -> list[str]:
    """If one of our headings is taken, all of ours get a prefix: vit_, or vit2_ if that is taken too."""
    taken = {name.casefold() for name in theirs}
    prefixes = chain(["", "vit_"], (f"vit{number}_" for number in count(2)))
    choices = ([prefix + name for name in ours] for prefix in prefixes)
    return next(names for names in choices if taken.isdisjoint(map(str.casefold, names)))


def _new_file(path: Path) -> Path:
    """An empty file of this name, or with a number if that name holds what an earlier job has left."""
    candidate = path
    for number in count(2):
        with suppress(FileExistsError):
            candidate.touch(exist_ok=False)
            break
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate
