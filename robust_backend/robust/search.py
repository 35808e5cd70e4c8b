"""The search for a better explanation. A proposal is kept if it raises the score, else undone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from robust_backend.robust import alignment, bias, frames, gate, labels, methods, noise, revisits, slips
from robust_backend.robust.candidates import Candidate, candidates
from robust_backend.robust.offsets import Fit
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.proposal import LEAST_GAIN, Proposal
from robust_backend.robust.score import score
from robust_backend.robust.store.store import Parameters, Slip, Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, ODOMETRY, PENDING, Reason
from robust_backend.solver.incremental import URGENT
from robust_backend.solver.optimise import start_chordal

ROUNDS = 12  # of one descent
TRIES = 3  # proposals that may fail in one round
ITERATIONS = 25  # of one optimisation
CONFIDENT = 4.0  # log-odds: edges with more go in first
WITHIN_REACH = 5.0  # nats: a trial goes on if another round like its last would bring it this near
WRAPS = 1.2  # radians: a heading that far off may be off the other way round
PINNED = 3  # edges at the start of a run that a trial holds
WORK_PER_SOLVE = 2000  # what the Python around a whole solve costs, however small


class Search:
    """It works on the store as it stands: the skeleton, or the full graph."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.score = -np.inf
        self._overhead = 0
        self._fitted: tuple[int, Fit] | None = None  # with the factorisation that it is of
        self.deadline = np.inf  # the work at which the search stops looking further

    @property
    def work(self) -> float:
        """All that has been done so far, in eliminations of a pose."""
        return float(self.store.solver.tally["work"]) + self._overhead

    def count_passes(self, passes: int) -> None:
        """Count the work of going over all judged edges, which the solver does not see."""
        self._overhead += (
            WORK_PER_SOLVE + passes * self.store.solver.dof * self.store.totals["judged"]
        )

    def evaluate(self) -> None:
        """Optimise the whole graph under the present explanation, and score it."""
        store = self.store
        loops = int(store.totals["statuses"][CLOSURE:, ACCEPTED].sum())
        tolerance = 0.1 / (1 + store.solver.dof * loops)  # a tenth of a nat, as a share of the cost
        methods.reweight(store, max(tolerance, 0 if store.in_skeleton else 2e-4), ITERATIONS)
        self.score = score(store).total
        self.count_passes(1)

    def attempt(self, change: Callable[[], object]) -> bool:
        """Make a change and keep it if it raises the score. Otherwise, or if it raises, undo it."""
        store, before, kept = self.store, self.score, False
        saved = store.checkpoint()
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

    def _fit(self) -> Fit:
        version = int(self.store.solver.tally["version"])
        if self._fitted is None or self._fitted[0] != version:
            self._fitted = version, Fit.of(self.store)
        return self._fitted[1]

    def _proposals(self) -> Iterator[Proposal]:
        fit = self._fit()
        yield from labels.revocations(fit)
        if self.store.config.learn_noise:
            yield from noise.proposals(fit)
        if self.store.in_skeleton:
            yield from slips.proposals(fit)
            if self.store.config.learn_noise:
                yield from bias.proposals(self.store)

    def grow(self) -> bool:
        """Accept the refused edges that the gate now passes, if that raises the score."""
        rows, odds = self._retest()
        sure = self.store.verdicts["log_odds"][rows] > CONFIDENT
        if len(rows) and self.attempt(partial(self._accept, rows, odds, 0.0)):
            return True
        return sure.any() and self.attempt(partial(self._accept, rows[sure], odds[sure], CONFIDENT))

    def _retest(self) -> tuple[np.ndarray, np.ndarray]:
        """The refused edges that pass the gate, the likeliest first, and their prior odds."""
        store, rows = self.store, self.store.open_rows(accepted=False)
        if not len(rows):
            return rows, np.zeros(0)
        odds = labels.prior_log_odds(store, rows) - revisits.costs(store, rows)
        eligible = self._vouched(rows) | (store.verdicts["run_size"][rows] == 1)
        rows, odds = rows[eligible], odds[eligible]
        gate.retest(store.tables, rows, odds, self._vouched(rows), np.inf, 0)
        found = store.verdicts["log_odds"][rows] * (store.verdicts["status"][rows] != PENDING)
        order = np.argsort(-found, kind="stable")[: np.count_nonzero(found > 0)]
        return rows[order], odds[order]

    def _vouched(self, rows: np.ndarray) -> np.ndarray:
        """For each edge: may it move the map? Outside the skeleton, its representative decides."""
        verdicts = self.store.verdicts
        believed = verdicts["status"][verdicts["representative"][rows]] == ACCEPTED
        return believed | self.store.in_skeleton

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
            rows, odds = self._retest()
            if not (store.verdicts["log_odds"][rows] > floor).any() or self.work > self.deadline:
                break
        frames.regroup(store)
        self.evaluate()

    def force(self, candidate: Candidate, rival: float = -np.inf) -> None:
        """Believe a refused run, and let the rest of the explanation give way to it.

        If the score then comes near the `rival` one, the run is open to review again.
        """
        store, pinned = self.store, candidate.rows[:PINNED]
        if store.verdicts["kind"][pinned[0]] == CLOSURE:
            joins = store.verdicts["status"][pinned[0]] == PENDING
            frames.join(store, int(pinned[len(pinned) // 2]), Reason.JOINED)
            store.set_verdicts(pinned, ACCEPTED, Reason.JOINED if joins else Reason.SUPPORTED)
        else:
            alignment.align(store, int(store.solver.edges["target"][pinned[0]]), False, pinned)
            store.set_verdicts(pinned, ACCEPTED, Reason.SUPPORTED)
            frames.regroup(store)
        store.annotate(pinned, pinned=True)
        self.evaluate()
        self.descend(ROUNDS // 2, rival)
        store.annotate(pinned, pinned=False)
        if self.score > rival - CONFIDENT:
            self.evaluate()
            self.descend(ROUNDS // 2)

    def kidnap(self, candidate: Candidate, slip: Slip, rival: float) -> None:
        """Force a run in with a slip already there, so that the map need not bend to find that."""
        self.store.set_noise(self.store.model["factors"], (*self.store.slips, slip))
        self.force(candidate, rival)

    def restart(
        self, seed: Candidate | None, parameters: Parameters, rescale: bool = False
    ) -> None:
        """Begin again from the odometry, and from one refused run if that is given.

        With `rescale`, the noise is first scaled to what the closures miss the odometry by.
        """
        store, rival = self.store, self.score
        located = bool(store.solver.segments["references"].any())
        labels.revoke(store, store.open_rows(accepted=True))
        store.annotate(store.open_rows(accepted=False), expected=np.inf)
        if store.config.learn_noise and not rescale:
            parameters = replace(parameters, factors=noise.limited(store, parameters.factors))
        store.set_parameters(parameters)
        store.dead_reckon()
        self.evaluate()
        if rescale:
            self._retest()
            store.set_noise(noise.scan(store), ())
            store.annotate(store.open_rows(accepted=False), expected=np.inf)
            self.evaluate()
        if seed is not None:
            self.force(seed)
        for pose in alignment.waiting(store):
            alignment.align(store, pose, final=located)
            self.evaluate()
        self.join()
        self.grow()
        self.descend(rival=rival)

    def move_slips(self) -> None:
        """Take back each of the latest slips, and see whether and where it is still needed."""
        for slip in self.store.slips[-TRIES:]:
            if slip in self.store.slips:
                self.attempt(partial(self._heal, slip))
        if len(self.store.slips) > 1 and self.store.in_skeleton and self.store.config.learn_noise:
            self.attempt(self._blame_noise)

    def _blame_noise(self) -> None:
        """Many slips may be one noise factor that is too small."""
        slips.without(self.store, list(self.store.slips))
        self.evaluate()
        while any(self.attempt(each.apply) for each in noise.proposals(self._fit())):
            pass
        self.descend()

    def _heal(self, slip: Slip) -> None:
        slips.without(self.store, [slip])
        self.evaluate()
        if self.store.in_skeleton:
            return self.descend(1)
        for proposal in slips.proposals(self._fit(), near=slip):
            proposal.apply()

    def follow(self, factors: np.ndarray) -> None:
        """Fit the full graph to new verdicts of the skeleton, which has these noise factors."""
        store = self.store
        self.evaluate()
        self.grow()
        if store.config.learn_noise and not noise.says_same_place(store):
            proposal = noise.nearest(store, factors)
            if proposal.gain > CONFIDENT:
                self.attempt(partial(self._regrow, proposal))
        self.refine()

    def _regrow(self, proposal: Proposal) -> None:
        proposal.apply()
        self.store.annotate(self.store.open_rows(accepted=False), expected=np.inf)
        self.evaluate()
        self.grow()

    def refine(self) -> None:
        """Fit the full graph to the skeleton's verdicts."""
        store = self.store
        if (store.verdicts["miss"][store.open_rows(accepted=True), 1] > WRAPS).any():
            self.attempt(self._start_chordal)
        self.descend()
        if store.config.learn_noise and (factors := noise.separated(self._fit())) is not None:
            self.attempt(partial(self._separate, factors))
        self.move_slips()
        closures = store.verdicts["kind"][store.open_rows(accepted=True)] == CLOSURE
        store.set_counters(samples=closures.sum() * store.config.learn_noise)
        self._fitted = None  # it is as large as the graph

    def _start_chordal(self) -> None:
        """Where headings were far off, the map may have settled with a twist in it."""
        start_chordal(self.store.solver)
        self.evaluate()

    def _separate(self, factors: np.ndarray) -> None:
        self.store.set_noise(factors, self.store.slips)
        self.evaluate()
        self.descend()
        logs = np.log(self.store.model["factors"])
        if np.abs(logs[ODOMETRY] - logs[CLOSURE]).max() < np.log(1.1 * PRIORS.overruled[0]):
            # It stayed at the least ratio that is allowed, so the real one is smaller.
            self.score = -np.inf

    def join(self) -> None:
        """Join the components that closures link."""
        store, joined = self.store, True
        while joined:
            joins = candidates(store, store.open_rows(accepted=False), pending=True)[:TRIES]
            joined = any(self.attempt(partial(self._join, each.rows)) for each in joins)

    def _join(self, rows: np.ndarray) -> None:
        frames.join(self.store, int(rows[len(rows) // 2]), Reason.JOINED)
        self.evaluate()
        self.grow()
