"""Features to scores. Each method is one module behind the protocols of `base`.

Those that need torch are imported when they are asked for: the default runs without it.
"""

from cl_perception.learners.analytic import AnalyticLearner
from cl_perception.learners.base import Learner
from cl_perception.learners.gate import GatedLearner
from cl_perception.learners.knn import KnnLearner
from cl_perception.learners.progress import LossLog, no_log
from cl_perception.learners.settings import (
    OWN,
    PRESETS,
    AnalyticSettings,
    FeatureSettings,
    KnnSettings,
    LwfSettings,
    Settings,
    settings_named,
)

LEARNERS = tuple(PRESETS)


def learner_named(name: str, device: str = "cpu", threads: int | None = None) -> Learner:
    settings = settings_named(name)
    learner = bare_learner(settings, device, threads)
    if isinstance(settings, FeatureSettings) and settings.backbone != OWN:
        from cl_perception.learners.extractor import ExtractingLearner, Extractor

        learner = ExtractingLearner(learner, Extractor(settings, device, threads))
    return learner if isinstance(settings, AnalyticSettings) else GatedLearner(learner)


def bare_learner(settings: Settings, device: str, threads: int | None, log: LossLog = no_log) -> Learner:
    """The method as published: it takes the features that it is given, and knows no "unknown"."""
    if isinstance(settings, AnalyticSettings):
        return AnalyticLearner()
    if isinstance(settings, KnnSettings):
        return KnnLearner(settings.k)

    from cl_perception.learners.lwf import LwfLearner
    from cl_perception.learners.recall.learner import RecallLearner
    from cl_perception.learners.training import torch_device

    if isinstance(settings, LwfSettings):
        return LwfLearner(settings, torch_device(device, threads), log)
    return RecallLearner(settings, torch_device(device, threads), log)
