"""The node's log."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Sequence
from typing import Any

from robust_backend.stream.status import ERROR, Problem

_FAULT_PERIOD = 10.0  # seconds between two tracebacks


class Log:
    """Callable as `log(level, text)` from any thread, as the pipeline wants it."""

    def __init__(self, logger: Any) -> None:
        self.faults = 0
        self.out_of_memory = False
        self.last_fault = ""
        self.last_fault_time = -math.inf
        self._logger = logger
        self._problems: set[Problem] = set()

    def __call__(self, level: str, text: str) -> None:
        # rclpy ties a severity to each line that logs, so these cannot be one call.
        if level == "error":
            self._logger.error(text)
        elif level == "warning":
            self._logger.warning(text)
        else:
            self._logger.info(text)

    def problems(self, present: Sequence[Problem]) -> None:
        """Log each problem when it appears, and not again while it lasts."""
        for level, text in dict.fromkeys(present):
            if (level, text) not in self._problems:
                self("error" if level == ERROR else "warning", text)
        self._problems = set(present)

    def fault(self, error: Exception) -> None:
        """Record an exception that nothing expected."""
        self.out_of_memory |= isinstance(error, MemoryError)
        self.faults += 1
        self.last_fault = f"{type(error).__name__}: {error}"
        self.last_fault_time = time.monotonic()
        text = "".join(traceback.format_exception(error))
        self._logger.error(f"Internal error:\n{text}", throttle_duration_sec=_FAULT_PERIOD)
