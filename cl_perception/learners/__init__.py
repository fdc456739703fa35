"""Features to scores. Each method is one file behind the protocols of `base`."""

from collections.abc import Callable

from cl_perception.errors import InputError
from cl_perception.learners.analytic import AnalyticLearner
from cl_perception.learners.base import Learner

LEARNERS: dict[str, Callable[[], Learner]] = {"analytic": AnalyticLearner}


def learner_named(name: str) -> Learner:
    if name not in LEARNERS:
        raise InputError(f"There is no learner {name!r}: choose one of {', '.join(LEARNERS)}.")
    return LEARNERS[name]()
