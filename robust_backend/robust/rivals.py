"""The other maps that trials have found, and by how much each lost."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import alignment, frames
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, Reason

CLOSE_CALL = 5.0  # nats between two maps, which the next few edges may overturn
DIFFERENT = 0.02  # of the route's spread: the RMS distance from which two maps differ


class Outcome(NamedTuple):
    """Where a search stood."""

    score: float
    poses: np.ndarray
    accepted: np.ndarray  # rows

    @classmethod
    def of(cls, store: Store, score: float) -> Outcome:
        return cls(score, store.solver.estimates(), store.open_rows(accepted=True))


@dataclass(frozen=True)
class Rival:
    """How a map that lost differs from the one that beat it."""

    gap: float  # nats by which it scores below the present map
    distance: float  # RMS, after alignment
    shift: np.ndarray  # the most metres and radians by which a pose differs
    furthest: int  # that pose
    robots: dict[int, float]  # the metres by which each one's newest pose differs
    disputed: np.ndarray  # the rows that only one of the two accepts, the most telling first
    accepted: np.ndarray  # for each of them: was it the winner that did?

    @classmethod
    def of(cls, store: Store, winner: Outcome, loser: Outcome, distance: float) -> Rival:
        shifts = store.lengths(arrays.log(arrays.between(winner.poses, loser.poses)))
        rows = np.setxor1d(winner.accepted, loser.accepted)
        sources, targets = (store.solver.edges[end][rows] for end in frames.ENDS)
        views = [
            arrays.between(each.poses[sources], each.poses[targets]) for each in (winner, loser)
        ]
        rows = rows[np.argsort(-store.lengths(arrays.log(arrays.between(*views)))[:, 0])]
        robots, newest = store.newest_poses()
        return cls(
            abs(winner.score - loser.score),
            distance,
            shifts.max(0),
            int(np.argmax(shifts[:, 0])),
            dict(zip(robots.tolist(), shifts[newest, 0].tolist())),
            rows,
            np.isin(rows, winner.accepted),
        )

    def stands(self, store: Store) -> bool:
        """Is the map still mostly on the winner's side, with no operator's verdict since?"""
        verdicts = store.verdicts[self.disputed]
        same = (verdicts["status"] == ACCEPTED) == self.accepted
        overruled = np.isin(verdicts["reason"], (Reason.TRUSTED, Reason.VETOED))
        return bool(2 * same.sum() >= len(same) and not overruled.any())


class Rivals:
    def __init__(self) -> None:
        self.margin = np.inf  # the least gap in score to a different map
        self.close: list[Rival] = []  # those within a close call

    def compare(self, store: Store, before: Outcome, after: Outcome, kept: bool) -> None:
        """Note what a trial led to."""
        gap, distance = (
            abs(after.score - before.score),
            alignment.distance(before.poses, after.poses),
        )
        if kept:
            behind = (replace(each, gap=each.gap + gap) for each in self.close)
            self.close = [each for each in behind if each.gap < CLOSE_CALL]
        if distance > DIFFERENT * store.totals["spread"]:
            self.margin = min(self.margin, gap)
            if gap < CLOSE_CALL:
                winner, loser = (after, before) if kept else (before, after)
                self.close.append(Rival.of(store, winner, loser, distance))
