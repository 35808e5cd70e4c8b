"""Doubts from verdicts that could nearly as well have gone the other way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from robust_backend.result import Doubt
from robust_backend.robust.doubts import wording
from robust_backend.robust.doubts.map_fit import MapFit
from robust_backend.robust.rivals import CLOSE_CALL, Rival
from robust_backend.robust.store.tables import CLOSURE, Reason

FAR = 4  # times the least shift, by which a lone closure must have moved the map
LATEST = 32  # such closures, which are checked for being alone


def best_rival(fit: MapFit, rivals: Sequence[Rival]) -> Iterator[Doubt]:
    """The nearest in score of the other maps that the search has found."""
    rivals = [each for each in rivals if each.distance > fit.least_shift and each.stands(fit.store)]
    if not rivals:
        return
    rival = min(rivals, key=lambda each: each.gap)
    template, poses, row = wording.other_drift(rival), [rival.furthest], None
    if len(rival.disputed):
        poses, row = [], rival.disputed[0]
        template = wording.rival(rival, fit.kinds[row], rival.accepted[0])
    moved = [robot for robot, metres in rival.robots.items() if metres > fit.least_shift]
    yield fit.doubt(template, poses, row, rival.shift, moved)


def lone_closures(fit: MapFit) -> Iterator[Doubt]:
    """Closures that moved the map far on poor odds, and that nothing has checked since."""
    verdicts = fit.verdicts
    if not (verdicts["miss"][:, 0] > FAR * fit.least_shift).any():
        return
    rows = fit.long_inliers
    low, high = np.sort(fit.along[np.array([fit.early[rows], fit.late[rows]])], axis=0)
    weak = np.isin(verdicts["reason"][rows], (Reason.FITS, Reason.WITHIN_GATE))
    weak &= (verdicts["log_odds"][rows] < CLOSE_CALL) & (fit.kinds[rows] == CLOSURE)
    weak &= verdicts["miss"][rows, 0] > FAR * fit.least_shift
    for place in np.flatnonzero(weak)[::-1][:LATEST]:
        shared = np.minimum(high, high[place]) - np.maximum(low, low[place])
        if (2 * shared > high[place] - low[place]).sum() == 1:
            row = rows[place]
            miss, robot = verdicts["miss"][row], fit.store.robots(rows[[place]])
            robots = fit.uncorrected(robot, fit.early[row], fit.late[row])
            yield fit.doubt(wording.lone_closure(miss), (), row, miss, robots)
