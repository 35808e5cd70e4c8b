"""The compiled loop of an update: screen what is new, then audit a few old verdicts.

It decides the common cases, and hands the rare ones to Python by returning a request.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.audit import audit, visit
from robust_backend.robust.evidence import test
from robust_backend.robust.noise import teach
from robust_backend.robust.screening import screen
from robust_backend.robust.tables import (
    CLOSURE,
    DONE,
    EVIDENCE,
    GRAVITY,
    LEARN,
    REFLECT,
    SOLVE,
    Court,
)
from robust_backend.solver.incremental import LONGEST_TAIL
from robust_backend.solver.jit import entry

REFLECT_EVERY = 40  # updates


@entry
def judge(court: Court, fresh: bool) -> int:
    """Work until there is a request for Python, or nothing left to do. `fresh` begins an update."""
    bench, tally = court.bench[0], court.state.tally[0]
    if fresh:
        # Time passes with each new pose or idle update, however many closures come meanwhile.
        bench.updates += tally.poses > bench.poses_seen or bench.heard == bench.docket_size
        bench.poses_seen = tally.poses
        bench.credit = min(bench.credit, 1000) + 2
    if tally.poses - tally.factored > LONGEST_TAIL:
        return SOLVE
    for kind in range(CLOSURE, GRAVITY + 1):
        if court.noise[kind].novelty >= 1:
            return LEARN
    while bench.heard < bench.docket_size:
        bench.subject = court.verdicts[bench.heard].docket
        bench.heard += 1
        bench.credit += 2
        request = screen(court, bench.subject)
        if request != DONE:
            return request
        if court.noise[court.verdicts[bench.subject].kind].novelty >= 1:
            return LEARN
    if bench.updates >= bench.reflect_at and bench.gate == EVIDENCE and not bench.dirty:
        bench.reflect_at = bench.updates + REFLECT_EVERY
        return REFLECT
    return SOLVE if bench.dirty else audit(court)


@entry
def revisit(court: Court, rows: np.ndarray, start: int) -> int:
    """Visit edges from `start` on, until one needs a solve. Returns where to go on."""
    for place in range(start, len(rows)):
        if visit(court, rows[place]) != DONE:
            return place + 1
    return len(rows)


@entry
def relearn(court: Court, rows: np.ndarray) -> None:
    """Teach the noise model from leave-one-out tests of accepted edges."""
    for row in rows:
        verdict = court.verdicts[row]
        if test(court, row):
            teach(court.noise[verdict.kind], verdict, 0.0)
