"""Fitting the full graph to the skeleton's verdicts."""

from __future__ import annotations

from functools import partial

import numpy as np

from robust_backend.robust import noise, noise_floor, trials
from robust_backend.robust.methods import robust_rows
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.search import CONFIDENT, Search
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE
from robust_backend.solver.chordal import start_chordal

LOCKED_OUT = 0.03  # the share of the true clusters' edges that may misfit without other noise
MORE = 1.25  # times the edges, before a hypothesis that has lost is tried again
DECISIVE = 50.0  # nats by which a hypothesis must lose, so that more data will not save it
WRAPS = 1.2  # radians: a heading that far off may be off the other way round


def wrapped(store: Store) -> int:
    """How many accepted edges missed the map's heading by that much."""
    return int((store.verdicts["miss"][store.open_rows(accepted=True), 1] > WRAPS).sum())


def follow(search: Search, factors: np.ndarray) -> None:
    """After new verdicts of the skeleton, which has these noise factors."""
    store = search.store
    search.evaluate()
    search.grow()
    verdicts, rows = store.verdicts, store.reviewable()
    rows = rows[verdicts["status"][verdicts["representative"][rows]] == ACCEPTED]
    if (store.solver.edges["weight"][rows] < 0.5).sum() > LOCKED_OUT * len(rows):
        try_factors(search, factors)
    refine(search)


def try_factors(search: Search, factors: np.ndarray) -> None:
    """The skeleton's noise may lie far from the full graph's, with nothing better in between."""
    store = search.store
    if store.config.learn_noise and not noise.says_same_place(store):
        proposal = noise.nearest(store, factors)
        if proposal.gain > CONFIDENT:
            search.attempt(partial(_regrow, search, proposal))


def _regrow(search: Search, proposal: Proposal) -> None:
    proposal.apply()
    search.evaluate()
    search.grow()


def refine(search: Search) -> None:
    """Judge single edges against their clusters, fit the noise, and locate the slips."""
    store = search.store
    if wrapped(store):
        search.attempt(partial(_untwist, search))
    search.descend()
    if store.config.learn_noise and (factors := noise.tied_again(search.fit())) is not None:
        _descend_from(search, factors)
    elif store.config.learn_noise and (factors := noise.separated(search.fit())) is not None:
        _try_apart(search, factors, noise.BY_FAMILY)
    if store.config.learn_noise and (factors := noise.parts_separated(search.fit())) is not None:
        _try_apart(search, factors, noise.BY_PART)
    trials.move_slips(search)
    _loosen(search)
    closures = store.verdicts["kind"][robust_rows(store)] == CLOSURE
    store.set_counters(samples=closures.sum() * store.config.learn_noise)
    search.release()


def _loosen(search: Search) -> None:
    """It overrules the score, so it is not left undone for lack of work."""
    store = search.store
    while noise_floor.is_too_low(store):
        search.allow_work()
        noise_floor.lift(store)
        search.evaluate()
        search.grow()


def _untwist(search: Search) -> None:
    """A heading taken the wrong way round leaves a local minimum, which a chordal start avoids."""
    start_chordal(search.store.solver)
    search.evaluate()


def _descend_from(search: Search, factors: np.ndarray) -> None:
    search.store.set_noise(factors, search.store.slips)
    search.evaluate()
    search.descend()


def _try_apart(search: Search, factors: np.ndarray, axis: int) -> None:
    """Try factors that overrule a stated ratio. If such have lost, wait for more data."""
    lost, until = search.refuted.get(axis, (factors, 0))
    alike = np.abs(np.log(factors / lost)).max() < np.log(noise.HINT)
    if not (alike and search.store.ever_judged < until):
        search.attempt(partial(_separate, search, factors, axis))


def _separate(search: Search, factors: np.ndarray, axis: int) -> None:
    before, edges = search.score, search.store.ever_judged
    _descend_from(search, factors)
    search.refuted[axis] = factors, np.inf if search.score < before - DECISIVE else MORE * edges
    logs = np.log(search.store.model["factors"][: CLOSURE + 1])
    if np.ptp(logs, axis=axis).max() < np.log(1.1 * PRIORS.overruled[axis]):
        # It stayed at the least ratio that is allowed, so the real one is smaller.
        search.score = -np.inf
