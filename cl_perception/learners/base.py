"""What the recognizer asks of a learner."""

from collections.abc import Callable, Sequence
from typing import Protocol

from cl_perception.arrays import Floats, Indices, Mask
from cl_perception.features.study import Observations
from cl_perception.memory.lesson import Lesson, Statistics

Load = Callable[[Lesson], Statistics]


class Head(Protocol):
    """Never changes once it is made, so that any thread may use it."""

    @property
    def labels(self) -> Sequence[str]: ...

    def judge(self, features: Floats, masked: Mask) -> tuple[Indices, Floats]:
        """For each feature vector, the index of its best label, and the chance that this is right."""


class Learner(Protocol):
    def distil(self, observations: Observations) -> Statistics:
        """What is stored of a lesson."""

    def solve(self, lessons: Sequence[Lesson], load: Load) -> Head:
        """The head for these lessons, of which there is at least one."""
