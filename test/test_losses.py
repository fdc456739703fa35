"""Each expected value is worked out from the papers' equations, with plain arithmetic."""

from math import log

import pytest
import torch

from cl_perception.learners.lwf import lwf_loss
from cl_perception.learners.recall.losses import Batch, recall_loss
from cl_perception.learners.settings import LwfSettings, RecallSettings

# Two rows. Outputs 0 and 1 are old, 2 and 3 are new, and the rows show 2 and 3.
OUTPUTS = [[0.0, log(2), log(3), log(4)], [log(4), log(8), 0.0, log(3)]]
RECONSTRUCTION = [[1.0, log(2)], [log(4), log(8) - 2]]
ALPHA = ((1 + 0) / 2 + (0 + 4) / 2) / 2
BETA = (-log(3 / 7) / 2 - log(3 / 4) / 2) / 2
GAMMA = (-log(3 / 10) / 4 - log(3 / 16) / 4) / 2
# Each old output lies log(2) from its mean, so its variance is log(2) squared.
ALPHA_BY_VARIANCE = ALPHA / log(2) ** 4
# Clipped, the rows are 0, log(2), 1, 1 and 1, 1, 0, 1.
CLIPPED_BETA = ((0 + 1) / 2 + (0 + 0) / 2) / 2
CLIPPED_GAMMA = ((log(2) ** 2 + 1) / 4 + (1 + 1) / 4) / 2


def parts_of(outputs, targets, reconstruction, taught, **settings):
    kept = [output for output in range(len(outputs[0])) if output not in taught]
    batch = Batch(torch.tensor(targets), torch.tensor(reconstruction), torch.tensor(taught), torch.tensor(kept).long())
    parts = recall_loss(torch.tensor(outputs), batch, RecallSettings(lambda_=0.5, **settings))
    return {name: float(part) for name, part in parts.items()}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"alpha": ALPHA, "beta": BETA, "gamma": GAMMA}),
        ({"gamma": False}, {"alpha": ALPHA, "beta": BETA}),
        ({"variance": True}, {"alpha": ALPHA_BY_VARIANCE, "beta": BETA, "gamma": GAMMA}),
        ({"loss": "regression"}, {"alpha": ALPHA, "beta": CLIPPED_BETA, "gamma": CLIPPED_GAMMA}),
        ({"loss": "naive"}, {"gamma": (-log(3 / 10) - log(3 / 16)) / 2}),
    ],
)
def test_a_later_sequence(settings, expected):
    total = 0.5 * expected.get("alpha", 0) + expected.get("beta", 0) + expected.get("gamma", 0)
    assert parts_of(OUTPUTS, [2, 3], RECONSTRUCTION, [2, 3], **settings) == pytest.approx(expected | {"total": total})


@pytest.mark.parametrize(("loss", "gamma"), [("classification", GAMMA), ("regression", CLIPPED_GAMMA)])
def test_the_first_sequence_has_only_gamma(loss, gamma):
    parts = parts_of(OUTPUTS, [2, 3], [[], []], [0, 1, 2, 3], loss=loss, gamma=False)
    assert parts == pytest.approx({"gamma": gamma, "total": gamma})


def test_a_replayed_category_counts_as_much_as_the_new_one():
    outputs = [[0.0, log(3)], [0.0, log(3)], [0.0, 0.0]]
    gamma = (-log(3 / 4) / 2 - log(1 / 2) / 2) / 2
    expected = {"alpha": 1, "beta": 0, "gamma": gamma, "total": 0.5 + gamma}
    assert parts_of(outputs, [1, 1, 0], [[1.0], [-1.0]], [1]) == pytest.approx(expected)


def test_a_constant_output_is_not_divided_by_zero():
    assert parts_of([[1.0, 0.0]], [1], [[1.0]], [1], variance=True)["alpha"] == 0


def test_lwf():
    # Halved, the recorded outputs give the chances 1/4 and 3/4, and the new ones 2/3 and 1/3.
    outputs, recorded = torch.tensor([[log(4), 0.0, log(5)]]), torch.tensor([[0.0, log(9)]])
    old, new = -log(2 / 3) / 4 - 3 * log(1 / 3) / 4, -log(5 / 10)
    for known, expected in (2, {"old": old, "new": new, "total": 3 * old + new}), (0, {"new": new, "total": new}):
        parts = lwf_loss(outputs, recorded[:, :known], torch.tensor([2]), LwfSettings(lambda_=3, temperature=2))
        assert {name: float(part) for name, part in parts.items()} == pytest.approx(expected)
