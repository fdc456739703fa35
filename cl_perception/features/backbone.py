"""The frozen backbone: crops and tiles in, features out, spread over the cores."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from cl_perception.arrays import Floats, Pixels
from cl_perception.errors import InputError, SetupError
from cl_perception.features.crops import Crop, cut
from cl_perception.features.devices import open_runtime
from cl_perception.features.recipes import CROP_PX, TILE_CELLS, Recipe
from cl_perception.features.scenery import empty_surfaces

MOST_DEFAULT_THREADS = 8
_BACKGROUND_NICENESS = 10


class Backbone:
    def __init__(self, recipe: Recipe, device: str = "auto", threads: int | None = None) -> None:
        if threads is not None:
            _limit_libraries(threads)
        self.recipe = recipe
        self.threads = threads or min(os.cpu_count() or 1, MOST_DEFAULT_THREADS)
        self._cache = _cache_folder(recipe)
        self._runtime = open_runtime(recipe, device, self._cache)
        self.device = self._runtime.device
        self.runs = 0  # crops and tiles so far
        self._helpers = ThreadPoolExecutor(self.threads, "backbone")
        self._this_thread = threading.local()
        # Work handed to this yields to recognition.
        self.background = ThreadPoolExecutor(self.threads, "lesson", self._enter_background)

    def close(self) -> None:
        self.background.shutdown(cancel_futures=True)
        self._helpers.shutdown()

    def give_way(self) -> None:
        """From now on, the calling thread's work runs in the background."""
        self._this_thread.map = self.background.map

    def describe(self, crops: Sequence[Crop]) -> tuple[Floats, Floats]:
        """Each crop's unit feature vector, and a coarse map of the log-odds that a place lies on the object."""
        features, odds = self._run("describer", Crop.network_inputs, crops)
        return features, odds

    def scan(self, tiles: Sequence[Pixels]) -> Floats:
        """A feature vector for each cell of each tile: tiles x rows x columns x features."""
        (cells,) = self._run("scanner", lambda tile: {"pixels": tile}, tiles)
        return cells.reshape(len(tiles), TILE_CELLS, TILE_CELLS, -1)

    @cached_property
    def emptiness(self) -> Floats:
        """The features of surfaces with nothing on them."""
        path = self._cache / f"emptiness-{self.device}.npy"
        if not path.exists():
            features, _ = self.describe([cut(surface) for surface in empty_surfaces(CROP_PX)])
            with tempfile.NamedTemporaryFile(dir=self._cache, delete=False) as file:
                np.save(file, features)
            Path(file.name).replace(path)
        return np.load(path)

    def _run(self, network: str, prepare: Callable[..., dict[str, Floats]], items: Sequence) -> list[Floats]:
        def run_batch(start: int) -> Sequence[Floats]:
            inputs = [prepare(item) for item in items[start : start + self._runtime.batch_size]]
            return self._runtime.run(network, {name: np.stack([each[name] for each in inputs]) for name in inputs[0]})

        self.runs += len(items)
        starts = range(0, len(items), self._runtime.batch_size)
        batches = getattr(self._this_thread, "map", map if len(starts) == 1 else self._helpers.map)(run_batch, starts)
        return [np.concatenate(output) for output in zip(*batches, strict=True)]

    def _enter_background(self) -> None:
        self._this_thread.map = map  # waiting for its own pool could block it for good
        if sys.platform == "linux":  # elsewhere niceness belongs to the whole process
            os.nice(_BACKGROUND_NICENESS)


def _limit_libraries(threads: int) -> None:
    if threads < 1:
        raise InputError(f"threads is {threads}, and must be at least 1.")
    cv2.setNumThreads(threads)
    threadpool_limits(threads)


def _cache_folder(recipe: Recipe) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "cl_perception" / recipe.fingerprint
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the cache {folder}: set XDG_CACHE_HOME to a writable folder.") from error
    return folder
