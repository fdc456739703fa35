import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_perception.evaluation.metrics import auroc, calibration_error
from cl_perception.learners.summaries import PooledScatter, scatter

SCORES = st.lists(st.sampled_from([0, 0.2, 0.5, 0.9, 1]), min_size=1, max_size=12)


@given(SCORES, SCORES)
def test_auroc_is_the_share_of_pairs_in_order(positives, negatives):
    pairs = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    scores = np.array(positives + negatives)
    assert auroc(scores, np.arange(len(scores)) < len(positives)) == pytest.approx(np.mean(pairs))


def test_calibration_error_of_a_small_case():
    scores, right = np.array([0.9, 1.0, 0.2, 0.2]), np.array([True, False, False, False])
    assert calibration_error(scores, right) == pytest.approx(0.5 * abs(0.95 - 0.5) + 0.5 * 0.2)


@given(st.integers(2, 300), st.integers(2, 200))
def test_whitening_by_all_directions_undoes_the_covariance(count, dimensions):
    vectors = np.random.default_rng(count).standard_normal((count, dimensions))
    pooled = PooledScatter()
    pooled.add(*scatter(vectors, dimensions), weight=3)
    covariance = np.cov(vectors.T, bias=True)
    shrunk = 0.7 * covariance + 0.3 * np.trace(covariance) / dimensions * np.eye(dimensions)
    matrix = pooled.whitening(np.zeros(dimensions), 0.3).matrix
    assert np.allclose(matrix.T @ shrunk @ matrix, np.eye(dimensions), atol=1e-3)
