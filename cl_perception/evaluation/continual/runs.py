"""One learner's way through one plan, and the thesis's measures of it (6.3)."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil
from tqdm import tqdm

from cl_perception.evaluation.continual.cache import FeatureCache, rows
from cl_perception.evaluation.continual.contestants import Contestant
from cl_perception.evaluation.continual.protocols import Step
from cl_perception.evaluation.metrics import percent

Matrix = list[list[float]]  # row i, column j <= i: percent right on sequence j's tests after sequence i; NaN if none


@dataclass(frozen=True)
class Run:
    matrix: Matrix
    confusion: Counter[tuple[str, str]]  # at the end, by the true label and the given one
    measures: dict[str, float]


def run_plan(contestant: Contestant, features: FeatureCache, steps: list[Step]) -> Run:
    """The times leave out the frozen backbone."""
    tests = list(dict.fromkeys(sample for step in steps for sample in step.test))
    place = {sample: index for index, sample in enumerate(tests)}
    columns = [[place[sample] for sample in step.test] for step in steps]
    crops, truth = features.crops(tests), [sample.label for sample in tests]
    matrix, seconds, due, given = [], [], 0, []
    with peak_memory() as peak_bytes:
        for done, step in enumerate(tqdm(steps, "sequences", leave=False, disable=None), 1):
            lessons = {label: features.lesson(samples) for label, samples in step.lessons.items()}
            start = time.perf_counter()
            contestant.learn(lessons)
            seconds.append(time.perf_counter() - start)
            due = max(due, max(columns[done - 1], default=-1) + 1)
            given = contestant.name(rows(crops, slice(due))) if due else []
            right = np.array([a == b for a, b in zip(given, truth, strict=False)], bool)
            matrix.append([percent(right[column]) for column in columns[:done]])
    costs = {
        "training_s": sum(seconds),
        "slowest_sequence_s": max(seconds),
        "peak_memory_mb": peak_bytes() / 1e6,
        "stored_mb": contestant.stored_bytes() / 1e6,
    }
    return Run(matrix, Counter(zip(truth, given, strict=True)), accuracies(matrix) | costs)


def curve(matrix: Matrix) -> list[float]:
    """After each sequence, the unweighted mean over the sequences so far."""
    return [_mean(row) for row in matrix]


def accuracies(matrix: Matrix) -> dict[str, float]:
    earlier, last = range(len(matrix) - 1), matrix[-1]
    return {
        "final": _mean(last),
        "average": _mean(curve(matrix)),
        "forgetting": _mean([max(row[j] for row in matrix[j:-1]) - last[j] for j in earlier]),
        "backward_transfer": _mean([last[j] - matrix[j][j] for j in earlier]),
    }


def _mean(values: list[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else np.nan


@contextmanager
def peak_memory() -> Iterator[Callable[[], int]]:
    """Of the whole process, in bytes. It is sampled, since the system's own peak would be an earlier run's."""
    process = psutil.Process()
    peak, over = process.memory_info().rss, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not over.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        over.set()
