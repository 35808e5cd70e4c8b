"""The solving thread, and the one that publishes the map so that solving need not wait."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from robust_backend.ros.outputs.solved import MapOutputs
from robust_backend.stream.pipeline import Pipeline
from robust_backend.stream.solving.solution import Solution

T = TypeVar("T")

_THREAD_NAME = "solver"
_BATCH_SECONDS = 0.05  # of solving between two chances to publish
_IDLE_SECONDS = 0.25  # between two looks for new viewers of the markers


def solver_is_busy(patience: float) -> bool:
    """Whether a stopped worker's thread still runs after that many seconds."""
    threads = [thread for thread in threading.enumerate() if thread.name == _THREAD_NAME]
    for thread in threads:
        thread.join(patience)
    return any(thread.is_alive() for thread in threads)


class Worker:
    """Solves and publishes the map, from `start` until `stop`."""

    def __init__(
        self, pipeline: Pipeline, outputs: MapOutputs, on_fault: Callable[[Exception], None]
    ) -> None:
        self._solver = pipeline.solver
        self._outputs = outputs
        self._on_fault = on_fault
        self._finished: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._taking, self._publishing = threading.Lock(), threading.Lock()
        self._publisher = ThreadPoolExecutor(1, "map")
        self._active = False
        # A daemon, because compiling cannot be interrupted and must not hold up Ctrl-C.
        self._thread = threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def set_active(self, active: bool) -> None:
        """Once this returns with False, nothing more is published. Solving goes on."""
        with self._taking, self._publishing:
            self._active = active
        self._solver.wake()

    def stop(self) -> None:
        """Let the thread end after its present step. Its input is in the database already."""
        self._stopping.set()
        self.set_active(False)

    def published(self, future: Future[T]) -> Future[T]:
        """The same outcome, given only when the map as it then stands has been published."""
        later: Future[T] = Future()

        def pass_on() -> None:
            if (error := future.exception()) is not None:
                later.set_exception(error)
            else:
                later.set_result(future.result())

        def enqueue(_: Future[T]) -> None:
            self._finished.put(pass_on)
            self._solver.wake()

        future.add_done_callback(enqueue)
        return later

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.is_set():
            try:
                self._solver.wait(pause)
                self._solver.work(_BATCH_SECONDS)
                pause = self._publish()
            except Exception as error:
                if isinstance(error, MemoryError):  # the solver must not be used again
                    self._stopping.set()
                self._on_fault(error)
                self._stopping.wait(_IDLE_SECONDS)
        self._publisher.shutdown()

    def _publish(self) -> float:
        """Publish what is due, and return how long the thread may then sleep."""
        callbacks = [self._finished.get() for _ in range(self._finished.qsize())]
        solution = None
        try:
            with self._taking:
                if not self._active:
                    return _IDLE_SECONDS
                self._outputs.publish_events()
                due = self._outputs.seconds_until_due()
                if callbacks or (due == 0.0 and not self._publishing.locked()):
                    solution = self._outputs.take_map()
                return min(due or _IDLE_SECONDS, _IDLE_SECONDS)
        finally:
            if solution is not None or callbacks:
                self._publisher.submit(self._publish_map, solution, callbacks)

    def _publish_map(self, solution: Solution | None, callbacks: list[Callable[[], None]]) -> None:
        try:
            with self._publishing:
                if solution is not None and self._active:
                    self._outputs.publish_map(solution)
                elif solution is not None:
                    self._outputs.mark_due()
        except Exception as error:
            self._on_fault(error)
        finally:
            for callback in callbacks:
                callback()
