"""Counts of what was dropped or repaired, by cause, with a throttled log."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Callable

from robust_backend.stream.status import WARN, Diagnostic

Log = Callable[[str, str], None]
"""Takes a level (`info`, `warning` or `error`) and a line of text."""

EVENT_LIMIT = 10_000
_QUIET_SECONDS = 10.0


def no_log(level: str, text: str) -> None:
    """Discard a line."""


class Tally:
    """Causes are a fixed set of phrases, so the counts stay small. Particulars go in `detail`."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.counts: Counter[str] = Counter()
        self.events: deque[Diagnostic] = deque(maxlen=EVENT_LIMIT)
        self._logged: dict[str, float] = {}
        self._latest = (-math.inf, "")

    def count(self, cause: str, detail: str = "", level: str = "warning") -> None:
        """Count one case. Each cause is logged at most once in ten seconds."""
        self.counts[cause] += 1
        now = time.monotonic()
        text = f"{cause} ({detail})" if detail else cause
        if level != "info":
            self._latest = (now, text)
        quiet = math.inf if level == "info" else _QUIET_SECONDS
        if cause not in self._logged or now - self._logged[cause] > quiet:
            self._logged[cause] = now
            self.log(level, f"{text}; {self.counts[cause]} so far")

    def refuse(self, role: str, parent: str, child: str, cause: str, detail: str = "") -> None:
        """Count a constraint that never reaches the graph, and make an edge event of it."""
        name = f"{role} {parent[:80]} -> {child[:80]}"
        self.count(f"{role} refused: {cause}", f"{name}: {detail}" if detail else name)
        reason = f"{cause}: {detail}" if detail else cause
        values = {"from": parent[:80], "to": child[:80], "status": "invalid", "reason": reason}
        self.events.append(Diagnostic(WARN, name, f"invalid: {reason}", values))

    def trouble(self) -> str | None:
        """The latest warning or error, if it is recent."""
        when, text = self._latest
        return text if time.monotonic() - when < _QUIET_SECONDS else None
