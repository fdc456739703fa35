"""One line of the benchmark, and the stopwatch."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    unit: str
    ours: float
    baseline: float | None = None

    def __str__(self) -> str:
        line = f"{self.work:<66}{self.ours:9.4g} {self.unit:<6}"
        if not (self.baseline and self.ours):
            return line
        gain = self.ours / self.baseline if self.unit == "/s" else self.baseline / self.ours
        return f"{line}{self.baseline:9.4g}{gain:8.2f}x"


def race(*runners: Callable[[int], object], rounds: int = 30) -> list[float]:
    """Each one's median milliseconds. They take turns, so that a busy moment slows them all."""
    laps = [[milliseconds(runner, turn) for runner in runners] for turn in range(rounds + 2)]
    return [median(own) for own in zip(*laps[2:], strict=True)]


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    began_s = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began_s)
