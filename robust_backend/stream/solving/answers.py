"""The solving half's answers to a front-end: predicted poses, and where to try a match."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from robust_backend.geometry import between, compose, inverse
from robust_backend.geometry.arrays import carried
from robust_backend.geometry.conventions import covariance_to_ros
from robust_backend.geometry.poses import IDENTITY, Pose
from robust_backend.stream.intake.questions import End, Question
from robust_backend.stream.log.records import Keyframe
from robust_backend.stream.names import format_name, name_of
from robust_backend.stream.odometry_noise import modelled_covariance
from robust_backend.stream.settings import StreamConfig


class Estimator(Protocol):
    """It knows keyframes, and ignores an end's offset. Covariances are on the child's axes."""

    def in_map(self, end: End) -> tuple[Pose, np.ndarray]: ...

    def relative(self, parent: End, child: End) -> tuple[Pose, np.ndarray]: ...

    def candidates(self, keyframe: Keyframe, reach: float) -> list[End]: ...


class CandidateQuery(NamedTuple):
    """A wish for a new keyframe's candidates. `stamp` is its time on its robot's clock."""

    keyframe: Keyframe
    stamp: int
    reach: float


class Prediction(NamedTuple):
    """A constraint to publish, with its covariance in ROS's convention."""

    stamp: int
    names: tuple[str, str]
    pose: Pose
    covariance: np.ndarray


def candidates(
    estimator: Estimator, settings: StreamConfig, search: CandidateQuery
) -> list[Prediction]:
    """The new keyframe as seen from each of its candidates, which is the form of a closure."""
    found, new = [], End(search.keyframe.id)
    for old in estimator.candidates(search.keyframe, search.reach):
        pose, covariance = estimator.relative(old, new)
        parent, child = (
            format_name(name_of(end.id, settings.robots), settings.robots) for end in (old, new)
        )
        found.append(
            Prediction(search.stamp, (parent, child), pose, covariance_to_ros(covariance, pose))
        )
    return found


def answer(
    estimator: Estimator, settings: StreamConfig, noise_factor: float, question: Question
) -> Prediction:
    """Raises `InputError` if nothing is known of it."""

    def drift(motion: Pose) -> np.ndarray:
        return noise_factor**2 * modelled_covariance(settings, motion) * (motion != IDENTITY)

    stamp, names, parent, child = question
    before, after = (IDENTITY if end is None else end.offset for end in (parent, child))
    if parent is not None and child is not None:
        pose, covariance = estimator.relative(parent, child)
    elif child is not None:
        pose, covariance = estimator.in_map(child)
    else:
        assert parent is not None
        pose, covariance = estimator.in_map(parent)
        pose, covariance = inverse(pose), carried(covariance, pose)
    pose = between(before, compose(pose, after))
    if parent and child and (parent.id, parent.stored) == (child.id, child.stored):
        covariance = drift(pose)
    else:
        covariance = carried(covariance, inverse(after)) + drift(after)
        covariance += carried(drift(before), inverse(pose))
    return Prediction(stamp, names, pose, covariance_to_ros(covariance, pose))
