"""The algorithm: what happens in one update, and in the closing review."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import calibration, contest, methods, review, segments, slips
from robust_backend.robust.gate import judge
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.references import References
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    DONE,
    EVIDENCE,
    JOIN,
    LEARN,
    NO_GATE,
    PLACE,
    REFLECT,
    REVIEW,
    SOLVE,
    Reason,
)
from robust_backend.solver.jit import direct

CLOSING_ROUNDS = 6
SETTLED = 0.005  # of the map's spread: a round that moves it less is the last
REMEMBERED = 1000  # the latest closures, whose cases stay open
SEARCHES_PER_UPDATE, SAVED_SEARCHES = 0.04, 20
LONG_RUN = 8  # closures, which get a review whatever the budget


class Pipeline:
    """Screen new edges, solve, and review old verdicts, in bounded work."""

    def __init__(self, ledger: Ledger, odometry_guessed: bool) -> None:
        self.ledger, self.references = ledger, References(ledger)
        self._judge = direct(judge, ledger.court, True)
        self._calibration = calibration.Calibration(ledger, odometry_guessed)
        self._samples = ledger.noise["statuses"][CLOSURE]
        self.restart()

    def restart(self) -> None:
        """Forget which searches have been made."""
        self._surprise = 0  # the latest closure that was accepted against expectation
        self._heard_after: dict[int, int] = {}  # by lead, the closures that had followed it
        self._recheck_at = 0.0
        self._spent = -np.inf  # on reviews
        self._calibrate_at = calibration.FEWEST
        self._recalibrate_at = 4 * calibration.FEWEST  # references

    def update(self) -> None:
        ledger = self.ledger
        request = self._judge(ledger.court, True)
        while request != DONE:
            if request == SOLVE:
                ledger.solve()
                if self._samples[ACCEPTED] >= self._calibrate_at:
                    self._calibrate()
            elif request == LEARN:
                ledger.learn()
            else:
                self._answer(request, int(ledger.bench["subject"]))
            request = self._judge(ledger.court, False)

    def _answer(self, request: int, row: int) -> None:
        ledger = self.ledger
        if request == REVIEW:
            self._review(row)
        elif request == REFLECT:
            self._reflect()
        elif request == JOIN:
            ledger.verdicts["settled"][row] = ledger.verdicts["kind"][row] != CLOSURE
            segments.join(ledger, row, Reason.TAKEN)
            ledger.solve()
            segments.retry_waiting(ledger)
        elif request == PLACE:
            self.references.place(row)
            if ledger.bench["references"] >= self._recalibrate_at:
                self._recalibrate_at *= 2
                self._calibrate()
        else:
            if ledger.bench["watch"] == 3:
                self._surprise = row
            if ledger.bench["dirty"]:
                ledger.solve()
            if self._can_afford():
                self._explain(self._surprise)
                self._spent += 1

    def _can_afford(self) -> bool:
        """Searches that come to nothing use up a budget, which each update adds to."""
        earned = int(self.ledger.bench["updates"]) * SEARCHES_PER_UPDATE
        self._spent = min(max(self._spent, earned - SAVED_SEARCHES), earned + 1)
        return self._spent <= earned

    def _review(self, row: int) -> None:
        ledger, verdicts = self.ledger, self.ledger.verdicts
        if not self._can_afford() and verdicts["run_size"][verdicts["run"][row]] < LONG_RUN:
            return
        surprising = verdicts["sigmas"][row] > 3
        if not review.review(ledger, row):
            self._spent += 0.05 if verdicts["reason"][row] == Reason.UNPLACED else 1
        elif surprising:
            ledger.bench["watch"], self._surprise = 3, row

    def _reflect(self) -> None:
        """Hear a case whose witnesses may have come in since, and now and then place the slips."""
        ledger, heard = self.ledger, int(self.ledger.bench["heard"])
        for lead in review.open_cases(ledger, REMEMBERED)[:8].tolist():
            # Each is heard again when the closures since have doubled.
            since = heard - int(ledger.verdicts["place"][lead])
            if since >= 2 * self._heard_after.get(lead, 0):
                self._heard_after[lead] = since
                self._review(lead)
                break
        if ledger.slipped and heard >= self._recheck_at:
            self._recheck_at = 1.1 * heard + 4
            slips.recheck(ledger)

    def _explain(self, surprise: int) -> None:
        """A closure strains the map: blame a run of look-alikes or a slip, if either fits."""
        ledger = self.ledger
        if (
            not contest.retest_runs(ledger, surprise)
            and ledger.verdicts["status"][surprise] == ACCEPTED
        ):
            slips.find(ledger, np.array([surprise]))

    def _calibrate(self) -> bool:
        growth = 2 if self._calibration.guessing() else 4
        self._calibrate_at = growth * max(int(self._samples[ACCEPTED]), calibration.FEWEST)
        return bool(self.ledger.bench["learn"]) and self._calibration.run()

    def finish(self) -> bool:
        """Review every verdict with hindsight, then converge. Returns whether that succeeded."""
        ledger, bench = self.ledger, self.ledger.bench
        self.update()
        bench["final"] = True
        try:
            if bench["references"]:
                self.references.finish()
            if bench["gate"] != NO_GATE:
                self._close()
        finally:
            bench["final"] = False
        return methods.converge(ledger)

    def _close(self) -> None:
        ledger = self.ledger
        ledger.solver.invalidate()  # a fresh ordering makes every test cheaper
        ledger.solve()
        ledger.bench["epoch"] += 1
        for round_ in range(CLOSING_ROUNDS):
            if not self._review_all(calibrate=round_ < 2):
                break
        ledger.audit_all()

    def _review_all(self, calibrate: bool) -> bool:
        """One round of the closing review. Returns whether the map changed enough for another."""
        ledger, bench = self.ledger, self.ledger.bench
        before = ledger.solver.estimates()[:, : ledger.solver.dimension]
        ledger.learn()
        ledger.audit_all()
        review.close_cases(ledger)
        changed = False
        if bench["gate"] == EVIDENCE:
            contest.retest_runs(ledger, None, 32)
            slips.recheck(ledger)
            for surprise in slips.surprises(ledger):
                self._explain(surprise)
            changed = calibrate and self._calibration.guessing() and self._calibrate()
        segments.part(ledger)
        ledger.solve()
        moves = ledger.solver.estimates()[:, : ledger.solver.dimension] - before
        return changed or np.sqrt(moves.var(0).sum()) > SETTLED * bench["spread"]
