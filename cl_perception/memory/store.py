"""The lessons on disk, with one transaction for each change."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from cl_perception.errors import NotFoundError, StoreError, UnsupportedError
from cl_perception.memory.database import Cache, Database, pack, unpack
from cl_perception.memory.labels import clean_label, label_key
from cl_perception.memory.lesson import Arrays, Lesson, Memory

FILE_NAME = "memory.sqlite3"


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
        self._database = Database(self.path)
        self._run = self._database.run

    def close(self) -> None:
        self._database.close()

    def lessons(self) -> list[Lesson]:
        rows = self._run("SELECT id, label, taught_at, frames, distinct_views FROM lessons ORDER BY position")
        try:
            return [Lesson(key, label, datetime.fromisoformat(time), *counts) for key, label, time, *counts in rows]
        except (ValueError, TypeError) as error:
            raise StoreError(f"{self.path} is damaged: {error}.") from error

    def statistics(self, lesson: Lesson) -> Arrays:
        rows = self._run("SELECT checksum, statistics FROM lessons WHERE id = ?", lesson.id)
        if not rows or (statistics := unpack(*rows[0])) is None:
            raise StoreError(
                f"{self.path} is damaged in a lesson of {lesson.label!r}. "
                f"`cl_perception forget {lesson.id}` gives that one up, and saves the rest."
            )
        return statistics

    def settings(self) -> dict[str, str]:
        """What the lessons were made with. A memory without lessons is bound to nothing."""
        return dict(self._run("SELECT name, value FROM settings WHERE EXISTS (SELECT 1 FROM lessons)"))

    def revision(self) -> int:
        """Changes when another process changes the memory."""
        return self._database.revision()

    def memory(self) -> Memory:
        rows = self._run("SELECT checksum, arrays FROM weights")
        if (weights := unpack(*rows[0]) if rows else {}) is None:
            raise StoreError(f"{self.path} is damaged in its learner's weights.")
        return Memory(self.lessons(), self.statistics, weights)

    @contextmanager
    def snapshot(self) -> Iterator[Memory]:
        """Everything read inside sees one state of the memory."""
        with self._database.transaction("DEFERRED"):
            cache = Cache(self._database)
            yield replace(self.memory(), cache=cache)
        cache.save()

    def add(
        self,
        lessons: Iterable[tuple[Lesson, Arrays]],
        settings: dict[str, str],
        weights: Arrays | None = None,
        trained_at: int = 0,
    ) -> list[Lesson]:
        """All or nothing. Returns those that are new, each with its category's spelling of the label.

        Weights count only if the memory is still at the revision that they were `trained_at`.
        """
        with self._database.transaction():
            if self.settings() not in ({}, settings):
                raise StoreError(f"{self.path} has been taught with another backbone or learner.")
            for setting in settings.items():
                self._run("REPLACE INTO settings VALUES (?, ?)", *setting)
            if weights:
                if self.revision() != trained_at:
                    raise StoreError(f"Another program changed {self.path} during the training: teach it again.")
                self._run("DELETE FROM weights")
                self._run("INSERT INTO weights VALUES (?, ?)", *pack(weights))
            return [
                self._insert(lesson, statistics)
                for lesson, statistics in lessons
                if not self._run("SELECT 1 FROM lessons WHERE id = ?", lesson.id)
            ]

    def forget(self, label_or_id: str) -> list[Lesson]:
        with self._database.transaction():
            return self._delete(self.matching(label_or_id))

    def undo(self) -> Lesson:
        with self._database.transaction():
            if not (lessons := self.lessons()):
                raise NotFoundError("There is no lesson to undo.")
            return self._delete(lessons[-1:])[0]

    def rename(self, label_or_id: str, new_label: str) -> list[Lesson]:
        with self._database.transaction():
            lessons = self.matching(label_or_id)
            others = {label_key(lesson.label): lesson.label for lesson in self.lessons() if lesson not in lessons}
            if others.keys() & {label_key(new_label), label_key(lessons[0].label)}:
                self.require_closed_form("merge or split categories")
            label = others.get(label_key(new_label), clean_label(new_label))
            for lesson in lessons:
                self._run(
                    "UPDATE lessons SET label = ?, label_key = ? WHERE id = ?", label, label_key(label), lesson.id
                )
            return lessons

    def matching(self, label_or_id: str) -> list[Lesson]:
        key = label_key(label_or_id)
        found = [lesson for lesson in self.lessons() if key in (lesson.id, label_key(lesson.label))]
        if not found:
            raise NotFoundError(f"There is no category or lesson {label_or_id!r}.")
        return found

    def require_closed_form(self, action: str) -> None:
        if self._run("SELECT 1 FROM weights"):
            raise UnsupportedError(
                f"The learner {self.settings()['learner']!r} cannot {action} exactly: "
                "it trains by gradient, so every lesson has shaped the same weights."
            )

    def _insert(self, lesson: Lesson, statistics: Arrays) -> Lesson:
        known = self._run("SELECT label FROM lessons WHERE label_key = ? LIMIT 1", label_key(lesson.label))
        label = known[0][0] if known else clean_label(lesson.label)
        about = (lesson.id, label, label_key(label), lesson.taught_at.isoformat(), lesson.frames, lesson.distinct_views)
        self._run("INSERT INTO lessons VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", *about, *pack(statistics))
        return replace(lesson, label=label)

    def _delete(self, lessons: list[Lesson]) -> list[Lesson]:
        if len(lessons) < len(self.lessons()):
            self.require_closed_form("forget a part of what it knows")
        for lesson in lessons:
            self._run("DELETE FROM lessons WHERE id = ?", lesson.id)
        self._run("DELETE FROM weights")
        self._run("DELETE FROM cache")
        return lessons
