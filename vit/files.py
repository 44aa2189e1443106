"""Writing files so that nothing is lost: not to a crash, a full disk, or a folder that is already in use."""

import json
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image
from platformdirs import user_cache_path
from safetensors import SafetensorError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from torch import Tensor

PathLike = str | os.PathLike[str]

MAKER = "vit-from-scratch"  # Every picture and page says so inside, which shows that it may be replaced.
TOKEN = "[0-9a-f]" * 8  # It matches the random part of the names that we make up.
CACHE_VARIABLE = "VIT_CACHE"  # a folder, or "off"


def new_token() -> str:
    return secrets.token_hex(4)


def destination(path: PathLike) -> Path:
    """The place that will be written to, so that what is checked beforehand is that same place.

    No shell expands the ~ in --out=~/model. And new/../model does not exist until the folder `new` is made.
    """
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own fails on a name such as ~draft.png)
    return expanded.resolve() if ".." in expanded.parts else expanded


def cache_folder() -> Path | None:
    """Where the user keeps the cache, or None if they have switched it off."""
    chosen = os.environ.get(CACHE_VARIABLE, "")
    if chosen.lower() in ("off", "0", "false", "no", "none"):
        return None
    return destination(chosen) if chosen else user_cache_path(MAKER, appauthor=False)


def is_hidden(name: str) -> bool:
    """Whether this is clutter such as `.ipynb_checkpoints`, `._photo.jpg` or `__MACOSX`."""
    return name.startswith(".") or name == "__MACOSX"


def contents(folder: Path) -> list[Path]:
    """What is in a folder, by name and without clutter. A folder that does not exist is empty."""
    if not folder.exists():
        return []
    return sorted(path for path in folder.iterdir() if not is_hidden(path.name))


def subfolders(folder: Path) -> list[Path]:
    return [path for path in contents(folder) if path.is_dir()]


def require_empty(folder: Path, apart_from: Sequence[str] = ()) -> None:
    """Refuse a folder that holds anything but files whose names match these patterns."""
    for path in contents(folder):
        if not any(path.match(pattern) for pattern in apart_from):
            raise FileExistsError(f"{folder} is not empty: choose another folder")


def require_writable(path: Path, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a file that can be seen not to be writable, or that is one of the inputs."""
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if path.exists() and any(each.exists() and path.samefile(each) for each in map(destination, inputs)):
        raise ValueError(f"{path} is the input itself: choose another name for the results")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"cannot write {path}: it or its folder is read-only")


def require_replaceable(picture: Path) -> None:
    """Refuse the name of a .png or an .html that cannot be written, or that holds anything but a picture of ours."""
    if not picture.parent.is_dir():
        raise ValueError(f"cannot write {picture}: there is no folder {picture.parent}")
    if is_taken(picture, is_our_picture):
        raise FileExistsError(f"{picture} exists, and is not a picture that vit drew: choose another name")


def free_name(path: Path, is_ours: Callable[[Path], bool], note: Callable[[str], None]) -> Path:
    """Where a result goes in a folder to which the user may have added: curves-2.png, if curves.png is theirs."""
    if not is_taken(path, is_ours):
        return path
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    free = next(other for other in others if not is_taken(other, is_ours))
    note(f"{path} is not as vit writes it, so it is kept. The new one is {free.name}.")
    return free


def is_taken(path: Path, is_ours: Callable[[Path], bool]) -> bool:
    return path.is_symlink() or (path.exists() and not (path.is_file() and is_ours(path)))


def json_in(path: Path) -> Any:
    """None if the file holds something else."""
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None


def is_our_picture(path: Path) -> bool:
    if path.suffix.lower() == ".html":
        with path.open("rb") as file:
            return f'<meta name="generator" content="{MAKER}">'.encode() in file.read(1024)
    with (
        suppress(OSError, ValueError, Image.DecompressionBombError),
        Image.open(path, formats=["PNG"]) as image,
    ):
        return image.info.get("Software") == MAKER
    return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write. It takes the place of `path` once it is complete and on the disk."""
    draft = path.with_name(f".{path.name}.{new_token()}.partial")
    try:
        draft.touch()
        mode = draft.stat().st_mode  # the user's default, which some writers replace with their own
        yield draft
        with suppress(OSError):  # Network shares and FAT drives may have no permissions to set.
            draft.chmod(mode)
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_drafts(folder: Path) -> None:
    """Those of a process that was killed. Only for a folder that nobody else is writing to."""
    for draft in folder.glob(f".*.{TOKEN}.partial"):
        draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def save_figure(path: Path, figure: "Figure") -> None:
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in a script that the font lacks
        figure.savefig(draft, format="png", dpi=110, metadata={"Software": MAKER})


def write_tensors(path: Path, tensors: "dict[str, Tensor]", metadata: dict[str, str] | None = None) -> None:
    from safetensors.torch import save_file  # It imports PyTorch, which not every command needs.

    with replacing(path) as draft:
        try:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error
