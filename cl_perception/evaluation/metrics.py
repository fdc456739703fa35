"""Measures of how well scores tell right from wrong."""

import numpy as np

from cl_perception.arrays import Floats, Mask

CALIBRATION_BINS = 10


def auroc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive outscores a negative, with a tie as half."""
    negatives = np.sort(scores[~positive])
    below = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right")) / 2
    return float(below / (len(negatives) * positive.sum())) if len(negatives) and positive.any() else np.nan


def calibration_error(scores: Floats, right: Mask) -> float:
    bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores)) if len(scores) else np.nan


def percent(hits: Mask) -> float:
    return 100 * float(hits.mean()) if len(hits) else np.nan
