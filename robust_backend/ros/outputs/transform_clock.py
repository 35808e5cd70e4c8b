"""The stamps of the map to odom transform. Times are nanoseconds. This module needs no ROS."""

from __future__ import annotations

from robust_backend.stream.fields import SECOND

_LONGEST_DELAY = 5 * SECOND  # odometry further than this from the node's time is on another clock
_PLAINLY_WRONG = 60 * SECOND  # no delay explains this, even in a fast simulation


class TransformClock:
    """Dates transforms so that lookups succeed both at the present and at the odometry's stamps.

    The stamp is the node's time plus a tolerance. When the odometry is on another clock (a bag
    played without `use_sim_time`, or simulated time before the first `/clock`), the rest of the
    TF tree is on that clock too, so the stamp follows the odometry instead.
    """

    def __init__(self, tolerance: int) -> None:
        self.lag: int | None = None  # of the newest odometry behind the node's clock, if it ran
        self._tolerance = tolerance
        self._odometry = 0
        self._last: int | None = None

    @property
    def disagrees(self) -> bool:
        return self.lag is not None and abs(self.lag) > _PLAINLY_WRONG

    def observe(self, stamp: int, now: int) -> None:
        """Note an odometry message with that stamp, received at `now`."""
        self._odometry = stamp
        self.lag = now - stamp if now else None

    def next_stamp(self, now: int) -> int | None:
        """None when time has not moved on, since tf2 complains of a repeated stamp."""
        stamp = max(self._present(now), 0) + self._tolerance
        if self._last is not None and 0 <= self._last - stamp < SECOND:
            return None
        self._last = stamp
        return stamp

    def _present(self, now: int) -> int:
        if self.lag is None:
            self.observe(self._odometry, now)
        if self.lag is None:
            return self._odometry
        return now - (self.lag if abs(self.lag) > _LONGEST_DELAY else min(self.lag, 0))
