"""The covariance of the motion from one keyframe to the next."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import between, inverse
from robust_backend.geometry.arrays import carried
from robust_backend.geometry.conventions import to_parent_axes
from robust_backend.geometry.poses import IDENTITY, Pose, angle, distance, flattened, is_level
from robust_backend.stream.covariances import relative_covariance
from robust_backend.stream.intake.continuity import Sample
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.tally import Tally

_LEAST_MOTION = 1e-3  # metres or radians, so that no motion is ever certain
_METRES_PER_RADIAN = 0.25  # how far a turn on the spot counts as travel


def modelled_covariance(settings: StreamConfig, motion: Pose) -> np.ndarray:
    """Variance grows in step with distance and turn, so keyframe spacing does not change it."""
    length = distance(motion, IDENTITY) + _LEAST_MOTION
    turn = angle(motion, IDENTITY)
    translation = settings.translation_noise**2 * (length + _METRES_PER_RADIAN * turn)
    rotation = settings.rotation_noise**2 * length + settings.turn_noise**2 * turn
    return np.diag(3 * [translation] + 3 * [rotation])


def doubtful_covariance(motion: Pose) -> np.ndarray:
    """For a motion that may be wrong by its own size, and by a metre and half a radian."""
    translation = 1.0 + distance(motion, IDENTITY) ** 2
    return np.diag(3 * [translation] + 3 * [0.25 + angle(motion, IDENTITY) ** 2])


class OdometryNoise:
    """Follows one robot's samples from keyframe to keyframe."""

    def __init__(self, settings: StreamConfig, tally: Tally) -> None:
        self._settings = settings
        self._tally = tally
        self._sum: np.ndarray | None = None
        self._at_keyframe: Sample | None = None

    def restart(self, sample: Sample) -> None:
        """This sample is a keyframe."""
        self._sum = np.zeros((6, 6))
        self._at_keyframe = sample

    def advance(self, previous: Pose, pose: Pose, sample: Sample) -> None:
        """Add the covariance of one message's step."""
        if self._settings.odometry_noise != "per_message" or self._sum is None:
            return
        step = flattened(between(previous, pose), self._settings.dimension)
        own = self._stated(sample, IDENTITY, step)
        self._sum = None if own is None else carried(self._sum, inverse(step)) + own

    def covariance(self, motion: Pose, sample: Sample) -> np.ndarray:
        """Of the motion since the keyframe: as stated if that is chosen and usable."""
        stated = None
        if self._settings.odometry_noise == "per_message":
            stated = self._sum
        elif self._settings.odometry_noise == "cumulative" and self._at_keyframe is not None:
            stated = self._growth(self._at_keyframe, sample, motion)
        return modelled_covariance(self._settings, motion) if stated is None else stated

    def _growth(self, first: Sample, second: Sample, motion: Pose) -> np.ndarray | None:
        """What the absolute covariance gained, beyond what the earlier error explains."""
        start, end = (flattened(each.pose, self._settings.dimension) for each in (first, second))
        before, after = self._stated(first, start, motion), self._stated(second, end, motion)
        if before is None or after is None:
            return None
        # A filter swings its heading error into position; simpler sources only add variance.
        for explained in (
            carried(before, inverse(motion)),
            to_parent_axes(before, inverse(motion)),
        ):
            growth = after - explained
            if is_level(motion):
                growth[2:5, :] = growth[:, 2:5] = 0.0
                growth[[2, 3, 4], [2, 3, 4]] = growth[0, 0], growth[5, 5], growth[5, 5]
            if np.linalg.eigvalsh(growth)[0] > 1e-12:
                return np.asarray(growth)
        self._tally.count("odom repaired: its covariance did not grow, so the noise is estimated")
        return None

    def _stated(self, sample: Sample, pose: Pose, motion: Pose) -> np.ndarray | None:
        return relative_covariance(
            sample.covariance,
            pose,
            planar=is_level(motion),
            dimension=self._settings.dimension,
            role="odom",
            tally=self._tally,
        )
