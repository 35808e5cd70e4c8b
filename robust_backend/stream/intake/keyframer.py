"""From an `odom` stream to samples, keyframes and odometry edges."""

from __future__ import annotations

import math
from typing import Any

from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance, flattened, normalised
from robust_backend.stream.covariances import HUGE_VARIANCE, packed_inverse
from robust_backend.stream.fields import SECOND, format_stamp, read_pose, read_stamp
from robust_backend.stream.intake.continuity import BREAKS, Continuity, Sample, Step
from robust_backend.stream.log import records
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.odometry_noise import OdometryNoise, doubtful_covariance
from robust_backend.stream.tally import Tally

_PARKED_PERIOD = SECOND // 4
_ROUNDING = 1e-9
_SAMPLES_FOR_PACE = 64


def checked_pose(values: Pose, role: str, tally: Tally) -> Pose | None:
    """The normalised pose, counting the repair if it needed one. None if it is unusable."""
    pose = normalised(values)
    if pose is not None and abs(math.hypot(*values[3:]) - 1) > 1e-3:
        tally.count(f"{role} repaired: quaternion not of unit length")
    return pose


class Keyframer:
    """Takes one robot's `odom` messages."""

    def __init__(self, ledger: Ledger, robot: int) -> None:
        self._ledger = ledger
        self._robot = robot
        self._track = ledger.tracks[robot]
        self._continuity = Continuity(ledger.settings, ledger.tally)
        self._noise = OdometryNoise(ledger.settings, ledger.tally)
        self._stored = 0
        self._states_variance = False
        self._restored = b""

    def restore(self, record: records.Samples) -> None:
        """Keep the latest stored samples, for `resume`."""
        tail = _SAMPLES_FOR_PACE * records.SAMPLE.size
        self._restored = (self._restored + record.data)[-tail:]

    def resume(self) -> None:
        """Carry on from the stored samples, at the pace that they had."""
        for stamp, *pose in records.SAMPLE.iter_unpack(self._restored):
            frames = self._track.frames[-1]
            if stamp >= frames.stamp:
                raw = between(frames.shift, pose)
                sample = Sample(stamp, raw, (frames.odom_frame, frames.body_frame))
                self._continuity.accept(sample, Step.SMOOTH)
            self._track.newest = (stamp, tuple(pose))
            self._stored = stamp

    def receive(self, message: Any) -> bool:
        """Take a message, and say whether the robot has a newer pose for it."""
        tally = self._ledger.tally
        pose = checked_pose(read_pose(message.pose.pose), "odom", tally)
        if pose is None:
            tally.count("odom dropped: null or non-finite pose, so the edge across it is weak")
            self._doubt()
            return False
        header = message.header
        frames = (header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/"))
        stamp = read_stamp(header.stamp) + self._track.clock.offset
        sample = Sample(stamp, pose, frames, message.pose.covariance)
        accepted = self._continuity.offer(sample)
        for real, step in accepted:
            self._advance(real, step)
        return bool(accepted) and accepted[-1][0] is sample

    def _advance(self, sample: Sample, step: Step) -> None:
        track, dimension = self._track, self._ledger.settings.dimension
        previous = track.newest
        starts = previous is None or step in BREAKS
        weakens_nothing = step is Step.JOLT and track.source == "odometry_edge"
        if step not in (Step.SMOOTH, Step.PAUSE) and not weakens_nothing:
            reading = track.clock.reading(sample.stamp)
            self._ledger.tally.count(step.value, f"at {format_stamp(reading)}")
        if starts:
            self._start(sample)
        elif step is Step.JOLT or self._reports_lost(sample):
            self._doubt()
        shift = track.frames[-1].shift
        pose = sample.pose if shift == IDENTITY else compose(shift, sample.pose)
        self._store(sample.stamp, pose)
        if track.source == "odometry_edge":
            return
        if previous is None or starts:
            self._add_keyframe(sample, flattened(pose, dimension), starts=True)
        else:
            self._noise.advance(previous[1], pose, sample)
            self._extend(sample, flattened(pose, dimension))

    def _start(self, sample: Sample) -> None:
        """Begin or break the odometry. Across a break, the robot is taken to have stood still."""
        since, shift = sample.stamp, IDENTITY
        if self._track.newest is not None:
            since, pose = self._track.newest
            # Only heading and position carry over: both frames know which way is up.
            before, after = flattened(pose, 2), flattened(sample.pose, 2)
            x, y, _, *turn = compose(before, inverse(after))
            shift = (x, y, pose[2] - sample.pose[2], *turn)
        self._ledger.write(records.Frames(self._robot, since, sample.stamp, *sample.frames, shift))

    def _store(self, stamp: int, pose: Pose) -> None:
        """Archive a sample. Of those that repeat a pose, the first and last are enough."""
        newest, self._track.newest = self._track.newest, (stamp, pose)
        data = records.SAMPLE.pack(stamp, *pose)
        if newest is not None and pose == newest[1]:
            if stamp - self._stored < _PARKED_PERIOD and stamp != self._track.frames[-1].stamp:
                return
        elif newest is not None and newest[0] != self._stored:
            data = records.SAMPLE.pack(newest[0], *newest[1]) + data
        self._stored = stamp
        self._ledger.write(records.Samples(self._robot, data))

    def _extend(self, sample: Sample, pose: Pose) -> None:
        """Add a keyframe if the robot has moved or turned far enough from the last."""
        settings, last = self._ledger.settings, self._track.keyframes[-1]
        if (
            distance(last.pose, pose) < settings.keyframe_distance - _ROUNDING
            and angle(last.pose, pose) < settings.keyframe_angle - _ROUNDING
        ):
            return
        motion = between(last.pose, pose)
        covariance = self._noise.covariance(motion, sample)
        if self._track.doubtful:
            covariance = covariance + doubtful_covariance(motion)
        added = self._add_keyframe(sample, pose, starts=False)
        self._ledger.write(records.Odometry(last.id, added, motion, packed_inverse(covariance)))

    def _add_keyframe(self, sample: Sample, pose: Pose, *, starts: bool) -> int:
        earlier = self._track.keyframes
        pose_id = earlier[-1].id + 1 if earlier else self._ledger.first_id(self._robot)
        modelled = self._ledger.settings.odometry_noise == "motion_model"
        self._ledger.write(
            records.Keyframe(pose_id, self._robot, sample.stamp, pose, starts, "odom", modelled)
        )
        self._noise.restart(sample)
        return pose_id

    def _reports_lost(self, sample: Sample) -> bool:
        """A huge variance on x means lost tracking, unless this source always sends one."""
        if not sample.covariance[0] >= HUGE_VARIANCE:
            self._states_variance = True
            return False
        # An absolute covariance may grow that large in good health.
        sentinel = sample.covariance[0] == sample.covariance[7] == sample.covariance[35]
        if self._states_variance and sentinel:
            self._ledger.tally.count("odom weakened: its covariance says that tracking is lost")
        return bool(self._states_variance and sentinel)

    def _doubt(self) -> None:
        if self._track.source == "odom" and self._track.keyframes and not self._track.doubtful:
            self._ledger.write(records.Doubt(self._robot))
