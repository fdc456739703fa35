"""The three-part loss: equations 5.1 to 5.13 of the thesis, each as the positive quantity that is minimised."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from cl_perception.learners.settings import RecallSettings
from cl_perception.learners.training import Tensors

LEAST_VARIANCE = 1e-3  # a constant output has none to divide by


@dataclass(frozen=True)
class Batch:
    """The sequence's own rows, then any that are replayed."""

    targets: Tensor
    reconstruction: Tensor  # the old network's outputs for the sequence's own rows
    taught: Tensor  # the sequence's outputs, ascending
    kept: Tensor  # the other outputs


def recall_loss(outputs: Tensor, batch: Batch, settings: RecallSettings) -> Tensors:
    own, parts = len(batch.reconstruction), {}
    three_parts = settings.loss != "naive" and own > 0 and len(batch.kept) > 0
    if three_parts:
        parts["alpha"] = _alpha(outputs[:own, batch.kept], batch.reconstruction[:, batch.kept], settings.variance)
        among_taught = torch.searchsorted(batch.taught, batch.targets[:own])
        parts["beta"] = _errors(outputs[:own, batch.taught], among_taught, settings.loss).mean()
    replays = own < len(outputs)
    if settings.gamma or replays or not three_parts:
        errors = _errors(outputs, batch.targets, settings.loss)
        # With replay each category counts alike, or the newest would outweigh all others.
        shares = 1 / batch.targets.bincount()[batch.targets] if replays else torch.ones_like(errors)
        parts["gamma"] = errors @ shares / shares.sum()
    total = settings.lambda_ * parts.get("alpha", 0) + parts.get("beta", 0) + parts.get("gamma", 0)
    return parts | {"total": torch.as_tensor(total)}


def _alpha(outputs: Tensor, reconstruction: Tensor, by_variance: bool) -> Tensor:
    variance = outputs.detach().var(0, correction=0).clamp(min=LEAST_VARIANCE) if by_variance else 1
    return ((outputs - reconstruction) / variance).square().mean()


def _errors(outputs: Tensor, targets: Tensor, form: str) -> Tensor:
    """Beta or gamma for each row."""
    if form == "regression":
        return (outputs.clamp(0, 1) - one_hot(targets, outputs.shape[1])).square().mean(1)
    return cross_entropy(outputs, targets, reduction="none") / (1 if form == "naive" else outputs.shape[1])
