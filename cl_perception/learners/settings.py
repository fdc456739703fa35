"""The learners' names, and the settings that ride in them: `recall:activation=siren,layers=2`.

A memory records that name and opens with it for good, so a released preset is never edited: add another.
"""

import math
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from cl_perception.errors import InputError
from cl_perception.features.recipes import RESNET, Weights

OWN = "own"  # the memory's own backbone
# Table 6.10 of the thesis, with each network's input size.
BACKBONES = {
    "resnet50": (RESNET, 224),
    "resnet50v2": (Weights("resnetv2_50.a1h_in1k", "main", "Apache-2.0"), 224),
    "inception_v3": (Weights("inception_v3.tf_in1k", "main", "Apache-2.0"), 299),
    "inception_resnet_v2": (
        Weights("inception_resnet_v2.tf_in1k", "836b07d7d599da247de92f148c7a07fda18afced", "Apache-2.0"),
        299,
    ),
}
ACTIVATIONS = ("identity", "relu", "siren", "elu", "selu", "crelu")
BATCH_NORMS = ("none", "core", "last", "everywhere")
STARTS = ("random", "first", "previous")


def _number(default: float, least: float, most: float = 1e6) -> Any:
    return field(default=default, metadata={"range": (least, most)})


def _choice(default: str, choices: tuple[str, ...]) -> Any:
    return field(default=default, metadata={"choices": choices})


@dataclass(frozen=True)
class AnalyticSettings:
    """It has none."""


@dataclass(frozen=True)
class FeatureSettings:
    backbone: str = _choice(OWN, (OWN, *BACKBONES))
    augmentations: int = _number(3, 0, 16)  # copies of each picture, for a backbone of table 6.10


@dataclass(frozen=True)
class KnnSettings(FeatureSettings):
    k: int = _number(5, 1)


@dataclass(frozen=True)
class RecallSettings(FeatureSettings):
    """The defaults are the thesis's method with nothing added. docs/learners.md explains each."""

    heads: bool = True
    layers: int = _number(2, 0, 6)
    width: int = _number(1024, 1, 8192)
    activation: str = _choice("relu", ACTIVATIONS)
    first_omega: float = _number(30.0, 1e-6)
    hidden_omega: float = _number(30.0, 1e-6)
    batch_norm: str = _choice("none", BATCH_NORMS)
    activation_first: bool = False
    start: str = _choice("random", STARTS)
    loss: str = _choice("classification", ("classification", "regression", "naive"))
    lambda_: float = _number(1.0, 0)
    gamma: bool = True
    variance: bool = False
    rate: float = _number(1e-3, 1e-12, 1)
    q: float = _number(1.0, 0, 1)
    base_epochs: int = _number(5, 1)
    epochs: int = _number(5, 1)
    batch: int = _number(8192, 1)
    dreams: int = _number(0, 0, 65536)
    rehearsal: int = _number(0, 0, 65536)
    votes: int = _number(1, 1, 100)
    noise: float = _number(0.3, 0, 10)
    seed: int = _number(0, 0)


@dataclass(frozen=True)
class LwfSettings:
    restart: str = _choice("all", ("all", "classifier", "none"))
    lambda_: float = _number(1.0, 0)
    temperature: float = _number(2.0, 0.01, 100)
    rate: float = _number(5e-4, 1e-12, 1)
    epochs: int = _number(5, 1)
    batch: int = _number(32, 2)
    size: int = _number(224, 64, 224)
    seed: int = _number(0, 0)


Settings = AnalyticSettings | KnnSettings | RecallSettings | LwfSettings

PRESETS: dict[str, Settings] = {
    "analytic": AnalyticSettings(),
    "recall": RecallSettings(
        layers=1,
        width=8,
        activation="identity",
        lambda_=0.001,
        rate=0.003,
        base_epochs=30,
        epochs=30,
        dreams=256,
        votes=5,
    ),
    "recall-core50": RecallSettings(
        backbone="resnet50",
        activation="siren",
        first_omega=2.13,
        hidden_omega=0.017,
        loss="regression",
        lambda_=0.04,
        rate=9.35e-4,
        q=0.856,
        base_epochs=5,
        epochs=6,
    ),
    "recall-hows": RecallSettings(
        backbone="inception_resnet_v2",
        augmentations=1,
        activation_first=True,
        variance=True,
        lambda_=0.0009,
        rate=2.19e-4,
        q=0.25,
        base_epochs=3,
        epochs=4,
    ),
    "naive": RecallSettings(heads=False, layers=3, width=2048, loss="naive", rate=3e-4, base_epochs=10, epochs=10),
    "knn": KnnSettings(),
    "lwf": LwfSettings(),
}


def settings_named(name: str) -> Settings:
    preset = name.partition(":")[0]
    if preset not in PRESETS:
        raise InputError(f"There is no learner {preset!r}: choose one of {', '.join(PRESETS)}.")
    known = {each.name.rstrip("_"): each for each in fields(PRESETS[preset])}
    changes = written_settings(name)
    if strangers := [key for key in changes if key not in known]:
        raise InputError(f"The learner {preset} has no setting {strangers[0]!r}. It has: {', '.join(known) or 'none'}.")
    return replace(PRESETS[preset], **{known[key].name: _value(key, text, known[key]) for key, text in changes.items()})


def written_settings(name: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in name.partition(":")[2].split(",") if pair.strip())
    return {key.strip(): text.strip() for key, _, text in pairs}


def name_with(name: str, changes: dict[str, Any]) -> str:
    texts = {key: f"{value:.3g}" if isinstance(value, float) else str(value).lower() for key, value in changes.items()}
    pairs = ",".join(f"{key}={text}" for key, text in (written_settings(name) | texts).items())
    return f"{name.partition(':')[0]}:{pairs}"


def _value(key: str, text: str, setting: Field) -> Any:
    if "range" not in setting.metadata:
        choices = setting.metadata.get("choices", ("true", "false"))
        if text.lower() not in choices:
            raise InputError(f"The setting {key} is {text!r}: choose one of {', '.join(choices)}.")
        return text.lower() == "true" if setting.type is bool else text.lower()
    least, most = setting.metadata["range"]
    try:
        number = int(text) if setting.type is int else float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        kind = "whole number" if setting.type is int else "number"
        raise InputError(f"The setting {key} is {text!r}, and must be a {kind} from {least:g} to {most:g}.")
    return number
