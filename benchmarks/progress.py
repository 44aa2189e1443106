"""What has been measured so far. It is one file, which is saved after every case."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import vit
import vit_kernels
from benchmarks.cases import Row
from vit.cli.output import inform
from vit.files import write_text

NAME = "progress.json"
SOURCES = [Path(vit_kernels.__file__).parent, Path(vit.__file__).parent]


@dataclass
class Progress:
    machine: dict[str, Any]
    fingerprint: str
    rows: dict[str, dict[str, Row]] = field(default_factory=dict)  # stage -> case -> its result
    failures: dict[str, dict[str, str]] = field(default_factory=dict)  # stage -> case -> what went wrong

    def rows_of(self, *stages: str) -> list[Row]:
        return [row for stage in stages for row in self.rows.get(stage, {}).values()]

    def record(self, stage: str, case: str, row: Row) -> None:
        self.rows.setdefault(stage, {})[case] = json.loads(json.dumps(row))  # as a later run will read it
        self.failures.get(stage, {}).pop(case, None)

    def record_failure(self, stage: str, case: str, cause: str) -> None:
        self.failures.setdefault(stage, {})[case] = cause

    def save(self, folder: Path) -> None:
        write_text(folder / NAME, json.dumps(asdict(self)))


def fingerprint(machine: dict[str, Any]) -> str:
    """Changes with the kind of card, with the libraries' versions and with any line of our two packages."""
    hardware = machine["gpu"] or [machine["cpu"], machine["cores"]]
    digest = hashlib.sha256(json.dumps([hardware, machine["versions"]]).encode())
    for folder in SOURCES:
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def read_progress(folder: Path) -> Progress:
    try:
        return Progress(**json.loads((folder / NAME).read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / NAME} is not a file of progress: move or delete it") from error


def resume(folder: Path, machine: dict[str, Any]) -> Progress:
    """The progress in `folder` if it is of this code on this machine, and else an empty one."""
    empty = Progress(machine, fingerprint(machine))
    if not (folder / NAME).exists():
        return empty
    saved = read_progress(folder)
    if saved.fingerprint == empty.fingerprint:
        return saved
    inform(
        "The code, the libraries or the hardware have changed since the last run, so this one starts anew."
    )
    return empty
