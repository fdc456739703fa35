"""Features of old categories to train on: rehearsed from a ring (9.1), or dreamt from the lessons' statistics (9.2)."""

import numpy as np
import torch
from torch import Tensor

from cl_perception.arrays import Floats
from cl_perception.learners.summaries import scatter
from cl_perception.learners.training import Tensors
from cl_perception.memory.lesson import Arrays, Memory

DIRECTIONS = 24


def dream_statistics(features: Floats) -> Arrays:
    directions, variance = scatter(features, DIRECTIONS)
    unexplained = (variance - np.square(directions).sum()).clip(0) / features.shape[1]
    return {
        "dream.mean": features.mean(0, keepdims=True),
        "dream.directions": np.pad(directions, ((0, DIRECTIONS - len(directions)), (0, 0))),
        "dream.noise": np.sqrt(unexplained)[None],
    }


class Dreams:
    """A Gaussian for each lesson: its mean, its directions of scatter, and the rest of its variance as noise."""

    def __init__(self, memory: Memory, count: int, device: torch.device) -> None:
        statistics, labels = [memory.statistics(lesson) for lesson in memory.lessons], memory.labels
        self._mean, self._directions, self._noise = (
            torch.from_numpy(np.stack([each[f"dream.{name}"] for each in statistics])).to(device).float()
            for name in ("mean", "directions", "noise")
        )
        self._each = -(-count // len(statistics))
        self._targets = torch.tensor([labels.index(lesson.label) for lesson in memory.lessons], device=device)

    def draw(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        lessons, directions, width = self._directions.shape
        along, noise = (
            torch.randn(lessons, self._each, count, generator=generator).to(self._mean) for count in (directions, width)
        )
        features = torch.baddbmm(self._mean, along, self._directions).addcmul_(noise, self._noise)
        return features.flatten(0, 1), self._targets.repeat_interleave(self._each)


class Ring:
    """At most `size` features, newest first, shared evenly among the categories."""

    def __init__(self, tensors: Tensors, size: int) -> None:
        self.tensors, self._size = tensors, size

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        rows = torch.randperm(len(self.tensors["ring.targets"]), generator=generator)[:count]
        return self.tensors["ring.features"][rows], self.tensors["ring.targets"][rows]

    def add(self, features: Tensor, targets: Tensor, generator: torch.Generator) -> None:
        order = torch.randperm(len(targets), generator=generator)
        new = {"ring.features": features[order], "ring.targets": targets[order]}
        held = {name: torch.cat([rows, self.tensors.get(name, rows[:0])]) for name, rows in new.items()}
        by_category, places = held["ring.targets"].sort(stable=True)
        age = torch.arange(len(places), device=places.device) - torch.searchsorted(by_category, by_category)
        kept = places[age.argsort(stable=True)[: self._size]]
        self.tensors = {name: rows[kept] for name, rows in held.items()}
