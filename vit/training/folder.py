"""The run folder: what it holds, and the rules that keep a run from being overwritten."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from vit.checkpoints.loading import find_record
from vit.checkpoints.native import remove_orphans
from vit.checkpoints.record import TRAINED_ON, read_trained_on
from vit.data.dataset import Splits
from vit.data.held_out import labelled_or_not, scorable
from vit.data.joining import without_validation
from vit.files import PathLike, contents, json_in, remove_drafts, require_empty, write_text
from vit.registry import find_task
from vit.training.plan import Plan
from vit.variants import FAMILIES

PLAN = "run.json"
RESUME_FILE = "checkpoint.safetensors"
METRICS = "metrics.json"
CHOSE_THE_EPOCH = "chose_the_epoch"  # marks scores that are a little optimistic for that reason
LOCK = ".vit.lock"  # Locking empties the file, so its name is one that no other program uses.
HASH_LENGTHS = (16, 64, 70)  # of the words in TRAINED_ON. The longer ones say how a photo or a cloud looks.


def write_trained_on(out: Path, record: frozenset[str]) -> None:
    write_text(out / TRAINED_ON, "\n".join(sorted(record)))


def is_our_metrics(path: Path) -> bool:
    metrics = json_in(path)
    always = {"recipe", "parameters", "seconds", "history"}
    return (
        isinstance(metrics, dict)
        and metrics.keys() - {"validation", "test", "left_out", "best_epoch"} == always
    )


def read_run_record(out: Path) -> frozenset[str]:
    """What the run learns from, and its ancestors did. The file is there before any model has been saved."""
    saved = find_record(out) if (out / "config.json").is_file() else frozenset()
    return saved.union(read_trained_on(out))


def refuse_shadowing(out: Path, name: PathLike) -> None:
    """A folder inside the data would become a class, and one called mnist or cnn would hide that name."""
    if out.resolve().is_relative_to(Path(name).expanduser().resolve()):
        raise ValueError(
            f"--out {out} would be mistaken for {name} or a part of it: choose a folder elsewhere"
        )


def has_run(out: Path, resume: bool) -> bool:
    """Whether there is a run to continue. Whatever else could be lost by writing here is refused."""
    names = {path.name for path in contents(out)}
    if PLAN not in names:
        if resume and RESUME_FILE in names:
            raise FileExistsError(f"{out} has lost its {PLAN}: put it back, or {_other_ways(out)}")
        require_empty(out, apart_from=_our_record(out))
        return False
    if names <= {PLAN, TRAINED_ON}:  # No epoch has finished, so nothing has been learned yet.
        if not is_our_plan(out / PLAN):
            raise FileExistsError(f"{out / PLAN} belongs to something else: choose another folder")
        require_empty(out, apart_from=[PLAN, *_our_record(out)])
        return resume
    if RESUME_FILE not in names:
        raise FileExistsError(f"{out} has no {RESUME_FILE} to resume from: {_other_ways(out)}")
    if not resume:
        raise FileExistsError(
            f"{out} already holds a run: continue it with --resume, or choose another folder"
        )
    return True


def _other_ways(out: Path) -> str:
    """For a run that cannot be resumed. It may have saved no model, or one that cannot be trained further."""
    config = json_in(out / "config.json") if (out / "config.json").is_file() else None
    if isinstance(config, dict) and config.get("family") in list(FAMILIES):
        return f"choose another folder, where --model {shlex.quote(str(out))} fine-tunes this model"
    return "choose another folder"


def _our_record(out: Path) -> list[str]:
    """The record's name, unless a file of that name holds anything but hashes."""
    try:
        words = labelled_or_not(frozenset(read_trained_on(out)))
    except UnicodeDecodeError:
        return []
    are_hashes = all(len(word) in HASH_LENGTHS and re.fullmatch("[0-9a-f]+", word) for word in words)
    return [TRAINED_ON] if are_hashes else []


def is_our_plan(path: Path) -> bool:
    try:
        Plan.read(path)
    except ValueError:
        return False
    return True


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keep a second command out of the folder. The system frees the lock however this one ends."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / LOCK, timeout=0):
            yield
    except Timeout as error:
        raise FileExistsError(f"{out} is in use by a run that is still going") from error


@contextmanager
def owning(out: Path, resume: bool) -> Iterator[None]:
    with locked(out):
        has_run(out, resume)
        remove_drafts(out)
        remove_orphans(out)
        yield


def divide_as_before(
    out: Path, plan: Plan, splits: Splits, note: Callable[[str], None]
) -> tuple[Splits, dict[str, int]] | None:
    """As `scorable`, of the splits as the run in `out` divided them. None if they are not that run's data.

    `splits` have been identified with that run's record.
    """
    if not plan.is_for(splits):
        return None
    medium = find_task(plan.task).medium
    if plan.is_version_1:
        divided = _divide_by_position(out, plan, splits)
        return scorable(divided, note) if divided else None

    if plan.all_data:
        return scorable(without_validation(splits), note, medium)

    splits, left_out = scorable(splits, note, medium)
    if "validation" not in splits:  # The run learned from all that it did not set aside.
        whole = splits["train"]
        is_learned = whole.identify().is_learned
        if not is_learned.any():
            raise ValueError(f"{out} has lost its {TRAINED_ON}: put it back, or start a new run")
        splits |= {"train": whole[is_learned], "validation": whole[~is_learned]}
    return splits, left_out


def _divide_by_position(out: Path, plan: Plan, splits: Splits) -> Splits | None:
    """The split of a run of version 1."""
    if "validation" in splits:
        return splits
    # Each row's number stands in for its image, to show where the row goes.
    whole = splits["train"]
    numbered = replace(whole, images=np.arange(len(whole)), identity=None)
    parts = find_task(plan.task).set_aside_validation({"train": numbered})
    divided = splits | {name: whole[part.images] for name, part in parts.items()}
    # Groups decide what is set aside, and older fingerprints do not show a change in them. This does.
    trained_on = read_trained_on(out)
    if trained_on and trained_on != list(divided["train"].digests()):
        return None
    return divided
