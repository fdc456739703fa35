"""Every learner on every plan, over several orders, as plain data for JSON and the report."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cl_perception.evaluation.continual.conditions import with_conditions
from cl_perception.evaluation.continual.contestants import Field
from cl_perception.evaluation.continual.extras import optional
from cl_perception.evaluation.continual.protocols import plan
from cl_perception.evaluation.continual.runs import Run, curve, run_plan
from cl_perception.evaluation.continual.samples import Benchmark
from cl_perception.learners.progress import LossLog, no_log

Result = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """A benchmark, and how it is taught."""

    benchmark: Benchmark
    protocol: str
    sizes: Sequence[int]
    orders: int

    @property
    def title(self) -> str:
        classes = f"new classes, {' then '.join(map(str, self.sizes))} a sequence"
        how = {"classes": classes, "conditions": "new conditions", "both": f"new conditions and {classes}"}
        return f"{self.benchmark.name}: {how[self.protocol]}"

    def measure(self, learner: str, field: Field, tensorboard: Path | None = None) -> Result:
        benchmark = self.benchmark if self.protocol == "classes" else with_conditions(self.benchmark)
        runs = []
        for order in range(self.orders):
            steps = plan(benchmark, self.protocol, self.sizes, order)
            with _loss_log(tensorboard, self.title, learner, f"order {order}") as log:
                runs.append(run_plan(*field.enter(learner, steps, log), steps))
        return {
            "trial": self.title,
            "learner": learner,
            "pictures": {"taught": len(benchmark.teach), "tested": len(benchmark.test)},
            "labels": benchmark.labels,
            "measures": {name: _spread([run.measures[name] for run in runs]) for name in runs[0].measures},
            "orders": [_as_data(run) for run in runs],
        }


def written(measure: dict[str, float | None]) -> str:
    if measure["mean"] is None:
        return "-"
    return f"{measure['mean']:.1f}" + ("" if measure["deviation"] is None else f" ± {measure['deviation']:.1f}")


def _spread(values: list[float]) -> dict[str, float | None]:
    deviation = np.std(values, ddof=1) if len(values) > 1 else math.nan
    return {"mean": _number(np.mean(values)), "deviation": _number(deviation)}


def _as_data(run: Run) -> Result:
    return {
        "measures": {name: _number(value) for name, value in run.measures.items()},
        "curve": list(map(_number, curve(run.matrix))),
        "matrix": [list(map(_number, row)) for row in run.matrix],
        "confusion": [[truth, given, pictures] for (truth, given), pictures in run.confusion.items()],
    }


def _number(value: Any) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else round(float(value), 3)


@contextmanager
def _loss_log(folder: Path | None, *names: str) -> Iterator[LossLog]:
    if folder is None:
        yield no_log
        return
    # The hash tells apart settings that differ only beyond the length of a file name.
    parts = [f"{re.sub(r'[^A-Za-z0-9=]+', '-', name)[:100]}-{zlib.crc32(name.encode()):08x}" for name in names]
    steps = count()
    with optional("torch.utils.tensorboard", "compare").SummaryWriter(folder.joinpath(*parts)) as writer:

        def log(losses: dict[str, float]) -> None:
            step = next(steps)
            for name, value in losses.items():
                writer.add_scalar(f"loss/{name}", value, step)

        yield log
