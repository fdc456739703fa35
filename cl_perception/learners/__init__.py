"""Features to scores. Each method is one module behind the protocols of `base`."""

from cl_perception.errors import InputError
from cl_perception.learners.analytic import AnalyticLearner
from cl_perception.learners.base import Learner

LEARNERS = ("analytic",)


def learner_named(name: str, device: str = "cpu", threads: int | None = None) -> Learner:
    if name not in LEARNERS:
        raise InputError(f"There is no learner {name!r}: choose one of {', '.join(LEARNERS)}.")
    return AnalyticLearner()
