"""What is known of one teaching, apart from its statistics."""

from dataclasses import dataclass
from datetime import datetime

from cl_perception.arrays import Floats

Statistics = dict[str, Floats]


@dataclass(frozen=True)
class Lesson:
    id: str
    label: str
    taught_at: datetime
    frames: int
    distinct_views: int


def describe(lessons: list[Lesson]) -> str:
    return f"{counted(len(lessons), 'lesson')} of {lessons[0].label!r}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
