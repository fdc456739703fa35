"""Searches the ranges of the thesis's appendix C with Optuna."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cl_perception.errors import InputError, StoreError
from cl_perception.evaluation.continual.comparison import Trial
from cl_perception.evaluation.continual.contestants import Field
from cl_perception.evaluation.continual.extras import optional
from cl_perception.learners.progress import DivergedError
from cl_perception.learners.settings import (
    ACTIVATIONS,
    BATCH_NORMS,
    STARTS,
    RecallSettings,
    name_with,
    settings_named,
    written_settings,
)


@dataclass(frozen=True)
class Span:
    least: float
    most: float
    logarithmic: bool = False


_EITHER = (False, True)
_FULL: dict[str, Span | Sequence] = {
    "activation": ACTIVATIONS,
    "batch_norm": BATCH_NORMS,
    "activation_first": _EITHER,
    "heads": _EITHER,
    "start": STARTS,
    "lambda": Span(1e-6, 1.0, True),  # the appendix starts at 0, which has no logarithm
    "layers": Span(0, 6),
    "rate": Span(1e-8, 1e-2, True),
    "q": Span(0.0, 1.0),
    "loss": ("classification", "regression"),
    "gamma": _EITHER,  # optional by 5.2.2, though the appendix does not list it
    "first_omega": Span(1e-3, 1e4, True),
    "hidden_omega": Span(1e-4, 100.0, True),
    "base_epochs": Span(1, 30),
    "epochs": Span(1, 30),
    "variance": _EITHER,
}
_PROPOSED: dict[str, Span | Sequence] = {
    "activation": ("identity", "relu", "siren"),
    "batch_norm": ("none", "everywhere"),
    "heads": (True,),
    "start": ("random", "first"),
    "lambda": Span(1e-4, 0.11, True),
    "layers": Span(1, 6),
    "rate": Span(3.16e-5, 1e-2, True),  # chapter 8's lower limit
    "q": Span(0.2, 0.9),
    "hidden_omega": Span(1e-4, 3.57, True),
    "base_epochs": Span(1, 7),
    "epochs": Span(2, 10),
}
RANGES = {"proposed": _FULL | _PROPOSED, "full": _FULL}


class Sweep:
    """Each program that opens one study in one storage adds to the same search."""

    def __init__(self, trial: Trial, learner: str, ranges: str, backbones: Sequence[str], storage: str) -> None:
        if not isinstance(settings_named(learner), RecallSettings):
            raise InputError(f"sweep searches the settings of recall and its presets, and {learner!r} is not one.")
        self._trial, self._learner = trial, learner
        space = RANGES[ranges] | ({"backbone": tuple(backbones)} if backbones else {})
        self._space = {key: span for key, span in space.items() if key not in written_settings(learner)}
        self._optuna = optional("optuna", "compare")
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)
        self._storage = storage

    def run(self, trials: int, field: Field, report: Callable[[float, str], None]) -> tuple[float, str]:
        """Until the study has so many finished trials. Returns the best accuracy, and its learner's name."""
        study = self._open(field)

        def objective(attempt: Any) -> float:
            name = name_with(self._learner, self._suggest(attempt))
            attempt.set_user_attr("learner", name)
            try:
                accuracy = self._trial.measure(name, field)["measures"]["final"]["mean"]
            except DivergedError:
                accuracy = 0.0
            report(accuracy, name)
            return accuracy

        while len(study.get_trials(deepcopy=False, states=[self._optuna.trial.TrialState.COMPLETE])) < trials:
            study.optimize(objective, n_trials=1)
        return study.best_value, study.best_trial.user_attrs["learner"]

    def _open(self, field: Field) -> Any:
        # Named after all that makes trials comparable, so that another search never lands in the same study.
        trial, samples = self._trial, self._trial.benchmark.teach + self._trial.benchmark.test
        pictures = [(sample.label, sample.path.name) for sample in samples]
        search = repr((pictures, trial.orders, self._learner, self._space, field.recipe.fingerprint))
        name = f"{trial.title} ({hashlib.sha256(search.encode()).hexdigest()[:12]})"
        try:
            return self._optuna.create_study(
                storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
            )
        except (optional("sqlalchemy.exc", "compare").SQLAlchemyError, ImportError) as error:
            raise StoreError(f"Cannot open the storage, a URL such as sqlite:///sweep.sqlite3: {error}") from error

    def _suggest(self, attempt: Any) -> dict[str, Any]:
        chosen: dict[str, Any] = {}
        for key, span in self._space.items():
            if key.endswith("omega") and (written_settings(self._learner) | chosen)["activation"].lower() != "siren":
                continue
            if not isinstance(span, Span):
                chosen[key] = attempt.suggest_categorical(key, span)
            else:
                suggest = attempt.suggest_int if isinstance(span.least, int) else attempt.suggest_float
                chosen[key] = suggest(key, span.least, span.most, log=span.logarithmic)
        return chosen
