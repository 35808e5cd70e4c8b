"""`~/optimize`, `~/save` and `~/reset`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from rclpy import task
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_srvs.srv import Trigger

from robust_backend.errors import BackendError
from robust_backend.ros.session import Session
from robust_backend.stream.outputs.diagnostics import describe_solution

T = TypeVar("T")


class Services:
    """The services are coroutines: the executor carries on while one waits for another thread."""

    def __init__(self, node: Node, active_session: Callable[[], Session | None]) -> None:
        self._active_session = active_session
        self._wake = node.create_guard_condition(lambda: None)
        jobs = {"optimize": self._optimize, "save": self._save, "reset": self._reset}
        group = ReentrantCallbackGroup()
        for name, job in jobs.items():
            node.create_service(Trigger, f"~/{name}", self._handler(job), callback_group=group)

    def _handler(self, job: Callable[[Session], Awaitable[str]]) -> Any:
        async def handle(_: Any, response: Any) -> Any:
            try:
                session = self._active_session()
                if session is None:
                    raise BackendError("the node is not active")
                session.catch_up()
                response.message, response.success = await job(session), True
            except Exception as error:  # the caller gets the reason, whatever it is
                response.message, response.success = str(error) or repr(error), False
            return response

        return handle

    async def _optimize(self, session: Session) -> str:
        solution = await self._outcome(session.worker.published(session.pipeline.optimize()))
        return describe_solution(solution)

    async def _save(self, session: Session) -> str:
        solution = await self._outcome(session.pipeline.snapshot())
        return str(await self._outcome(session.saver.save(solution)))

    async def _reset(self, session: Session) -> str:
        rotation = session.pipeline.reset()
        kept = await self._outcome(rotation) if rotation else None
        return "Started a new graph" + (f". The old one is kept in {kept}" if kept else "")

    async def _outcome(self, future: Future[T]) -> T:
        signal: Any = task.Future()

        def finish(_: Future[T]) -> None:
            signal.set_result(None)
            self._wake.trigger()

        future.add_done_callback(finish)
        await signal
        return future.result()
