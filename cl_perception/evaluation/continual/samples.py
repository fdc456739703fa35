"""The pictures of a benchmark, and the ways to take fewer of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cl_perception.errors import InputError
from cl_perception.sampling import evenly

VALIDATION_SHARE = 0.3


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    condition: str = ""  # a recording session, or a kind of light, occlusion, size or clutter
    simulated: bool = False  # the file is plain, and is put under the condition when read


@dataclass(frozen=True)
class Benchmark:
    name: str
    teach: list[Sample]
    test: list[Sample]

    @property
    def labels(self) -> list[str]:
        return list(grouped(self.teach, lambda sample: sample.label))

    @property
    def conditions(self) -> list[str]:
        return list(grouped(self.teach, lambda sample: sample.condition))

    def reduced(
        self, categories: int | None = None, pictures: int | None = None, tests: int | None = None
    ) -> "Benchmark":
        """At most so many categories, and pictures of each in each condition, evenly from the first to the last."""
        labels = set(evenly(self.labels, categories))
        teach, test = (
            [sample for clip in _clips(part) if clip[0].label in labels for sample in evenly(clip, most)]
            for part, most in ((self.teach, pictures), (self.test, tests))
        )
        return replace(self, teach=teach, test=test)

    def for_tuning(self) -> "Benchmark":
        """Tests on the end of what was to be taught. A random share would lie between frames that are taught."""
        cuts = [(clip, len(clip) - round(VALIDATION_SHARE * len(clip))) for clip in _clips(self.teach)]
        if not (held_out := [sample for clip, cut in cuts for sample in clip[cut:]]):
            raise InputError(f"{self.name} has one picture a category to teach, which leaves none to validate on.")
        return replace(self, teach=[sample for clip, cut in cuts for sample in clip[:cut]], test=held_out)


def grouped(samples: Iterable[Sample], key: Callable[[Sample], str]) -> dict[str, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return dict(groups)


def _clips(samples: list[Sample]) -> Iterable[list[Sample]]:
    return grouped(samples, lambda sample: f"{sample.label}/{sample.condition}").values()
