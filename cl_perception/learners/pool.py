"""Keeps the lessons' scatter added up, so that a new lesson costs the same however many came before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cl_perception.arrays import Floats, Indices
from cl_perception.learners.base import Load
from cl_perception.learners.summaries import PooledScatter
from cl_perception.memory.lesson import Lesson, Statistics


@dataclass(frozen=True)
class Stack:
    """One statistic of every lesson, with each category's rows together."""

    rows: Floats
    lesson_of_row: Indices
    starts: Indices  # each category's first row


class Pool:
    def __init__(self, part: str, weight: Callable[[Lesson], float]) -> None:
        self._prefix, self._weight = f"{part}.", weight
        self._held: dict[str, Statistics] = {}
        self.scatter = PooledScatter()
        self.lessons: list[Lesson] = []
        self.labels: list[str] = []

    def update(self, lessons: Sequence[Lesson], load: Load) -> None:
        if self._held.keys() - {lesson.id for lesson in lessons}:
            self._held, self.scatter = {}, PooledScatter()
        for lesson in lessons:
            if lesson.id not in self._held:
                own = {k.removeprefix(self._prefix): v for k, v in load(lesson).items() if k.startswith(self._prefix)}
                self.scatter.add(own.pop("directions"), own["variance"], self._weight(lesson))
                self._held[lesson.id] = own
        # An order that owes nothing to that of teaching keeps even the rounding the same.
        self.lessons = sorted(lessons, key=lambda lesson: (lesson.label, self._held[lesson.id]["variance"][0]))
        self.labels = list(dict.fromkeys(lesson.label for lesson in self.lessons))

    def stack(self, name: str) -> Stack:
        arrays = [self._held[lesson.id][name] for lesson in self.lessons]
        lesson_of_row = np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
        firsts = [i for i, lesson in enumerate(self.lessons) if i == 0 or lesson.label != self.lessons[i - 1].label]
        return Stack(np.concatenate(arrays, dtype=np.float32), lesson_of_row, np.searchsorted(lesson_of_row, firsts))
