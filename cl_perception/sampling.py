"""Takes fewer of something, without favouring its start or its end."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly(items: Sequence[Item], most: int | None) -> list[Item]:
    """From the first to the last, and none twice. Without a limit, all of them."""
    count = min(most or len(items), len(items))
    return [items[i] for i in np.linspace(0, len(items) - 1, count).round().astype(int)]
