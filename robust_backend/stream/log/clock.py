"""A robot's clock may step. The graph's time for that robot only goes forward."""

from __future__ import annotations

import math
from bisect import bisect_left

from robust_backend.stream.log.records import ClockStep


class Clock:
    """Converts between readings, which messages carry, and the times that records hold.

    The two are equal until the first step.
    """

    def __init__(self) -> None:
        self.steps: list[ClockStep] = []

    @property
    def offset(self) -> int:
        """What turns a reading of the present into a time."""
        return self.steps[-1].offset if self.steps else 0

    def reading(self, time: int) -> int:
        """What the clock showed at a time."""
        count = bisect_left(self.steps, time, key=lambda step: step.since)
        return time - self.steps[count - 1].offset if count else time

    def times(self, reading: int, start: int, end: int) -> list[int]:
        """Every time from `start` to `end` at which the clock showed a reading, oldest first."""
        offsets = [0, *(step.offset for step in self.steps)]
        firsts = [-math.inf, *(step.since + 1 for step in self.steps)]
        lasts = [*(step.since for step in self.steps), math.inf]
        return [
            reading + offset
            for offset, first, last in zip(offsets, firsts, lasts)
            if max(first, start) <= reading + offset <= min(last, end)
        ]
