"""One robot's history, and where a moment in it lies among the keyframes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from robust_backend.errors import InputError
from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.poses import IDENTITY, Pose, flattened, interpolate
from robust_backend.stream.fields import SECOND, format_stamp
from robust_backend.stream.log.archive import Archive
from robust_backend.stream.log.clock import Clock
from robust_backend.stream.log.records import Frames, Keyframe
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally

STAMP_TOLERANCE = 1000
"""Nanoseconds. A time that went through a float is off by a few hundred."""
_HORIZON = 3600 * SECOND
_RECENT = 5 * SECOND  # a stamp that is no older than this is taken to mean the present


Replacement = tuple[int, Pose]
"""The digest of an edge's latest values, and the motion from its lower id to its higher."""


class DoubtfulTime(InputError):
    """A stamp that means no single moment, because the clock has stepped."""


class Place(NamedTuple):
    """A pose as a keyframe and the motion from it."""

    keyframe: Keyframe
    offset: Pose


class Track:
    """Keyframes in order of time, and the odometry between them."""

    def __init__(
        self,
        settings: StreamConfig,
        source: str,
        tally: Tally,
        replaced: Mapping[tuple[int, int], Replacement],
    ) -> None:
        self.source = source
        self.keyframes: list[Keyframe] = []
        self.forgotten = 0  # keyframes before those
        self.frames: list[Frames] = []
        self.archive = Archive(tally)
        self.newest: tuple[int, Pose] | None = None
        self.doubtful = False
        self.ignores_edges = False
        self.clock = Clock()
        self._dimension = settings.dimension
        self._lead = round(settings.clock_jump * SECOND)  # by which a message may precede odom
        self._stamps: list[int] = []
        self._replaced = replaced

    def add_keyframe(self, keyframe: Keyframe) -> None:
        """Insert a keyframe at its time."""
        index = bisect_right(self._stamps, keyframe.stamp)
        self._stamps.insert(index, keyframe.stamp)
        self.keyframes.insert(index, keyframe)
        self.source = keyframe.source
        self.doubtful = False

    def forget_all_but(self, count: int) -> list[Keyframe]:
        """Keep only the newest keyframes, and the odometry since. Returns the others."""
        older = self.keyframes[:-count]
        del self.keyframes[:-count], self._stamps[:-count]
        self.forgotten += len(older)
        self.archive.forget_before(self._stamps[0])
        return older

    def now(self) -> int | None:
        """The latest time at which the robot's pose is known."""
        return max([*self._stamps[-1:], *(self.newest or ())[:1]], default=None)

    def time_of_input(self, reading: int) -> int:
        """The time of a message's own stamp. After a step of the clock, the latest that fits."""
        if not self.clock.steps:
            return reading
        has_odom = self.newest is not None and self.newest[0] > self.clock.steps[-1].since
        times = self._times(reading, self._lead if has_odom else _HORIZON)
        return times[-1] if times else reading + self.clock.offset

    def time_of_name(self, reading: int) -> int:
        """The time that a closure names. Raises `DoubtfulTime`."""
        if not self.clock.steps:
            return reading
        times, present = self._times(reading, self._lead), reading + self.clock.offset
        if len(times) == 1:
            return times[0]
        if present > max(self.clock.steps[-1].since, (self.now() or 0) - _RECENT) and (
            not times or present in times
        ):
            return present
        shown = "more than once; name the keyframe by its id" if times else "at no recorded time"
        raise DoubtfulTime(f"the clock has stepped, and showed {format_stamp(reading)} {shown}")

    def _times(self, reading: int, lead: int) -> list[int]:
        start = min([*self._stamps[:1], *(frames.stamp for frames in self.frames[:1])], default=0)
        return self.clock.times(reading, start - STAMP_TOLERANCE, (self.now() or 0) + lead)

    def settled_until(self) -> int | None:
        """The time up to which no more keyframes will come."""
        if not self.keyframes:
            return None
        from_odom = self.source == "odom" and self.newest is not None
        return STAMP_TOLERANCE + (self.newest[0] if from_odom and self.newest else self._stamps[-1])

    def keyframe_at(self, stamp: int) -> Keyframe | None:
        """The last keyframe up to a time, or None if that is still to come.

        Raises `InputError` for a time at which the robot's pose will never be known.
        """
        end = self.settled_until()
        if end is None or end < stamp < end + _HORIZON:
            return None
        index = bisect_right(self._stamps, stamp + STAMP_TOLERANCE) - 1
        if index < 0 or stamp > end:
            span = f"{self._format(self._stamps[0])} to {self._format(end - STAMP_TOLERANCE)}"
            raise InputError(f"{self._format(stamp)} is not within {span}")
        keyframe = self.keyframes[index]
        following = self.keyframes[index + 1 : index + 2]
        unlinked = self.source != "odom" and following and following[0].starts
        if stamp > keyframe.stamp + STAMP_TOLERANCE and (
            unlinked or self._broken(keyframe.stamp, stamp - STAMP_TOLERANCE)
        ):
            raise InputError(f"{self._format(stamp)} falls in a break in the odometry")
        return keyframe

    def place_ahead(self, stamp: int) -> Place | None:
        """For a time after the last keyframe, if `odom` leads there from it without a break."""
        for last in self.keyframes[-1:]:
            if self.odometry_at(last.stamp) and self.odometry_at(stamp):
                return None if self._broken(last.stamp, stamp) else self.place(last, stamp)
        return None

    def place(self, keyframe: Keyframe, stamp: int) -> Place:
        """Follow the odometry from `keyframe_at(stamp)` to that time."""
        if stamp <= keyframe.stamp + STAMP_TOLERANCE:
            return Place(keyframe, IDENTITY)
        start, end = self.odometry_at(keyframe.stamp), self.odometry_at(stamp)
        if start is None or end is None:
            start, end = keyframe.pose, self._between_keyframes(keyframe, stamp)
        offset = between(flattened(start, self._dimension), flattened(end, self._dimension))
        return Place(keyframe, offset)

    def odometry_at(self, stamp: int) -> Pose | None:
        """The pose in the unbroken frame, if samples span that time."""
        if self.newest is None or not stamp - self.frames[0].stamp + STAMP_TOLERANCE >= 0:
            return None
        if stamp > self.newest[0] + STAMP_TOLERANCE:
            return None
        pose = self.archive.pose_at(max(stamp, self.frames[0].stamp))
        # The latest samples of a robot that stands still are not in the archive yet.
        if pose is None and stamp > self.newest[0] - SECOND:
            return self.newest[1]
        return pose

    def _format(self, stamp: int) -> str:
        return format_stamp(self.clock.reading(stamp))

    def _broken(self, start: int, end: int) -> bool:
        """Whether a break in `odom` touches the time between two stamps."""
        index = bisect_right(self.frames, start, key=lambda frames: frames.stamp)
        return 0 < index < len(self.frames) and self.frames[index].since < end

    def _between_keyframes(self, keyframe: Keyframe, stamp: int) -> Pose:
        index = bisect_right(self._stamps, stamp)
        if index == len(self._stamps):
            return keyframe.pose
        following = self.keyframes[index]
        share = (stamp - keyframe.stamp) / (following.stamp - keyframe.stamp)
        end, ids = following.pose, sorted((keyframe.id, following.id))
        if replacement := self._replaced.get((ids[0], ids[1])):
            motion = replacement[1]
            end = compose(keyframe.pose, motion if keyframe.id == ids[0] else inverse(motion))
        return interpolate(keyframe.pose, end, share)
