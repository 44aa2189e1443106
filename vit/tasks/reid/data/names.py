"""What the names of files and folders say: who is shown, by which camera, and in which part of the data."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from vit.data.names import FILLER, group_key, splits_named, words_of

FILE_NAMES = [
    # Market-1501's 0002_c1s1_000451_03, DukeMTMC's 0001_c2_f0046182 and VeRi's 0001_c001_00016450_0
    re.compile(r"(?P<individual>.+?)_c(?P<camera>\d+)(s\d+)?(_.*)?", re.IGNORECASE),
    # MSMT17's 0000_000_01_0303morning_0015_0
    re.compile(r"(?P<individual>\d+)_\d+_(?P<camera>\d+)_\d{4}(morning|noon|afternoon)_.*"),
]
CAMERA_FOLDER = re.compile(r"cam(era)?([ _-]?\d+|[ _-][a-z])", re.IGNORECASE)
ROLES = {
    "query": re.compile(f"{FILLER}(test)?(query|queries|probes?){FILLER}"),
    "gallery": re.compile(f"{FILLER}(test)?gallery{FILLER}"),
}


class Named(NamedTuple):
    individual: str
    camera: str


def spelling_key(name: str) -> str:
    """It is the same for Rex and rex, and for 7, 007, 7.0 and a 7 of full width."""
    return group_key(normalize("NFKC", name))


def read_file_name(path: Path) -> Named | None:
    for pattern in FILE_NAMES:
        if match := pattern.fullmatch(path.stem):
            return Named(match["individual"], match["camera"])
    return None


def camera_in_name(path: Path, individual: str) -> str:
    """A file's name is believed only if it also names the right individual."""
    named = read_file_name(path)
    return named.camera if named and group_key(named.individual) == group_key(individual) else ""


def role_named(name: str) -> str | None:
    """Which of "query" and "gallery" the name stands for, if any."""
    letters = "".join(words_of(name))
    return next((role for role, pattern in ROLES.items() if pattern.fullmatch(letters)), None)


def parts_named(names: Iterable[str]) -> dict[str, str]:
    """For each name that stands for one: "train", "validation", "test", "query" or "gallery"."""
    # Market-1501 calls its splits bounding_box_train and bounding_box_test.
    short = {name: re.sub(r"(?i)^bounding.?box", "", name) for name in names}
    splits = splits_named(short.values())
    parts = {name: role_named(name) or splits.get(short[name]) for name in short}
    return {name: part for name, part in parts.items() if part}
