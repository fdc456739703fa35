"""What both actions share: a goal runs on a thread of its own, and always ends with a code and a message."""

import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from cl_perception import errors
from cl_perception.ros.worker import Worker

Work = Callable[[Any, Any, threading.Event, Callable[[Any], None]], None]  # goal, result, cancelled, give feedback

MOST_GOALS = 64  # at once; more wait their turn
_CODES: dict[type, str] = {
    errors.InputError: "INVALID_GOAL",
    errors.BusyError: "BUSY",
    errors.NoCameraError: "NO_CAMERA",
    errors.NoObjectError: "NO_OBJECT",
    errors.NotFoundError: "NOT_FOUND",
    errors.TimedOutError: "TIMEOUT",
    errors.CancelledError: "CANCELED",
    errors.StoreError: "STORAGE_FAILED",
    errors.NotActiveError: "NOT_ACTIVE",
}


class GoalServer:
    """Accepts every goal, since a rejected one can give no reason."""

    def __init__(self, node: Node, action: Any, name: str, work: Work) -> None:
        self._node, self._action, self._work = node, action, work
        self._running: dict[bytes, tuple[threading.Event, Future]] = {}
        self._worker = Worker(node, MOST_GOALS)
        self._server = ActionServer(
            node, action, name, self._execute, cancel_callback=self._cancel, callback_group=ReentrantCallbackGroup()
        )

    @property
    def is_idle(self) -> bool:
        return not self._running

    def stop_all(self) -> None:
        for cancelled, _ in self._running.values():
            cancelled.set()
        wait([work for _, work in self._running.values()])

    async def _execute(self, handle: ServerGoalHandle) -> Any:
        key, cancelled = bytes(handle.goal_id.uuid), threading.Event()
        if handle.is_cancel_requested:
            cancelled.set()
        work = self._worker.submit(self._run, handle, cancelled)
        self._running[key] = cancelled, work
        result = await self._worker.outcome(work)
        if result.success:
            handle.succeed()  # also when a cancel came too late
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        del self._running[key]
        return result

    def _cancel(self, handle: ServerGoalHandle) -> CancelResponse:
        if running := self._running.get(bytes(handle.goal_id.uuid)):
            running[0].set()
        return CancelResponse.ACCEPT

    def _run(self, handle: ServerGoalHandle, cancelled: threading.Event) -> Any:
        result = self._action.Result()
        try:
            self._work(handle.request, result, cancelled, handle.publish_feedback)
            result.success = True
        except Exception as error:
            code = _CODES.get(type(error), "INTERNAL_ERROR")
            result.error_code, result.message = getattr(result, code), str(error) or repr(error)
            if code == "INTERNAL_ERROR":
                self._node.get_logger().error(traceback.format_exc())
        return result
