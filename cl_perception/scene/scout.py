"""Runs the search beside a stream of frames, as often as the picture changes and the cores allow."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from cl_perception.arrays import Floats
from cl_perception.boxes import Box
from cl_perception.results import Detection
from cl_perception.scene.motion import Sketch
from cl_perception.scene.namer import Look, Namer
from cl_perception.scene.regions import Frame
from cl_perception.scene.search import Dud, search

REST_S, REST_WITH_DEPTH_S = 0.05, 1.0
_CHANGED = 10  # grey levels, in any one block of the frame
_BLOCKS = (32, 24)


@dataclass(frozen=True)
class Report:
    looks: list[Look]
    sketch: Sketch  # of the frame that was searched
    namer: Namer
    time_s: float
    left_alone: Collection[int] = ()  # the tracks that were known, and so not looked for


class Scout:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "search")
        self._running: Future[Report] | None = None
        self._last: tuple[Namer, Floats] | None = None
        self._duds: tuple[Sketch, list[Dud]] | None = None  # the frame that their boxes lie in; oldest first
        self._finished_s = self._depth_s = -np.inf
        self._urged = self._doubted = self._skipped_duds = False

    def close(self) -> None:
        self._thread.shutdown()

    def go_blind(self) -> None:
        self._running = self._last = self._duds = None

    def urge(self) -> None:
        """Search the next frame, changed or not."""
        self._urged = True

    def doubt(self) -> None:
        """An object has been lost, so the last search no longer tells all, though the picture be the same."""
        self._doubted = True

    def offer(self, frame: Frame, sketch: Sketch, namer: Namer, known: Sequence[Detection], unasked: bool) -> None:
        self._depth_s = self._depth_s if frame.depth_m is None else frame.time_s
        rest_s = REST_S if frame.time_s - self._depth_s > REST_WITH_DEPTH_S else REST_WITH_DEPTH_S
        due = self._urged or self._last is None or namer is not self._last[0]
        if self._running or not (self._urged or (unasked and (due or time.monotonic() - self._finished_s >= rest_s))):
            return
        blocks = cv2.resize(frame.image[::2, ::2], _BLOCKS, interpolation=cv2.INTER_AREA).astype(np.float32)
        changed = self._doubted or (self._last and np.abs(blocks - self._last[1]).max() > _CHANGED)
        if due or changed or self._skipped_duds:
            if due or not changed:  # the last search before a rest leaves nothing out
                self._duds = None
            self._last, self._urged, self._doubted = (namer, blocks), False, False
            self._running = self._thread.submit(self._search, frame, sketch, namer, known)

    def collect(self) -> Report | None:
        if not (self._running and self._running.done()):
            return None
        finished, self._running = self._running, None
        return finished.result()

    def _search(self, frame: Frame, sketch: Sketch, namer: Namer, known: Sequence[Detection]) -> Report:
        namer.backbone.give_way()
        old_duds = self._carried_duds(sketch)
        looks, new_duds = search(frame.image, namer, known, old_duds)
        self._duds, self._skipped_duds = (sketch, old_duds + new_duds), bool(old_duds)
        self._finished_s = time.monotonic()
        return Report(looks, sketch, namer, frame.time_s, {each.track_id for each in known})

    def _carried_duds(self, sketch: Sketch) -> list[Dud]:
        """All but the oldest, which gets another chance."""
        if self._duds is None or self._duds[0].shape != sketch.shape:
            return []
        earlier, duds = self._duds[0], self._duds[1][1:]
        places = earlier.carry([dud.box for dud in duds], sketch)
        return [dud._replace(box=Box.rounded(place)) for dud, place in zip(duds, places, strict=True)]
