"""OpenLORIS-Object's four kinds of change, simulated for pictures that were all taken alike."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from cl_perception.arrays import Pixels
from cl_perception.evaluation.continual.samples import Benchmark
from cl_perception.features.augment import backdrop


def _light(image: Pixels, rng: np.random.Generator) -> Pixels:
    gain = rng.choice([0.35, 2.2]) * np.exp(rng.normal(0, 0.15, 3))
    return (image * gain).clip(0, 255).astype(np.uint8)


def _occlusion(image: Pixels, rng: np.random.Generator) -> Pixels:
    covered = image.copy()
    from_one_side = np.rot90(covered, int(rng.integers(4)))
    from_one_side[: round(len(from_one_side) * rng.uniform(0.3, 0.5))] = rng.integers(0, 256, 3)
    return covered


def _size(image: Pixels, rng: np.random.Generator) -> Pixels:
    return _shrunk_onto(np.zeros_like(image), image, rng.uniform(0.3, 0.5), rng)


def _clutter(image: Pixels, rng: np.random.Generator) -> Pixels:
    return _shrunk_onto(cv2.resize(backdrop(rng, max(image.shape)), image.shape[1::-1]), image, 0.7, rng)


def _shrunk_onto(ground: Pixels, image: Pixels, scale: float, rng: np.random.Generator) -> Pixels:
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    y, x = rng.integers(0, np.subtract(image.shape[:2], (height, width)) + 1)
    ground[y : y + height, x : x + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return ground


CHANGES: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "light": _light,
    "occlusion": _occlusion,
    "size": _size,
    "clutter": _clutter,
}


def with_conditions(benchmark: Benchmark) -> Benchmark:
    """As it is if it has conditions of its own, else with every picture under each simulated one."""
    if len(benchmark.conditions) > 1:
        return benchmark
    teach, test = (
        [replace(sample, condition=change, simulated=True) for change in CHANGES for sample in part]
        for part in (benchmark.teach, benchmark.test)
    )
    return replace(benchmark, teach=teach, test=test)
