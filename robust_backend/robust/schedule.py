"""What happens in one update, and at the end.

The compiled gate judges each new edge, and asks for a solve, a join or a review when one is due.
"""

from __future__ import annotations

from collections import Counter
from copy import copy

import numpy as np

from robust_backend.robust import alignment, frames, gate, methods
from robust_backend.robust.review import Reviewer
from robust_backend.robust.rivals import Rival
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    CLOSURE,
    NO_GATE,
    ODOMETRY,
    PENDING,
    REJECTED,
    Reason,
)
from robust_backend.solver.incremental import URGENT
from robust_backend.solver.jit import direct


class Schedule:
    """Decides when the store is solved and reviewed."""

    def __init__(self, store: Store, live: bool = True) -> None:
        """Unless it is `live`, nobody reads the map before `finish`."""
        self.store, self._live = store, live
        self._judge = direct(gate.judge, store.tables, True)
        self.reset()

    def reset(self) -> None:
        """Forget which trials have been made."""
        self.reviewer = Reviewer(self.store, self._live)
        self._waited: Counter[tuple[int, int]] = Counter()  # edges, by the frames that they link
        self._solved = 0  # the edges that had been judged at the last solve

    def successor(self, store: Store) -> Schedule:
        """For a store that carries on from this one's, with other rows."""
        new = copy(self)
        new.store, new.reviewer = store, self.reviewer.successor(store)
        new._waited, new._solved = self._waited.copy(), store.totals["judged"]
        return new

    def __getstate__(self) -> dict:
        return vars(self) | {"_judge": None}

    def __setstate__(self, state: dict) -> None:
        vars(self).update(state, _judge=direct(gate.judge, state["store"].tables, True))

    @property
    def rivals(self) -> list[Rival]:
        """The other maps that scored nearly as well, when they were last tried."""
        return self.reviewer.rivals.close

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
                self.solve()
                self.reviewer.review()
            request = self._judge(tables, False)

    def reconsider(self) -> None:
        """After an operator's verdict: solve, and review at once."""
        self.solve()
        self._admit_waiting()
        self.reviewer.reopen()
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
        new = store.judged()[self._solved :]
        new = new[store.verdicts["kind"][new] != ODOMETRY]
        for row in np.intersect1d(new, methods.robust_rows(store)):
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
            self.reviewer.join()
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

    def finish(self) -> bool:
        """Review the verdicts with hindsight, then converge. Returns whether that succeeded."""
        store = self.store
        store.set_counters(defers=False)
        self.update()
        for pose in alignment.waiting(store):
            alignment.align(store, pose, final=True)
            self.solve()
        self._admit_waiting()
        self.update()
        self.reviewer.close()
        return methods.converge(store)
