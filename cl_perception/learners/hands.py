"""An object is often taught in a hand, and the empty hand must not be taken for it afterwards."""

import numpy as np

from cl_perception.arrays import Floats
from cl_perception.features.recipes import COLOURS

_MOSTLY_SKIN = 0.7


def doubt_of_hand(features: Floats, lesson_modes: Floats) -> float:
    """In log-odds. Wood and fruit have the hues of skin too, but then so had their lesson."""
    surplus = _skin_shares(features[None])[0] - max(_skin_shares(lesson_modes).max(), _MOSTLY_SKIN)
    return 20 * max(0.0, float(surplus))


def _skin_shares(features: Floats) -> Floats:
    """From the palette's bins, by two hues and brightness. Every brightness counts, and so every skin tone."""
    histograms = np.square(features[:, COLOURS]).reshape(len(features), 11, 11, -1)
    return histograms[:, 5:8, 4:8].sum((1, 2, 3)) / (histograms.sum((1, 2, 3)) + 1e-9)
