"""The refused runs that are worth a trial, the most promising first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import labels
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, REJECTED, Reason

COMPARED = 40  # of the most promising runs, and as many of the latest, which are compared in pairs
CHANCE = 6.0  # nats of agreement that two unrelated mistakes may well show


class Candidate(NamedTuple):
    run: int
    rows: np.ndarray
    promise: float  # roughly what the score would gain, were the drift that the run implies free


def candidates(store: Store, rows: np.ndarray, pending: bool) -> list[Candidate]:
    """The runs that wait to join segments, or else those that the map contradicts."""
    verdicts, edges = store.verdicts, store.solver.edges
    if pending:
        rows = rows[verdicts["reason"][rows] == Reason.UNPLACED]
    else:
        rows = rows[verdicts["status"][rows] == REJECTED]
    if not len(rows):
        return []
    runs, places = np.unique(verdicts["run"][rows], return_index=True)
    leaders = rows[places]
    poses = store.solver.evaluate()[0]
    sources, targets = poses[edges["source"][leaders]], poses[edges["target"][leaders]]
    wanted = arrays.compose(sources, edges["measurement"][leaders])
    own = labels.coincidence(store, leaders, store.solver.residuals(leaders))
    promise = PRIORS.persistence * verdicts["run_length"][leaders].astype(float)
    promise += np.log(verdicts["run_size"][leaders])
    promise += 0.0 if pending else np.maximum(own, -2.0)
    some = np.union1d(np.argsort(-promise)[:COMPARED], np.arange(len(places))[-COMPARED:])
    pairs = some[verdicts["kind"][leaders[some]] == CLOSURE]
    if len(pairs) > 1:
        backwards = (edges["source"][leaders[pairs]] > edges["target"][leaders[pairs]])[:, None]
        corrections = arrays.compose(wanted[pairs], arrays.inverse(targets[pairs]))
        inverses = arrays.inverse(corrections)
        same = (backwards == backwards.T)[..., None]
        moved = arrays.compose(
            np.where(same, corrections[:, None], inverses[:, None]), targets[pairs]
        )
        errors = arrays.log(arrays.between(wanted[pairs], moved))
        support = labels.coincidence(store, leaders[pairs], errors)
        support -= CHANCE + (0.0 if pending else np.maximum(own[pairs], 0.0))
        np.fill_diagonal(support, 0.0)
        promise[pairs] += np.maximum(support, 0.0).sum(1)
    some, of_row = some[np.argsort(-promise[some], kind="stable")], verdicts["run"][rows]
    return [Candidate(int(runs[k]), rows[of_row == runs[k]], promise[k]) for k in some]
