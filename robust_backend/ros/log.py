"""The node's log."""

from __future__ import annotations

import math
import time
import traceback
from typing import Any

from robust_backend.stream.status import ERROR, Status

_FAULT_PERIOD = 10.0  # seconds between two tracebacks


class Log:
    """Callable as `log(level, text)` from any thread, as the pipeline wants it."""

    def __init__(self, logger: Any) -> None:
        self.faults = 0
        self.last_fault = ""
        self.last_fault_time = -math.inf
        self._logger = logger
        self._messages: dict[str, str] = {}

    def __call__(self, level: str, text: str) -> None:
        # rclpy ties a severity to each line that logs, so these cannot be one call.
        if level == "error":
            self._logger.error(text)
        elif level == "warning":
            self._logger.warning(text)
        else:
            self._logger.info(text)

    def status(self, status: Status) -> None:
        """Log a problem when it appears, and not again while it lasts."""
        if status.level and self._messages.get(status.name) != status.message:
            self("error" if status.level == ERROR else "warning", status.message)
        self._messages[status.name] = status.message

    def fault(self, error: Exception) -> None:
        """Record an exception that nothing expected."""
        self.faults += 1
        self.last_fault = f"{type(error).__name__}: {error}"
        self.last_fault_time = time.monotonic()
        text = "".join(traceback.format_exception(error))
        self._logger.error(f"Internal error:\n{text}", throttle_duration_sec=_FAULT_PERIOD)
