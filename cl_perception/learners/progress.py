"""What a training step tells those who watch it."""

from collections.abc import Callable

from cl_perception.errors import InputError

LossLog = Callable[[dict[str, float]], None]


class DivergedError(InputError):
    """The settings drive the weights beyond all numbers."""


def no_log(parts: dict[str, float]) -> None:
    """Nobody watches."""
