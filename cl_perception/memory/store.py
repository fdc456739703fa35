"""The lessons on disk: one SQLite file, and one transaction for each change. docs/memory.md has the format."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import safetensors.numpy

from cl_perception.errors import NotFoundError, StoreError
from cl_perception.memory.labels import clean_label, label_key
from cl_perception.memory.lesson import Lesson, Statistics

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"CLPM", "big")
FILE_NAME = "memory.sqlite3"

_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE lessons (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, label TEXT NOT NULL, label_key TEXT NOT NULL,
        taught_at TEXT NOT NULL, frames INTEGER NOT NULL, distinct_views INTEGER NOT NULL,
        checksum INTEGER NOT NULL, statistics BLOB NOT NULL)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def store_folder(store: str | os.PathLike[str]) -> Path:
    """A bare name lies under ROS_HOME, so that it means one memory wherever a program is started."""
    if store == "":
        raise StoreError("The store is empty: give a name, such as 'default', or a folder.")
    if isinstance(store, str) and "/" not in store and store not in (".", "..", "~"):
        return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "cl_perception" / store
    return Path(store).expanduser()


class Store:
    """Several processes may open one store. Within a process, the caller keeps threads apart."""

    def __init__(self, store: str | os.PathLike[str] | None, create: bool = True) -> None:
        self.path = None if store is None else store_folder(store) / FILE_NAME
        if self.path and not create and not self.path.exists():
            if store != "default":
                raise NotFoundError(f"There is no memory {self.path}.")
            self.path = None
        with self._explained():
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path or ":memory:", 30, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute("PRAGMA secure_delete = ON")  # a forgotten lesson's bytes leave the file
            if self._is_new():
                with self._transaction():
                    for statement in _SCHEMA if self._is_new() else ():
                        self._db.execute(statement)
        self._check_format()

    def close(self) -> None:
        self._db.close()

    def lessons(self) -> list[Lesson]:
        rows = self._read("SELECT id, label, taught_at, frames, distinct_views FROM lessons ORDER BY position")
        try:
            return [Lesson(key, label, datetime.fromisoformat(time), *counts) for key, label, time, *counts in rows]
        except (ValueError, TypeError) as error:
            raise StoreError(f"{self.path} is damaged: {error}.") from error

    def statistics(self, lesson: Lesson) -> Statistics:
        ((checksum, packed),) = self._read("SELECT checksum, statistics FROM lessons WHERE id = ?", lesson.id)
        if not isinstance(packed, bytes) or zlib.crc32(packed) != checksum:
            raise StoreError(
                f"{self.path} is damaged in a lesson of {lesson.label!r}. "
                f"`cl_perception forget {lesson.id}` gives that one up, and saves the rest."
            )
        with self._explained():
            return safetensors.numpy.load(packed)

    def settings(self) -> dict[str, str]:
        """What the lessons were made with. A memory without lessons is bound to nothing."""
        return dict(self._read("SELECT name, value FROM settings WHERE EXISTS (SELECT 1 FROM lessons)"))

    def revision(self) -> int:
        """Changes when another process changes the memory."""
        return int(self._read("PRAGMA data_version")[0][0])

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Everything read inside sees one state of the memory."""
        with self._transaction("DEFERRED"):
            yield

    def add(self, lesson: Lesson, statistics: Statistics, settings: dict[str, str]) -> Lesson:
        """Returns the lesson as stored, with its category's spelling of the label."""
        with self._transaction():
            if self.settings() not in ({}, settings):
                raise StoreError(f"{self.path} has meanwhile been taught with another backbone or learner.")
            self._db.executemany("REPLACE INTO settings VALUES (?, ?)", settings.items())
            label, packed = self._spelling(lesson.label), safetensors.numpy.save(statistics)
            self._db.execute(
                "INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (lesson.id, label, label_key(label), lesson.taught_at.isoformat(), lesson.frames,
                 lesson.distinct_views, zlib.crc32(packed), packed),
            )  # fmt: skip
            return replace(lesson, label=label)

    def forget(self, label_or_id: str) -> list[Lesson]:
        with self._transaction():
            return self._delete(self._matching(label_or_id))

    def undo(self) -> Lesson:
        with self._transaction():
            if not (lessons := self.lessons()):
                raise NotFoundError("There is no lesson to undo.")
            return self._delete(lessons[-1:])[0]

    def rename(self, label_or_id: str, new_label: str) -> list[Lesson]:
        with self._transaction():
            lessons = self._matching(label_or_id)
            rename = "UPDATE lessons SET label = ?, label_key = ? WHERE id = ?"
            # Once these have let go of their key, a category can be respelt: "mug" to "Mug".
            self._db.executemany(rename, [("", "", lesson.id) for lesson in lessons])
            label = self._spelling(new_label)
            self._db.executemany(rename, [(label, label_key(label), lesson.id) for lesson in lessons])
            return lessons

    def _delete(self, lessons: list[Lesson]) -> list[Lesson]:
        self._db.executemany("DELETE FROM lessons WHERE id = ?", [(lesson.id,) for lesson in lessons])
        return lessons

    def _matching(self, label_or_id: str) -> list[Lesson]:
        key = label_key(label_or_id)
        found = [lesson for lesson in self.lessons() if key in (lesson.id, label_key(lesson.label))]
        if not found:
            raise NotFoundError(f"There is no category or lesson {label_or_id!r}.")
        return found

    def _spelling(self, label: str) -> str:
        known = self._read("SELECT label FROM lessons WHERE label_key = ? LIMIT 1", label_key(label))
        return str(known[0][0]) if known else clean_label(label)

    def _is_new(self) -> bool:
        return not self._read("SELECT 1 FROM sqlite_master")

    def _check_format(self) -> None:
        if self._read("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise StoreError(f"{self.path} is a database, but not a cl_perception memory.")
        if (version := self._read("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, and this version reads up to {FORMAT_VERSION}: "
                "upgrade cl_perception."
            )

    def _read(self, query: str, *values: str) -> list[tuple]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        with self._explained(), self._db:
            self._db.execute(f"BEGIN {kind}")
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, safetensors.SafetensorError, OSError) as error:
            raise StoreError(f"Cannot use the memory {self.path}: {error}.") from error
