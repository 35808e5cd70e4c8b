"""Where a robot is in a fixed map: a Kalman filter, and rivals for the matches that it refuses.

A look-alike place and a kidnapping both give a run of matches that agree against the filter. Only a
kidnapping goes on, so a rival takes over once it has as much support as the filter has had.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_backend.geometry import between, compose, exp, inverse, log
from robust_backend.geometry.arrays import carried, carried_information
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance

GATE = 28.0  # chi-square, which a true match of six axes exceeds once in 10,000
SUPPORT = 3.0, 15.0  # matches that agree: the fewest and the most that a rival needs
SAME_KEYFRAME = 0.2  # what a further match counts for against a confirmed pose, if the robot stands
RIVALS = 32
NEAR = 1.0, 0.2  # metres and radians, within which a rival is only drift beyond the stated noise
REMEMBERED = 1000  # keyframes that a late match may still name
FORGOTTEN = "its keyframe is too old, or from before a break"


@dataclass
class Hypothesis:
    """A pose of the newest keyframe, with its covariance on its own axes."""

    pose: Pose
    covariance: np.ndarray
    support: float
    keyframe: int  # the newest when it last gained some

    def chi2(self, pose: Pose, information: np.ndarray) -> float:
        error = np.array(log(between(self.pose, pose)))
        return float(error @ _widened(information, self.covariance) @ error)

    def update(self, pose: Pose, information: np.ndarray) -> None:
        gain = self.covariance @ _widened(information, self.covariance)
        self.pose = compose(self.pose, exp((gain @ log(between(self.pose, pose))).tolist()))
        covariance = self.covariance - gain @ self.covariance
        self.covariance = (covariance + covariance.T) / 2


def _widened(information: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The information of a measurement plus this error. It may lack rank."""
    return np.linalg.solve(np.eye(6) + information @ covariance, information)


class Verdict(NamedTuple):
    status: str
    chi2: float
    reason: str


class Tracker:
    """Its memory is bounded."""

    def __init__(self) -> None:
        self.best: Hypothesis | None = None
        self.rivals: list[Hypothesis] = []
        self.refusals = 0  # matches in a row
        self._newest = 0
        self._reckoned: Pose = IDENTITY
        self._drift = np.zeros((6, 6))  # of all odometry so far, on the axes where it began
        self._earlier: dict[int, tuple[Pose, np.ndarray]] = {}

    @property
    def is_placed(self) -> bool:
        return self.best is not None and self.best.support > 0

    @property
    def contender(self) -> Hypothesis | None:
        """The rival that has too much support to be chance, if any."""
        rival = max(self.rivals, key=lambda each: each.support, default=None)
        return rival if rival is not None and rival.support > SUPPORT[0] else None

    def advance(self, keyframe: int, motion: Pose, covariance: np.ndarray) -> None:
        back = inverse(motion)
        for each in filter(None, (self.best, *self.rivals)):
            each.pose = compose(each.pose, motion)
            each.covariance = carried(each.covariance, back) + covariance
        self._reckoned = compose(self._reckoned, motion)
        self._drift = self._drift + carried(covariance, self._reckoned)
        self._newest, self._earlier[keyframe] = keyframe, (self._reckoned, self._drift)
        if len(self._earlier) > REMEMBERED:
            del self._earlier[next(iter(self._earlier))]

    def restart(self, keyframe: int, motion: Pose, covariance: np.ndarray) -> None:
        """After a break in the odometry, across which this motion is only a guess."""
        self._earlier.clear()
        self.rivals.clear()
        self.advance(keyframe, motion, covariance)
        if self.best is not None:
            self.best.support = 0.0

    def place(self, pose: Pose, covariance: np.ndarray) -> None:
        """At an operator's word, which a few matches can still overrule."""
        self.best, self.refusals = Hypothesis(pose, covariance, 1.0, self._newest), 0
        self.rivals.clear()

    def pose_of(self, keyframe: int) -> Pose | None:
        """Of a recent keyframe, by the odometry back from the newest."""
        if self.best is None or keyframe not in self._earlier:
            return None
        return compose(self.best.pose, between(self._reckoned, self._earlier[keyframe][0]))

    def motion(self, first: int, second: int | None = None) -> tuple[Pose, np.ndarray] | None:
        """The odometry from a recent keyframe to another, or to the newest, and its covariance."""
        ends = [
            self._earlier.get(each) for each in (first, self._newest if second is None else second)
        ]
        if ends[0] is None or ends[1] is None:
            return None
        drift = ends[1][1] - ends[0][1]
        drift *= np.sign(drift.trace())
        return between(ends[0][0], ends[1][0]), carried(drift, inverse(ends[1][0]))

    def observe(
        self, keyframe: int, pose: Pose, information: np.ndarray, trusted: bool, is_match: bool
    ) -> Verdict:
        """Take a measurement of a recent keyframe's pose in the map: a match, or a reference."""
        if (since := self.motion(keyframe)) is None:
            return Verdict("rejected", np.nan, FORGOTTEN)
        motion, drift = since
        pose = compose(pose, motion)
        information = carried_information(information, motion)
        information = _widened(information, drift)
        whole = np.linalg.eigvalsh(information)[0] > 1e-9 * information.max()
        if trusted and whole:
            self.place(pose, np.linalg.inv(information))
            return Verdict("accepted", 0.0, "trusted by an operator")
        chi2 = np.nan if self.best is None else self.best.chi2(pose, information)
        if self.best is not None and chi2 < GATE:
            # A reference may be so vague that it fits a rival too, and then it decides nothing.
            if is_match or all(each.chi2(pose, information) > GATE for each in self.rivals):
                self._confirm(self.best)
            self.best.update(pose, information)
            return Verdict("accepted", chi2, "fits where the robot is in the map")
        self.refusals += 1
        if self._contest(pose, information, whole):
            return Verdict("accepted", 0.0, "places the robot, with the matches that agree with it")
        if self.best is None or not self.is_placed:
            return Verdict("pending", chi2, "waiting for more matches that agree with it")
        miss = f"{distance(self.best.pose, pose):.3g} m"
        return Verdict("rejected", chi2, f"{miss} from where the robot is: probably a false match")

    def _confirm(self, best: Hypothesis) -> None:
        best.support, self.refusals = min(best.support + 1, SUPPORT[1]), 0
        for rival in self.rivals:
            rival.support -= rival.support > 1
        self.rivals = [rival for rival in self.rivals if rival.support > 1]

    def _contest(self, pose: Pose, information: np.ndarray, whole: bool) -> bool:
        """Give a refused match to a rival. Returns whether that takes over."""
        fitting = [each for each in self.rivals if each.chi2(pose, information) < GATE]
        if not fitting:
            if whole:
                self.rivals.append(Hypothesis(pose, np.linalg.inv(information), 1.0, self._newest))
            if len(self.rivals) > RIVALS:
                self.rivals.pop(int(np.argmin([each.support for each in self.rivals])))
            return False
        rival, needed = max(fitting, key=lambda each: each.support), SUPPORT[0]
        rival.update(pose, information)
        if (best := self.best) is not None and (
            distance(best.pose, rival.pose) > NEAR[0] or angle(best.pose, rival.pose) > NEAR[1]
        ):
            needed = max(needed, best.support)
        standing = rival.keyframe == self._newest and needed > SUPPORT[0]
        rival.support += SAME_KEYFRAME if standing else 1.0
        rival.keyframe = self._newest
        if rival.support < needed:
            return False
        self.best, self.rivals, self.refusals = rival, [], 0
        return True
