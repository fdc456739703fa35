"""cl_perception evaluate"""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cl_perception.cli.continual import COMPARISON_OPTIONS, add_comparison, compare
from cl_perception.cli.options import add_method, open_recognizer
from cl_perception.errors import InputError
from cl_perception.evaluation.ablation import measure_ablation
from cl_perception.evaluation.datasets import PictureSet, SceneSet, find_sets
from cl_perception.evaluation.detection import measure_detection
from cl_perception.evaluation.recognition import Figure, measure_recognition

COLUMNS = ("all", "even", "odd")


def add_commands(add: Callable[..., ArgumentParser]) -> None:
    parser = add("evaluate", help="measure accuracy on folders with teach/ and test/; no memory is touched")
    parser.add_argument("folders", type=Path, nargs="*", metavar="folder", help="one set, or a folder of sets")
    parser.add_argument("--simulated", action="store_true", help="measure on simulated tables; needs the extra `demo`")
    parser.add_argument("--quick", action="store_true", help="leave out the lessons of one and four photos")
    parser.add_argument("--ablation", action="store_true", help="instead, measure what each step of the method buys")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_comparison(parser)
    add_method(parser)
    parser.set_defaults(run=evaluate)


def evaluate(arguments: Namespace) -> None:
    if not (arguments.folders or arguments.simulated):
        raise InputError("Give a folder to measure on, or --simulated.")
    strays = ("quick", "ablation", "simulated") if arguments.protocol else COMPARISON_OPTIONS
    if given := [option for option in strays if getattr(arguments, option)]:
        raise InputError(f"--{given[0]} {'does not go with' if arguments.protocol else 'needs'} --protocol.")
    (compare if arguments.protocol else _measure)(arguments)


def _measure(arguments: Namespace) -> None:
    results: dict[str, dict] = {}
    sets = [(each.name, _figures(each, arguments)) for folder in arguments.folders for each in find_sets(folder)]
    if arguments.simulated:
        sets.append(("simulated", _simulated(arguments)))
    for title, figures in sets:
        print(f"\n{title:<56}" + "".join(f"{column:>8}" for column in COLUMNS))
        for name, values in figures:
            digits = 3 if "AP50" in name or "calibration" in name else 1
            print(f"  {name:<54}" + "".join(f"{value:8.{digits}f}" for value in values), flush=True)
            known = {column: value for column, value in zip(COLUMNS, values, strict=False) if not math.isnan(value)}
            results.setdefault(title, {})[name] = known
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=2) + "\n")


def _figures(pictures: PictureSet | SceneSet, arguments: Namespace) -> Iterator[Figure]:
    fresh = partial(open_recognizer, arguments)
    if isinstance(pictures, SceneSet):
        yield from () if arguments.ablation else measure_detection(pictures, fresh())
    elif arguments.ablation:
        yield from measure_ablation(pictures, fresh())
    else:
        yield from measure_recognition(pictures, fresh, not arguments.quick)


def _simulated(arguments: Namespace) -> Iterator[Figure]:
    from cl_perception.evaluation.tables import measure_tables

    yield from measure_tables(partial(open_recognizer, arguments))
