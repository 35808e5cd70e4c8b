"""The other maps that trials have found, and by how much each lost."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_backend.robust import alignment
from robust_backend.robust.proposal import LEAST_GAIN
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED

CLOSE_CALL = 5.0  # nats between two maps, which the next few edges may overturn
DIFFERENT = 0.02  # of the route's spread: the RMS distance from which two maps differ
KEPT = 8  # rivals, each with two copies of the poses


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
    gap: float  # nats by which it scores below the present map
    distance: float  # RMS, between the two
    winner: Outcome
    loser: Outcome

    @property
    def disputed(self) -> np.ndarray:
        """The rows that one of the two accepts, and the other does not."""
        return np.setxor1d(self.winner.accepted, self.loser.accepted)

    def stands(self, store: Store) -> bool:
        """Is the map still mostly on the winner's side, with no operator's verdict since?"""
        rows = self.disputed
        verdicts = store.verdicts[rows]
        same = (verdicts["status"] == ACCEPTED) == np.isin(rows, self.winner.accepted)
        return bool(2 * same.sum() >= len(rows) and not verdicts["fixed"].any())


class Rivals:
    def __init__(self) -> None:
        self.margin = np.inf  # the least gap in score to a different map
        self.close: list[Rival] = []  # those within a close call

    def compare(self, store: Store, before: Outcome, after: Outcome) -> None:
        """Note what a trial led to, whether or not it is kept."""
        gain = after.score - before.score
        if gain > 0:
            self.close = [replace(each, gap=each.gap + gain) for each in self.close]
        distance = alignment.distance(before.poses, after.poses)
        if distance > DIFFERENT * store.totals["spread"]:
            self.margin = min(self.margin, abs(gain))
            winner, loser = (after, before) if gain > LEAST_GAIN else (before, after)
            self.close.append(Rival(abs(gain), distance, winner, loser))
        self.close = [each for each in self.close if each.gap < CLOSE_CALL][-KEPT:]
