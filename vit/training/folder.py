"""The run folder: what it holds, and the rules that keep a run from being overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vit.checkpoints.native import remove_orphans
from vit.data.images import is_hidden
from vit.files import remove_drafts

PLAN, TRAINED_ON, CHECKPOINT, METRICS = "run.json", "trained-on.txt", "checkpoint.safetensors", "metrics.json"


def has_run(out: Path, resume: bool) -> bool:
    """Whether there is a run to continue. Whatever else could be lost by writing here is refused."""
    names = {path.name for path in out.iterdir() if not is_hidden(path.name)} if out.exists() else set()
    if names <= {PLAN, TRAINED_ON}:  # No epoch has finished, so nothing has been learned yet.
        return resume and PLAN in names
    if PLAN not in names:
        raise FileExistsError(f"{out} is not empty and holds no run: choose another folder")
    if not resume:
        raise FileExistsError(
            f"{out} already holds a run: continue it with --resume, or choose another folder"
        )
    if CHECKPOINT not in names:
        raise FileExistsError(
            f"{out} has no {CHECKPOINT} to resume from: fine-tune it with --model, into a new folder"
        )
    return True


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keep a second command out of the folder. The system frees the lock however this one ends."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / ".lock", timeout=0):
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
