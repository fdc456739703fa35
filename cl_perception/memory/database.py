"""The SQLite file of a memory: its format, its transactions and its errors. docs/memory.md describes it."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.numpy

from cl_perception.errors import StoreError
from cl_perception.memory.lesson import Arrays

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"CLPM", "big")

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE lessons (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, label TEXT NOT NULL, label_key TEXT NOT NULL,
        taught_at TEXT NOT NULL, frames INTEGER NOT NULL, distinct_views INTEGER NOT NULL,
        checksum INTEGER NOT NULL, statistics BLOB NOT NULL)""",
    "CREATE TABLE weights (checksum INTEGER NOT NULL, arrays BLOB NOT NULL)",
    "CREATE TABLE cache (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL, arrays BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Database:
    """With no path, it lives in RAM."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        with self._explained():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path or ":memory:", 30, isolation_level=None, check_same_thread=False)
        self.run("PRAGMA synchronous = EXTRA")
        self.run("PRAGMA secure_delete = ON")  # a forgotten lesson's bytes leave the file
        if self._is_new():
            with self.transaction():
                for statement in _SCHEMA if self._is_new() else ():
                    self.run(statement)
        self._check_format()

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[tuple]:
        with self._explained():
            return self._connection.execute(statement, values).fetchall()

    def revision(self) -> int:
        """Changes when another connection changes the file."""
        return int(self.run("PRAGMA data_version")[0][0])

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        with self._explained(), self._connection:
            self.run(f"BEGIN {kind}")
            yield

    def _is_new(self) -> bool:
        return not self.run("SELECT 1 FROM sqlite_master")

    def _check_format(self) -> None:
        if self.run("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise StoreError(f"{self.path} is a database, but not a cl_perception memory.")
        if (version := self.run("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this version reads up to {FORMAT_VERSION}: "
                "upgrade cl_perception."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use the memory {self.path}: {error}.") from error


def pack(arrays: Arrays) -> tuple[int, bytes]:
    """With a checksum, since SQLite does not notice a changed byte within a value."""
    packed = safetensors.numpy.save(arrays)
    return zlib.crc32(packed), packed


def unpack(checksum: int, packed: bytes) -> Arrays | None:
    return safetensors.numpy.load(packed) if isinstance(packed, bytes) and zlib.crc32(packed) == checksum else None


class Cache:
    """What can be worked out again. So an entry that is damaged, or cannot be written, is simply not there."""

    def __init__(self, database: Database) -> None:
        self._database, self._revision = database, database.revision()
        self._unsaved: dict[str, Arrays] = {}

    def get(self, name: str) -> Arrays | None:
        rows = self._database.run("SELECT checksum, arrays FROM cache WHERE name = ?", name)
        return unpack(*rows[0]) if rows else None

    def __setitem__(self, name: str, arrays: Arrays) -> None:
        self._unsaved[name] = arrays

    def save(self) -> None:
        for name, arrays in self._unsaved.items():
            with suppress(StoreError), self._database.transaction():
                if self._database.revision() == self._revision:  # else a lesson in it may have been forgotten
                    self._database.run("REPLACE INTO cache VALUES (?, ?, ?)", name, *pack(arrays))
