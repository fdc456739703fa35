"""Threads whose results a callback can await, so that the executor stays free."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import rclpy.task
from rclpy.node import Node


class Worker:
    def __init__(self, node: Node, threads: int = 1) -> None:
        self._node = node
        self.submit = ThreadPoolExecutor(threads, "worker").submit
        self._finished: SimpleQueue[rclpy.task.Future] = SimpleQueue()
        # A future completed from another thread would not wake the executor.
        self._wake = node.create_guard_condition(self._deliver)

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await self.outcome(self.submit(work, *arguments))

    async def outcome(self, work: Future) -> Any:
        def announce(_: Future) -> None:
            self._finished.put(done)
            self._wake.trigger()

        done: rclpy.task.Future = rclpy.task.Future(executor=self._node.executor)
        work.add_done_callback(announce)
        await done
        return work.result()

    def _deliver(self) -> None:
        while not self._finished.empty():
            self._finished.get().set_result(None)
