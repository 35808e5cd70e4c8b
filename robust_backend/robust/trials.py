"""Changes that no single proposal leads to. `Search.attempt` makes them, and may undo them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from robust_backend.robust import alignment, frames, labels, noise, slips
from robust_backend.robust.candidates import Candidate, candidates
from robust_backend.robust.search import CONFIDENT, ROUNDS, TRIES, Search
from robust_backend.robust.store.store import Parameters, Slip
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, PENDING, REJECTED, Reason

PINNED = 3  # edges at the start of a cluster that a trial holds
LOOSER = 2.5  # times the learned noise, for a restart where the closures suggest no other scale


def force(search: Search, candidate: Candidate) -> None:
    """Believe an excluded cluster, and let the rest of the explanation give way to it.

    If the score then comes near what it was, the cluster is open to review again.
    """
    store, rival, pinned = search.store, search.score, candidate.rows[:PINNED]
    if store.verdicts["kind"][pinned[0]] == CLOSURE:
        joins = store.verdicts["status"][pinned[0]] == PENDING
        frames.join(store, int(pinned[len(pinned) // 2]), Reason.JOINED)
        store.set_verdicts(pinned, ACCEPTED, Reason.JOINED if joins else Reason.SUPPORTED)
    else:
        alignment.align(store, int(store.solver.edges["target"][pinned[0]]), False, pinned)
        store.set_verdicts(pinned, ACCEPTED, Reason.SUPPORTED)
        frames.regroup(store)
    store.annotate(pinned, pinned=True)
    search.evaluate()
    search.descend(ROUNDS // 2, rival)
    for slip in store.slips if search.score > rival - CONFIDENT else ():
        if slips.covers(store, slip, candidate.rows).any():
            _move_slip(search, slip)
    store.annotate(pinned, pinned=False)
    if search.score > rival - CONFIDENT:
        search.evaluate()
        search.descend(ROUNDS // 2)


def restart(search: Search, parameters: Parameters) -> None:
    """Begin again from the odometry."""
    store, rival, located = search.store, search.score, _is_located(search)
    _dead_reckon(search, replace(parameters, factors=noise.limited(store, parameters.factors)))
    _rebuild(search, rival, located)


def restart_rescaled(search: Search, learned: Parameters, sparse: bool) -> None:
    """The same, with the stated noise scaled to what the closures miss the odometry by.

    If that is the learned noise, and it rests on `sparse` data, a looser one is tried.
    """
    store, rival, located = search.store, search.score, _is_located(search)
    _dead_reckon(search, replace(learned, factors=np.ones_like(learned.factors)))
    search.retest()
    factors = noise.scan(store)
    change = np.log(factors / learned.factors)[store.totals["members"] > 0]
    if np.abs(change).max() < np.log(LOOSER) / 2:
        if not sparse:
            return
        factors[: CLOSURE + 1] = LOOSER * learned.factors[: CLOSURE + 1]
    _dead_reckon(search, replace(learned, factors=noise.limited(store, factors)))
    _rebuild(search, rival, located)


def _is_located(search: Search) -> bool:
    return bool(search.store.solver.segments["references"].any())


def _dead_reckon(search: Search, parameters: Parameters) -> None:
    store = search.store
    labels.revoke(store, store.open_rows(accepted=True))
    labels.forget_findings(store)
    store.set_parameters(parameters)
    store.dead_reckon()
    search.evaluate()


def _rebuild(search: Search, rival: float, located: bool) -> None:
    for pose in alignment.waiting(search.store):
        alignment.align(search.store, pose, final=located)
        search.evaluate()
    join(search)
    search.grow()
    search.descend(rival=rival)


def join(search: Search) -> None:
    """Join the components that closures link, where that raises the score."""
    store, joined = search.store, True
    while joined:
        joins = candidates(store, store.open_rows(accepted=False), pending=True)[:TRIES]
        joined = any(search.attempt(partial(_join, search, each.rows)) for each in joins)


def _join(search: Search, rows: np.ndarray) -> None:
    frames.join(search.store, int(rows[len(rows) // 2]), Reason.JOINED)
    search.evaluate()
    search.grow()


def move_slips(search: Search) -> None:
    """Take back each of the latest slips, and see whether and where it is still needed."""
    store = search.store
    for slip in store.slips[-TRIES:]:
        if slip in store.slips:
            _move_slip(search, slip)


def _move_slip(search: Search, slip: Slip) -> None:
    """Edges that end on its stretch may be excluded only because it is misplaced."""
    store, rows = search.store, search.store.open_rows(accepted=False)
    rows = rows[(store.verdicts["status"][rows] == REJECTED) & slips.covers(store, slip, rows)]
    if not (len(rows) and search.attempt(partial(_heal, search, slip, rows))):
        search.attempt(partial(_heal, search, slip, rows[:0]))


def _heal(search: Search, slip: Slip, rows: np.ndarray) -> None:
    store, rival = search.store, search.score
    store.set_verdicts(rows, ACCEPTED, Reason.SUPPORTED)
    slips.without(store, slip)
    search.evaluate()
    if store.in_skeleton:
        return search.descend(2, rival)
    for proposal in slips.proposals(search.fit(), near=slip):
        proposal.apply()
