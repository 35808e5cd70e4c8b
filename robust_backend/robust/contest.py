"""Finding accepted runs of closures that are less likely than what they conflict with."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import rates, segments
from robust_backend.robust.groups import SEARCHED, Group
from robust_backend.robust.hypothetical import Hypothetical
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import ACCEPTED, CLOSURE, REJECTED, Reason
from robust_backend.robust.trial import CONVINCING, REVOKE

MOST_SUSPECTS = 8  # runs
LONGEST_SUSPECT = 40  # closures
MARGIN = 1.0  # log-odds by which a swap must win


def _open_to_review(ledger: Ledger) -> np.ndarray:
    verdicts = ledger.verdicts
    rows = ledger.docket(None if ledger.bench["final"] else SEARCHED)
    rows = rows[(verdicts["status"][rows] == ACCEPTED) & (verdicts["kind"][rows] == CLOSURE)]
    return rows[~verdicts["settled"][rows]]


def _runs(ledger: Ledger, rows: np.ndarray, scores: np.ndarray, most: int) -> list[np.ndarray]:
    """The short runs that hold the highest scores above 1."""
    runs = ledger.verdicts["run"][rows]
    highest = np.argsort(-scores, kind="stable")[: 8 * most]
    found = (rows[runs == run] for run in dict.fromkeys(runs[highest[scores[highest] > 1]]))
    return [run for run in found if len(run) <= LONGEST_SUSPECT][:most]


def suspects(ledger: Ledger, lead: int | None, most: int = MOST_SUSPECTS) -> list[np.ndarray]:
    """Accepted runs that moved the map when they came, and lie across the lead's loop."""
    verdicts, edges, rows = ledger.verdicts, ledger.solver.edges, _open_to_review(ledger)
    # One that was let in on a poor fit is as suspect as one that ended a long drift.
    misfit = verdicts["entry_square"][rows] / ledger.noise["scale"][CLOSURE]
    pull = verdicts["entry_leverage"][rows] + np.log1p(misfit) / 2
    if lead is None:
        pull *= (misfit > 4) & verdicts["startled"][rows]
    elif len(ledger.solver.segments) == 1:
        ends = np.sort([edges["source"][rows], edges["target"][rows]], axis=0)
        low, high = sorted((edges["source"][lead], edges["target"][lead]))
        shared = np.minimum(ends[1], high) - np.maximum(ends[0], low)
        pull = np.where(shared > 0, pull + np.log(np.maximum(shared, 1) / (ends[1] - ends[0])), 0.0)
    return _runs(ledger, rows, pull / 1.5, most)


def resistance(ledger: Ledger, lead: int) -> tuple[float, list[np.ndarray]]:
    """The log-likelihood that accepted closures would lose to the lead, and those losing most."""
    solver, rows = ledger.solver, _open_to_review(ledger)
    rows = rows[solver.edges["applied"][rows] > 0]
    weights = solver.edges["applied"][rows] / (2 * ledger.noise["scale"][CLOSURE])
    before = (solver.linear_errors(rows) ** 2).sum(1)
    solver.set_weights(np.array([lead]), 1.0)
    solver.update_linear()
    losses = weights * ((solver.linear_errors(rows) ** 2).sum(1) - before)
    solver.set_weights(np.array([lead]), 0.0)
    solver.update_linear()
    notable = max(0.02 * losses.max(initial=0.0), 0.5)
    return float(losses.sum()), _runs(ledger, rows, losses / notable, MOST_SUSPECTS // 2)


def outweigh(ledger: Ledger, group: Group, runs: list[np.ndarray]) -> bool:
    """If a few of these runs are all that stand against a group, and less likely, revoke them."""
    runs = list({int(run[0]): run for run in runs}.values())
    longest = max(2 * len(group.rows), rates.LOOK_ALIKES if group.independent else 0)
    runs = [
        run
        for run in runs
        if len(run) <= longest and ledger.run_support(len(run)) < group.standing + CONVINCING
    ]
    if not runs:
        return False
    world, lead = Hypothetical(ledger, np.concatenate([[group.lead], *runs])), [group.lead]
    needed = MARGIN + ledger.verdicts["reversals"][group.lead]
    options = [(world.odds(lead, [run]), [run]) for run in runs]
    odds = world.odds(lead, runs)
    if odds + group.standing > 0 and len(runs) > 1:
        culprits = runs
        for run in reversed(runs):
            rest = [other for other in culprits if other is not run]
            if rest and (lighter := world.odds(lead, rest)) > odds - 2:
                culprits, odds = rest, lighter
        options.append((odds, culprits))
    now = np.fmax(ledger.test(group.lead) + group.standing, 0.0)
    gains = [
        (odds + group.standing - now - max(world.worth(culprits), 0.0), culprits)
        for odds, culprits in options
        if odds + group.standing > now + needed
    ]
    gain, culprits = max(gains, key=lambda option: option[0], default=(0.0, []))
    if gain <= needed:
        return False
    _revoke(ledger, np.concatenate(culprits), Reason.OUTWEIGHED, group.lead)
    return True


def _revoke(ledger: Ledger, rows: np.ndarray, reason: Reason, other: int = -1) -> None:
    ledger.rule(rows, REJECTED, reason, other)
    segments.part(ledger)
    ledger.solve()
    ledger.reopen()


def retest_runs(ledger: Ledger, lead: int | None, most: int = MOST_SUSPECTS) -> bool:
    """Leave out whole runs, whose members shield each other from single tests. Revoke the worst."""
    if ledger.bench["dirty"]:
        ledger.solve()
    runs = [run for run in suspects(ledger, lead, most) if len(run) > 1]
    worths = [
        Hypothetical(ledger, run).worth([run]) + ledger.verdicts["support"][run].max()
        for run in runs
    ]
    if not runs or min(worths) >= REVOKE:
        return False
    _revoke(ledger, runs[int(np.argmin(worths))], Reason.CONTRADICTED)
    return True
