"""Does an odometry sample carry on from the one before?

A sample that does not is held until the next one shows what it was: a glitch, which is dropped,
a real change of pace, or a break.
"""

from __future__ import annotations

import math
from enum import Enum
from typing import Any, NamedTuple

from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance
from robust_backend.stream.fields import SECOND
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally

_TOP_SPEED = 100.0  # m/s
_ACCELERATION = 5.0  # m/s^2, for at most a second
_TURN_RATE = 10.0  # rad/s
_TURN_SLACK = 0.35  # rad
_AT_ORIGIN = 0.05  # m
_MEMORY = 2.0  # s for which a long step makes others plausible


class Sample(NamedTuple):
    """One odometry message. `frames` are the odometry frame and the body frame."""

    stamp: int
    pose: Pose
    frames: tuple[str, str]
    covariance: Any = None


class Step(Enum):
    """How a sample follows the one before. The values are the causes that are counted."""

    SMOOTH = "smooth"
    PAUSE = "pause"
    JOLT = "odom weakened: a small jump or an impossibly fast turn"
    JUMP = "odom starts a new segment: it jumped"
    RESET = "odom starts a new segment: it went back to its origin"
    GAP = "odom starts a new segment: the robot moved during a long silence"
    FRAME = "odom starts a new segment: its frames changed"


BREAKS = (Step.JUMP, Step.RESET, Step.GAP, Step.FRAME)


class Pace(NamedTuple):
    """The latest speed and interval, and the longest recent step."""

    speed: float
    interval: float
    step: float


class Continuity:
    """Screens one robot's samples."""

    def __init__(self, settings: StreamConfig, tally: Tally) -> None:
        self._settings = settings
        self._tally = tally
        self.last: Sample | None = None
        self._pace: Pace | None = None
        self._suspect: Sample | None = None
        self._dropped = 0  # since `last`, for their stamps: the clock may have stepped back

    def offer(self, sample: Sample) -> list[tuple[Sample, Step]]:
        """The samples that are now known to be real: none, this one, or a held one as well."""
        last, suspect = self.last, self._suspect
        if last is None:
            return [self.accept(sample, Step.SMOOTH)]
        if sample.stamp <= last.stamp or (suspect and sample.stamp == suspect.stamp):
            order = "out of order" if sample.stamp < last.stamp else "repeated"
            self._tally.count(f"odom dropped: stamp {order}")
            self._dropped += sample.stamp <= last.stamp and sample.pose != last.pose
            return []
        step = self._judge(last, sample, self._pace)
        self._suspect = None
        if suspect is not None:
            if self._confirms(last, suspect, sample, step):
                pace = self._pace_in_hindsight(last, suspect, sample)
                return [self.accept(suspect, self._judge(last, suspect, pace)), *self.offer(sample)]
            self._tally.count("odom dropped: a lone sample that fits neither neighbour")
        if step is Step.SMOOTH:
            return [self.accept(sample, step)]
        self._suspect = sample
        return []

    def accept(self, sample: Sample, step: Step) -> tuple[Sample, Step]:
        """Make a sample the latest."""
        if self.last is not None and step not in BREAKS:
            speed, interval, length = _pace_between(self.last, sample)
            if self._pace is not None:
                length = max(length, self._pace.step * math.exp(-interval / _MEMORY))
            self._pace = Pace(speed, interval, length)
        self.last, self._dropped = sample, 0
        return sample, step

    def _judge(self, last: Sample, sample: Sample, pace: Pace | None) -> Step:
        if sample.frames != last.frames:
            return Step.FRAME
        limit = self._settings.jump_distance
        interval = (sample.stamp - last.stamp) / SECOND
        length = distance(last.pose, sample.pose)
        if interval > self._settings.max_gap and length > limit:
            return Step.GAP
        if pace is None:
            paused = interval > self._settings.max_gap
            excess = length - _TOP_SPEED * interval
        else:
            paused = interval > max(self._settings.clock_jump, 3 * pace.interval)
            near = limit if paused else _AT_ORIGIN
            if length > 2 * pace.step + near and distance(sample.pose, IDENTITY) < near:
                return Step.RESET
            interval += min(
                self._dropped * pace.interval, self._settings.clock_jump + 2 * pace.interval
            )
            excess = length - 1.5 * max(pace.speed * interval, pace.step)
            excess -= _ACCELERATION * min(interval, 1.0) ** 2 / 2
        if excess > limit:
            return Step.JUMP
        if excess > limit / 4 or angle(last.pose, sample.pose) > (
            _TURN_SLACK + _TURN_RATE * interval
        ):
            return Step.JOLT
        return Step.PAUSE if paused else Step.SMOOTH

    def _confirms(self, last: Sample, suspect: Sample, sample: Sample, step: Step) -> bool:
        """Whether a sample carries on from the suspect, rather than from the one before it."""
        if sample.stamp < suspect.stamp or sample.frames != suspect.frames:
            return False
        onward = distance(suspect.pose, sample.pose) + angle(suspect.pose, sample.pose)
        back = distance(last.pose, sample.pose) + angle(last.pose, sample.pose)
        return onward <= back or (step is not Step.SMOOTH and onward < self._settings.jump_distance)

    def _pace_in_hindsight(self, last: Sample, suspect: Sample, sample: Sample) -> Pace | None:
        """The step after the suspect excuses it, if the robot went on the same way."""
        before, after = _pace_between(last, suspect), _pace_between(suspect, sample)
        if distance(last.pose, sample.pose) < 0.7 * (before.step + after.step):
            return self._pace
        known = self._pace or after
        return Pace(max(known.speed, after.speed), known.interval, max(known.step, after.step))


def _pace_between(first: Sample, second: Sample) -> Pace:
    interval = (second.stamp - first.stamp) / SECOND
    length = distance(first.pose, second.pose)
    return Pace(min(length / interval, _TOP_SPEED), interval, length)
