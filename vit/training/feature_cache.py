"""The file in which frozen features are kept between commands: an SQLite table from hashes to bytes.

SQLite makes it safe against kills and against other processes. A cache only saves time, so whatever
else goes wrong with it costs a warning, and the work goes on.
"""

import sqlite3
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vit.files import CACHE_VARIABLE

FILE = "vit-features-1.sqlite"  # Another layout would get another number.
MOST_BYTES = 2 * 2**30
PATIENCE = 20  # seconds to wait for another process's write
MOST_PENDING = 256  # entries that wait to be written in one transaction

SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, used INTEGER, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""


class FeatureCache:
    """With no folder it keeps nothing. Once it is full, the entries that have been unused for longest go."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.database: sqlite3.Connection | None = None
        self.hour = int(time.time() // 3600)  # A finer clock would rewrite every entry at each use.
        self.pending: dict[bytes, bytes] = {}
        self.has_failed = False
        if self.path:
            with self._going_on_after_failure():
                self._open(self.path)

    def _open(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # Features say much about a photo, so only the user may read them.
            path.touch(mode=0o600, exist_ok=False)
        self.database = sqlite3.connect(path, timeout=PATIENCE)
        # Nothing waits for the disk. What a power cut damages is found by the checksums.
        self.database.execute("PRAGMA synchronous = OFF")
        self.database.executescript(SCHEMA)

    @property
    def is_open(self) -> bool:
        return self.database is not None

    def get(self, key: bytes) -> bytes | None:
        if key in self.pending:
            return self.pending[key]
        if self.database is None:
            return None
        with self._going_on_after_failure():
            query = "SELECT used, checksum, CAST(value AS BLOB) FROM entries WHERE key = ?"
            for used, checksum, value in self.database.execute(query, [key]).fetchall():
                if value and checksum == zlib.crc32(key + value):
                    if used != self.hour:
                        self.put(key, value)
                    return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        if self.database is not None and not self.has_failed:
            self.pending[key] = value
        if len(self.pending) >= MOST_PENDING:
            self.write()

    def write(self) -> None:
        """Make what has been put safe from a kill."""
        rows = [(key, self.hour, zlib.crc32(key + value), value) for key, value in self.pending.items()]
        self.pending = {}
        if self.database is None or not rows:
            return
        with self._going_on_after_failure(), self.database as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            _make_room(database)

    def close(self) -> None:
        self.write()
        self._disconnect()

    def _disconnect(self) -> None:
        if self.database is not None:
            self.database.close()
        self.database = None

    @contextmanager
    def _going_on_after_failure(self) -> Iterator[None]:
        """After a failure nothing more is written. A cache that is only read-only or full is still read."""
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            self.has_failed = True
            self.pending = {}
            name = getattr(error, "sqlite_errorname", "")
            if not name.startswith(("SQLITE_READONLY", "SQLITE_FULL")):
                self._disconnect()
            cure = f"Set {CACHE_VARIABLE} to another folder, or to off"
            # The last two are what SQLite and Python make of a damaged description of the table.
            is_damaged = name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
            if self.path and (is_damaged or isinstance(error, UnicodeError)):
                with suppress(OSError):
                    self.path.unlink(missing_ok=True)
                    cure = "It was damaged, and the next use begins a new one"
            warnings.warn(f"features are not being kept in {self.path} ({error}). {cure}", stacklevel=1)


def _make_room(database: sqlite3.Connection) -> None:
    """The file does not shrink, but the pages that are freed here are the next to be filled."""
    bytes_in_use = """
        SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size
    """
    oldest = "SELECT rowid FROM entries ORDER BY used, rowid LIMIT 16"
    while database.execute(bytes_in_use).fetchone()[0] > MOST_BYTES:
        if database.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount == 0:
            return
