"""The orders in which a benchmark is taught: new classes, new conditions, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, product, repeat

import numpy as np

from cl_perception.evaluation.continual.samples import Benchmark, Sample, grouped

PROTOCOLS = ("classes", "conditions", "both")


@dataclass(frozen=True)
class Step:
    """One sequence, and the pictures that tell from then on how well it is known."""

    lessons: dict[str, list[Sample]]
    test: list[Sample]


def plan(benchmark: Benchmark, protocol: str, sizes: Sequence[int], order: int) -> list[Step]:
    """Order 0 is the benchmark's own, and the others are shuffled. The last of `sizes` repeats."""
    rng = np.random.default_rng(order)

    def ordered(items: list) -> list:
        return [items[i] for i in rng.permutation(len(items))] if order else items

    labels = iter(ordered(benchmark.labels))
    counts = chain(sizes, repeat(sizes[-1])) if protocol != "conditions" else repeat(len(benchmark.labels))
    groups = list(iter(lambda: list(islice(labels, next(counts))), []))
    conditions = [None] if protocol == "classes" else ordered(benchmark.conditions)
    pairs = list(product(groups, conditions))
    teach, test = (grouped(part, lambda sample: sample.label) for part in (benchmark.teach, benchmark.test))
    steps = [_step(teach, test, *pair) for pair in (ordered(pairs) if protocol == "both" else pairs)]
    return [step for step in steps if step.lessons]


def _step(
    teach: dict[str, list[Sample]], test: dict[str, list[Sample]], labels: list[str], condition: str | None
) -> Step:
    def under_condition(samples: list[Sample]) -> list[Sample]:
        return [sample for sample in samples if condition in (None, sample.condition)]

    lessons = {label: samples for label in labels if (samples := under_condition(teach[label]))}
    tests = [sample for label in lessons for sample in test.get(label, [])]
    # CORe50 tests in sessions that it never teaches.
    return Step(lessons, under_condition(tests) or tests)
