"""What a training step tells those who watch it."""

from collections.abc import Callable, Sequence

from cl_perception.errors import InputError
from cl_perception.features.study import Observations
from cl_perception.memory.lesson import Lesson

Taught = Sequence[tuple[Lesson, Observations]]
LossLog = Callable[[dict[str, float]], None]


class DivergedError(InputError):
    """The settings drive the weights beyond all numbers."""


def no_log(parts: dict[str, float]) -> None:
    """Nobody watches."""
