"""What the back-end reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from robust_backend.graph import Kind


class Status(IntEnum):
    """An edge's verdict. The values are the codes in the node's edge table."""

    ACCEPTED = 0
    PENDING = 1
    REJECTED = 2
    INVALID = 3


STATUS_NAMES = tuple(status.name.lower() for status in Status)


@dataclass(frozen=True)
class Noise:
    """Real sigmas over stated ones: 10 means that errors are ten times what was stated."""

    odometry: float = 1.0
    closures: float = 1.0
    samples: int = 0  # closures behind the estimate; with none, the stated sigmas stand


@dataclass(frozen=True)
class Event:
    """A verdict that was made or changed."""

    row: int
    from_id: int
    to_id: int
    kind: Kind
    status: str
    previous: str | None  # None for a first verdict
    weight: float
    chi2: float
    reason: str


@dataclass(frozen=True)
class Health:
    """Counts that are cheap to read at any time."""

    poses: int
    edges: int
    accepted: int  # these four count every edge but odometry
    pending: int
    rejected: int
    invalid: int
    slipped: int  # odometry edges that were overruled
    segments: int
    unplaced: int  # segments that nothing ties to the map yet
    failures: int  # solves that were rolled back
    noise: Noise
    active_poses: int  # those that are still variables of the solver


@dataclass(frozen=True)
class Doubt:
    """A reason to think that the map is wrong."""

    template: str  # the sentence, with a numbered field for each of `ids`
    ids: tuple[int, ...]
    row: int | None  # of the edge to trust or veto, if it names one
    metres: float  # how far the map may be off, if the doubt is right
    radians: float
    robots: tuple[int, ...]  # those whose newest pose may be off by that much

    def sentence(self, name: Callable[[int], str] = str) -> str:
        return self.template.format(*map(name, self.ids))


@dataclass(frozen=True)
class Result:
    """Poses by ascending id, and a verdict for every edge in the order added or read."""

    dimension: int
    ids: np.ndarray  # (n,) uint64
    poses: np.ndarray  # (n, 3) or (n, 7)
    dead_reckoning: np.ndarray  # like poses, from odometry alone
    segments: np.ndarray  # (n,) the unbroken stretch of odometry that each pose lies on
    placed: np.ndarray  # (n,) bool: is the pose tied to the map frame?
    pairs: np.ndarray  # (m, 2) uint64
    kinds: np.ndarray  # (m,) uint8, of Kind
    status_codes: np.ndarray  # (m,) uint8, of Status
    weights: np.ndarray  # (m,) in [0, 1]
    chi2: np.ndarray  # (m,) under the stated information; NaN for an invalid edge
    reasons: Sequence[str]  # worded on demand
    noise: Noise
    converged: bool  # False for a live snapshot, or if the solver gave up
    update_seconds: np.ndarray | None = None  # for each pose, from `solve(..., online=True)`
    doubt_details: tuple[Doubt, ...] = ()
    # By robot, the odometry's proven error for each metre: a twist, translation first.
    biases: Mapping[int, tuple[float, ...]] = field(default_factory=dict)

    @property
    def sound(self) -> bool:
        """False if there is reason to think that the map is wrong."""
        return not self.doubt_details

    @property
    def doubts(self) -> list[str]:
        """A sentence for each such reason: where, why, and what would settle it."""
        return [doubt.sentence() for doubt in self.doubt_details]

    @cached_property
    def status(self) -> list[str]:
        """`accepted`, `pending`, `rejected` or `invalid`, for each edge."""
        return [STATUS_NAMES[code] for code in self.status_codes.tolist()]
