"""Fitting the full graph to the skeleton's verdicts."""

from __future__ import annotations

from functools import partial

import numpy as np

from robust_backend.robust import labels, noise, trials
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import Proposal
from robust_backend.robust.search import CONFIDENT, Search
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, ODOMETRY
from robust_backend.solver.optimise import start_chordal

WRAPS = 1.2  # radians: a heading that far off may be off the other way round


def wrapped(store: Store) -> int:
    """How many accepted edges missed the map's heading by that much."""
    return int((store.verdicts["miss"][store.open_rows(accepted=True), 1] > WRAPS).sum())


def follow(search: Search, factors: np.ndarray) -> None:
    """After new verdicts of the skeleton, which has these noise factors."""
    store = search.store
    search.evaluate()
    search.grow()
    if store.config.learn_noise and not noise.says_same_place(store):
        proposal = noise.nearest(store, factors)
        if proposal.gain > CONFIDENT:
            search.attempt(partial(_regrow, search, proposal))
    refine(search)


def _regrow(search: Search, proposal: Proposal) -> None:
    proposal.apply()
    labels.forget_findings(search.store)
    search.evaluate()
    search.grow()


def refine(search: Search) -> None:
    """Judge single edges against their runs, fit the noise, and locate the slips."""
    store = search.store
    if wrapped(store):
        search.attempt(partial(_untwist, search))
    search.descend()
    if store.config.learn_noise and (factors := noise.separated(search.fit())) is not None:
        search.attempt(partial(_separate, search, factors))
    trials.move_slips(search)
    closures = store.verdicts["kind"][store.open_rows(accepted=True)] == CLOSURE
    store.set_counters(samples=closures.sum() * store.config.learn_noise)
    search.release()


def _untwist(search: Search) -> None:
    """A heading taken the wrong way round leaves a local minimum, which a chordal start avoids."""
    start_chordal(search.store.solver)
    search.evaluate()


def _separate(search: Search, factors: np.ndarray) -> None:
    store = search.store
    store.set_noise(factors, store.slips)
    search.evaluate()
    search.descend()
    logs = np.log(store.model["factors"])
    if np.abs(logs[ODOMETRY] - logs[CLOSURE]).max() < np.log(1.1 * PRIORS.overruled[0]):
        # It stayed at the least ratio that is allowed, so the real one is smaller.
        search.score = -np.inf
