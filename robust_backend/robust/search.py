"""The search for a better explanation. A proposal is kept if it raises the score, else undone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from robust_backend.robust import (
    bias,
    frames,
    gate,
    labels,
    methods,
    noise,
    noise_floor,
    revisits,
    slips,
)
from robust_backend.robust.offsets import Fit
from robust_backend.robust.proposal import LEAST_GAIN, Proposal
from robust_backend.robust.score import score
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, PENDING
from robust_backend.solver.incremental import URGENT

ROUNDS = 12  # of one descent
TRIES = 3  # proposals that may fail in one round
ITERATIONS = 25  # of one optimisation
CONFIDENT = 4.0  # log-odds: edges with more go in first
WITHIN_REACH = 5.0  # nats: a trial goes on if another round like its last would bring it this near
LONGEST_SEARCH = 1_000_000, 30  # the work of one search: so much, and so much for each edge
WORK_PER_SOLVE = 2000  # what the Python around a whole solve costs, however small


class Search:
    """It works on the store as it stands: the skeleton, or the full graph."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.score = -np.inf
        self._overhead = 0
        self._fitted: tuple[int, Fit] | None = None  # with the factorisation that it is of
        # By axis, the last noise factors that were set apart, and the edges that a retry waits for.
        self.refuted: dict[int, tuple[np.ndarray, float]] = {}
        self.deadline = np.inf  # the work at which the search stops looking further

    @property
    def work(self) -> float:
        """All that has been done so far, in eliminations of a pose."""
        return self.store.solver.work + self._overhead

    def successor(self, store: Store) -> Search:
        """It goes on counting the work."""
        new = Search(store)
        new._overhead, new.refuted = self._overhead, self.refuted
        return new

    def __getstate__(self) -> dict:
        return vars(self) | {"_fitted": None}

    def allow_work(self) -> None:
        """Set the deadline of a search that begins now."""
        fixed, each = LONGEST_SEARCH
        self.deadline = self.work + fixed + each * len(self.store.verdicts)

    def count_passes(self, passes: int) -> None:
        """Count the work of going over all judged edges, which the solver does not see."""
        store = self.store
        edges = store.totals["judged"] - store.settled.sum() * 3 // 4
        self._overhead += WORK_PER_SOLVE + passes * store.solver.dof * edges

    def evaluate(self) -> None:
        """Optimise the whole graph under the present explanation, and score it."""
        store = self.store
        loops = int(store.totals["statuses"][CLOSURE:, ACCEPTED].sum())
        tolerance = 0.1 / (1 + store.solver.dof * loops)  # a tenth of a nat, as a share of the cost
        tolerance = max(tolerance, 0 if store.in_skeleton else 2e-4)
        optimum = methods.reweight(store, tolerance, ITERATIONS)
        self.score = score(store, optimum.poses, optimum.chi2).total
        self.count_passes(1)

    def attempt(self, change: Callable[[], object]) -> bool:
        """Make a change and keep it if it raises the score. Otherwise, or if it raises, undo it."""
        store, before, kept = self.store, self.score, False
        saved = store.save()
        try:
            change()
            if store.totals["dirty"]:
                self.evaluate()
            kept = self.score > before + LEAST_GAIN
        finally:
            if not kept:
                store.restore(saved)
                self.score = before
        return kept

    def descend(self, rounds: int = ROUNDS, rival: float = -np.inf) -> None:
        """Make the changes that the linearised map promises a gain for, the best first.

        Stops early if the score is not on course to reach the `rival` one.
        """
        before = -np.inf
        for _ in range(rounds):
            if self.work > self.deadline or 2 * self.score - before < rival - WITHIN_REACH:
                return
            before = self.score
            promising = [each for each in self._proposals() if each.gain > LEAST_GAIN]
            promising.sort(key=lambda proposal: -proposal.gain)
            changed = any(self.attempt(each.apply) for each in promising[:TRIES])
            if not (self.grow() or changed):
                return

    def fit(self) -> Fit:
        """How the map fits each edge, as it is factorised now."""
        version = self.store.solver.version
        if self._fitted is None or self._fitted[0] != version:
            self._fitted = version, Fit.of(self.store)
        return self._fitted[1]

    def release(self) -> None:
        """Free what is kept between proposals, which is as large as the graph."""
        self._fitted = None

    def _proposals(self) -> Iterator[Proposal]:
        fit = self.fit()
        yield from labels.revocations(fit)
        if self.store.config.learn_noise:
            yield from noise.proposals(fit)
        if self.store.in_skeleton:
            yield from slips.proposals(fit)
            if self.store.config.learn_noise:
                yield from bias.proposals(self.store)

    def grow(self) -> bool:
        """Accept the excluded edges that the gate now passes, or else those that it is sure of."""
        rows, odds = self.retest()
        sure = self.store.verdicts["log_odds"][rows] > CONFIDENT
        if len(rows) and self.attempt(partial(self._accept, rows, odds, 0.0)):
            return True
        change = partial(self._accept, rows[sure], odds[sure], CONFIDENT)
        return bool(sure.any() and not sure.all()) and self.attempt(change)

    def retest(self) -> tuple[np.ndarray, np.ndarray]:
        """The excluded edges that pass the gate, the likeliest first, and their prior odds."""
        store, rows = self.store, self.store.open_rows(accepted=False)
        if not len(rows):
            return rows, np.zeros(0)
        odds = labels.prior_log_odds(store, rows) - revisits.costs(store, rows)
        eligible = self._vouched(rows) | (store.verdicts["cluster_size"][rows] <= 1)
        rows, odds = rows[eligible], odds[eligible]
        gate.retest(store.tables, rows, odds, self._vouched(rows), np.inf, 0)
        found = store.verdicts["log_odds"][rows] * (store.verdicts["status"][rows] != PENDING)
        order = np.argsort(-found, kind="stable")[: np.count_nonzero(found > 0)]
        return rows[order], odds[order]

    def _vouched(self, rows: np.ndarray) -> np.ndarray:
        """For each edge: may it move the map? Outside the skeleton, only if its representative is
        accepted, or if the move would be slight."""
        verdicts = self.store.verdicts
        believed = verdicts["status"][verdicts["representative"][rows]] == ACCEPTED
        return believed | self.store.in_skeleton | noise_floor.miss_slightly(self.store, rows)

    def _accept(self, rows: np.ndarray, odds: np.ndarray, floor: float) -> None:
        """Accept edges one by one, and go on with those whose log-odds then exceed `floor`."""
        store = self.store
        for _ in range(ROUNDS):
            least = CONFIDENT if store.verdicts["log_odds"][rows[0]] > 2 * CONFIDENT else floor
            place, may_move = 0, self._vouched(rows)
            while place < len(rows) and self.work < self.deadline:
                place = gate.retest(store.tables, rows, odds, may_move, least, place)
                if store.update() > URGENT:
                    methods.reweight(store, 1e-2, ITERATIONS)
            rows, odds = self.retest()
            if not (store.verdicts["log_odds"][rows] > floor).any() or self.work > self.deadline:
                break
        frames.regroup(store)
        self.evaluate()
