"""What happens in one update, and in the closing review.

The compiled gate judges each new edge. Reviews run as far as the work that the updates have earned
allows. Work is counted in poses eliminated and not in seconds, so a run can be repeated exactly.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from robust_backend.robust import alignment, bias, frames, gate, labels, methods, slips
from robust_backend.robust.candidates import Candidate, candidates
from robust_backend.robust.search import WRAPS, Search
from robust_backend.robust.skeleton import Skeleton, refused_runs
from robust_backend.robust.store.store import Parameters, Store
from robust_backend.robust.store.tables import (
    CLOSURE,
    EVIDENCE,
    NO_GATE,
    ODOMETRY,
    PENDING,
    REJECTED,
    Reason,
)
from robust_backend.solver.incremental import URGENT
from robust_backend.solver.jit import direct

WORK_PER_UPDATE = 1000
SAVED_WORK = 1_000_000  # the most that unused updates add up to
CLOSING_WORK = 500_000
LONGEST_SEARCH = 1_000_000, 30  # the work of one review: so much, and so much for each edge
DISPUTED = 0.03  # the share of refused edges from which other maps are looked for
SLIGHT = 0.25  # steps, and tenths of a radian
FAR = 5.0  # steps
LINKING = 8  # passes over the edges that it costs to find their runs and repeats
GROWTH = 2  # of the number of edges, from one routine review to the next
PROMISING = 2.0  # nats: a candidate that is worth a trial while work is plentiful
PRESSING = 12.0  # and one that is worth the last of it, and a restart
CLOSE = 5.0
PER_RUN = 0.5
SEEDED = True
WORK_PER_LOOK = 500


def _differs(store, a, b):
    from robust_backend.simulation.accuracy import absolute_error
    k = len(a) // 200 + 1
    return absolute_error(a[1::k], b[1::k]) > 0.02 * store.totals["spread"]


class Schedule:
    """Decides when the store is solved and searched."""

    def __init__(self, store: Store) -> None:
        self.store, self.search, self.skeleton = store, Search(store), Skeleton(store)
        self._judge = direct(gate.judge, store.tables, True)
        self._spent: float = -SAVED_WORK
        self.reset()

    def reset(self) -> None:
        """Forget which trials have been made."""
        self._tried: dict[int, tuple[float, int]] = {}  # by run: its promise then, and when
        self._waited: Counter[tuple[int, int]] = Counter()  # edges, by the frames that they link
        self._restarted = self._refined = self._solved = 0  # the edges that had been judged by then
        self.skeleton.parameters = None
        self._routine, self._margin, self._reached = 4, np.inf, set()
        self.store.set_counters(review_judged=4, review_clock=0)
        self.store.set_log_odds(labels.rates(self.store))

    def update(self) -> None:
        """Judge the new edges, solve, and review as far as is due."""
        tables = self.store.tables
        request = self._judge(tables, True)
        while request != gate.DONE:
            if request == gate.SOLVE:
                self.solve()
            elif request == gate.PLACE:
                self._place()
            else:
                self._review()
            request = self._judge(tables, False)

    def reconsider(self) -> None:
        """After an operator's verdict: solve, and review at once."""
        self.solve()
        self._tried.clear()
        self._admit_waiting()
        self._routine = 0
        self.store.set_counters(review_judged=0)
        self.update()

    def solve(self) -> None:
        """Bring the map up to date. If that fails, withdraw the new edge that is to blame."""
        store = self.store
        largest = store.update()
        if largest > URGENT:
            points = store.solver.poses["point"].copy()  # which are always finite
            if not np.isfinite(largest):
                store.failures += 1
                self._withdraw_culprit(points)
            store.solver.stay(points)
            methods.reweight(store, 1e-3, 20)
        self._solved = store.totals["judged"]

    def _withdraw_culprit(self, points: np.ndarray) -> None:
        store, solver = self.store, self.store.solver
        solver.linearise_at(points)
        if np.isfinite(solver.factorise()):
            return
        for row in np.intersect1d(store.judged()[self._solved :], store.open_rows(accepted=True)):
            rows, weights = np.array([row]), solver.edges["weight"][[row]]
            store.set_weights(rows, 0 * weights)
            if np.isfinite(solver.factorise()):
                store.set_verdicts(rows, REJECTED, Reason.BROKE_SOLVER)
                store.annotate(rows, fixed=True)
                return frames.regroup(store)
            store.set_weights(rows, weights)

    def _place(self) -> None:
        """The latest edge cannot be tested until its component is joined or aligned."""
        store, solver, gate_ = self.store, self.store.solver, self.store.model["gate"]
        row = int(store.judged()[-1])
        kind, edge = int(store.verdicts["kind"][row]), solver.edges[row]
        ends = solver.poses["segment"][[edge["source"], edge["target"]]]
        key = int(ends.min()) if kind == CLOSURE else -kind, int(ends.max())
        count = self._waited[key] = self._waited[key] + 1
        if kind == ODOMETRY or (kind == CLOSURE and gate_ == NO_GATE):
            frames.join(store, row, Reason.TAKEN)
        elif count % (1 << max(count.bit_length() - 4, 0)):  # ever more rarely, if it goes on
            return
        elif kind == CLOSURE:
            self._search_skeleton(self.search.join)
        else:
            alignment.align(store, int(edge["target"]), final=False)
        self.solve()
        if self._admit_waiting():
            del self._waited[key]

    def _admit_waiting(self) -> bool:
        """Put the waiting edges that the map can now test before the gate."""
        store = self.store
        rows = store.open_rows(accepted=False)
        rows = rows[(store.verdicts["status"][rows] == PENDING) & frames.testable(store, rows)]
        if len(rows):
            store.requeue(rows)
        return bool(len(rows))

    def _search_skeleton(self, action: Callable[[], None]) -> bool:
        """Returns whether the explanation changed. If so, the full graph has followed."""
        search, skeleton = self.search, self.skeleton
        search.count_passes(LINKING)
        self._allow_search()
        with skeleton.entered():
            search.evaluate()
            action()
        if skeleton.changed and skeleton.parameters and self.store.model["gate"] == EVIDENCE:
            self._allow_search()
            search.follow(skeleton.parameters.factors)
        return skeleton.changed

    def _allow_search(self) -> None:
        fixed, each = LONGEST_SEARCH
        self.search.deadline = self.search.work + fixed + each * len(self.store.verdicts)

    def _refine(self) -> None:
        self._allow_search()
        self.search.evaluate()
        self.search.refine()
        self._refined = int(self.store.totals["judged"])

    def _review(self) -> None:
        """Try the most promising refused run. Routinely, also try whole maps and fit the noise."""
        store, search, totals = self.store, self.search, self.store.totals
        began, judged, updates = search.work, int(totals["judged"]), int(totals["updates"])
        frames.regroup(store)
        if store.model["gate"] != EVIDENCE:
            methods.reweight(store, 1e-3, 5)
            return store.set_counters(review_judged=judged + judged // 8 + 1, review_clock=2**62)
        routine, disputed = judged >= self._routine, self._is_disputed()
        earned = (updates + judged // 4) * WORK_PER_UPDATE
        self._spent = max(self._spent, earned - SAVED_WORK)
        self._thorough = disputed and earned - self._spent > SAVED_WORK / 2
        close = self._margin < CLOSE and judged >= totals["review_judged"] and earned > self._spent
        if routine:
            self._routine = judged * (GROWTH if disputed else GROWTH**2) + 1
        if close:
            self._margin = np.inf
            self._tried.clear()
        self.solve()
        due, changed = self._due_now(disputed) if earned > self._spent else [], False
        wait = 1 + (search.work - began + len(store.tracks)) // WORK_PER_LOOK
        if due or close or (routine and disputed):
            changed = self._search_skeleton(partial(self._try_next, close))
            self._mark_tried(due[:1])
        if routine and not changed and len(store.reviewable()):
            self._refine()
        if routine or due:
            store.set_log_odds(labels.rates(store))
        again = judged + 1 + judged // 16 if self._margin < CLOSE else np.inf
        store.set_counters(
            refusals=len(due) > 1 or changed or earned <= self._spent,
            review_clock=updates + judged + wait,
            review_judged=min(self._routine, again),
        )

    @contextmanager
    def _charged(self) -> Iterator[None]:
        began = self.search.work
        yield
        self._spent += self.search.work - began

    def _is_disputed(self) -> bool:
        """Could a different map explain the edges? Not if nearly all fit as they came."""
        store, verdicts = self.store, self.store.verdicts
        accepted, refused = store.open_rows(accepted=True), store.open_rows(accepted=False)
        # Under guessed noise, the gate may have let a mistake move the map.
        moved = verdicts["miss"][accepted, 0] > FAR * store.mean_step
        return bool(
            (store.odometry_guessed and moved.any())
            or len(refused) + (verdicts["miss"][accepted, 1] > WRAPS).sum() > DISPUTED * len(accepted)
            or (verdicts["kind"][accepted] > CLOSURE).any()
        )

    def _due_now(self, disputed: bool) -> list[Candidate]:
        """The same before a search. Where nearly all edges fit, a slight miss changes nothing."""
        store = self.store
        rows = store.open_rows(accepted=False)
        slight = (store.verdicts["miss"][rows] < SLIGHT * np.array([store.mean_step, 0.1])).all(1)
        if not (len(rows) if disputed else not slight.all()):
            return []
        self.search.count_passes(LINKING // 4)
        return self._due(np.setdiff1d(refused_runs(store), rows[slight & (not disputed)]))

    def _due(self, rows: np.ndarray) -> list[Candidate]:
        """The candidates that have not been tried, or have become much more promising since."""
        due, judged = [], int(self.store.totals["judged"])
        # The more runs the map rests on, the less one more can overturn.
        runs = len(np.unique(self.store.verdicts["run"][self.store.open_rows(accepted=True)]))
        least = min(PROMISING + runs * PER_RUN, PRESSING) if self._thorough else PRESSING
        for candidate in candidates(self.store, rows, pending=False):
            promise, when = self._tried.get(candidate.run, (-np.inf, 0))
            anew = (
                candidate.promise > min(1.5 * promise, promise + PRESSING) or judged > GROWTH * when
            )
            if candidate.promise > least and anew:
                due.append(candidate)
        return due

    def _mark_tried(self, tried: list[Candidate]) -> None:
        for candidate in tried:
            self._tried[candidate.run] = candidate.promise, int(self.store.totals["judged"])

    def _try_next(self, close: bool) -> None:
        with self._charged():
            self.search.descend()
            if due := self._due(self.store.open_rows(accepted=False)):
                self._try(due)
        if self.store.totals["judged"] > np.sqrt(GROWTH) * self._restarted:
            self._try_whole_maps()
        elif close:
            with self._charged():
                self._try_whole_maps()

    def _try(self, due: list[Candidate]) -> None:
        """Try the first candidate. Those that go in with it count as tried."""
        search, candidate = self.search, due[0]
        self._reached = {candidate.run}
        forced = self._trial(partial(search.force, candidate, search.score))
        enough = not forced and candidate.promise > 2 * PRESSING
        if enough and (slip := slips.before(self.store, int(candidate.rows[0]))):
            forced = self._trial(partial(search.kidnap, candidate, slip, search.score))
        if not forced and candidate.promise > PRESSING and self._thorough and SEEDED:
            parameters = replace(self.store.parameters(), slips=())
            self._trial(partial(search.restart, candidate, parameters))
        self._mark_tried([each for each in due if each.run in self._reached])

    def _try_whole_maps(self) -> None:
        """Restart with the learned noise, with the stated one, and with other biases."""
        store, search = self.store, self.search
        if not (store.slips or self._is_disputed()):
            return
        self._restarted = int(store.totals["judged"])
        search.move_slips()
        learned = Parameters(self.skeleton.full.factors, store.model["biases"].copy(), ())
        starts = [(learned, False)]
        if store.config.learn_noise:
            stated = replace(learned, factors=np.ones_like(learned.factors))
            starts += [(stated, True)] + [(stated, False)] * bool(learned.factors.min() < 0.1)
            starts += [(replace(learned, biases=biases), False) for biases in bias.scan(store)]
        for start in starts:
            if search.work < search.deadline:
                self._trial(partial(search.restart, None, *start))

    def _trial(self, change: Callable[[], None]) -> bool:
        """Attempt another map, and note how close a call it was."""
        store, search = self.store, self.search
        before, score = store.solver.estimates(), search.score

        def observed() -> None:
            change()
            if _differs(store, before, store.solver.estimates()):
                self._margin = min(self._margin, abs(search.score - score))
            self._reached.update(store.verdicts["run"][store.open_rows(accepted=True)].tolist())

        observed.func, observed.args = change.func, change.args
        return search.attempt(observed)

    def finish(self) -> bool:
        """Review the verdicts with hindsight, then converge. Returns whether that succeeded."""
        store = self.store
        self.update()
        for pose in alignment.waiting(store):
            alignment.align(store, pose, final=True)
            self.solve()
        self._admit_waiting()
        self.update()
        if store.model["gate"] == EVIDENCE and len(store.reviewable()):
            self._tried.clear()
            self._thorough = disputed = self._is_disputed()
            if disputed or self._due_now(disputed):
                # A second search finds the runs under the noise that the first has learned.
                if self._search_skeleton(self._try_all):
                    self._search_skeleton(self._try_all)
            if disputed or store.totals["judged"] > GROWTH * self._refined:
                self._refine()
        return methods.converge(store)

    def _try_all(self) -> None:
        search, store, began = self.search, self.store, self.search.work
        search.join()
        search.descend()
        self._try_whole_maps()
        while search.work - began < CLOSING_WORK:
            if not (due := self._due(store.open_rows(accepted=False))):
                break
            self._try(due)
