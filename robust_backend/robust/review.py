"""Hearing a refused closure together with its witnesses: admitting, swapping and joining."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import contest, rates, segments, slips
from robust_backend.robust.audit import MOST_REVERSALS
from robust_backend.robust.groups import Group, gather
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import ACCEPTED, CLOSURE, EVIDENCE, PENDING, REJECTED, Reason
from robust_backend.robust.trial import CONVINCING, FEW_SAMPLES, PATIENCE

INDEPENDENT = 5.0  # log-odds from other places, with which a group can join segments
AGAINST_ODOMETRY = 7.0  # log-odds with which a group can overrule odometry, if the turn is small
CLOSING_CASES = 24
BEARABLE = 12.0  # log-odds that may count against what accepted closures would lose


def review(ledger: Ledger, lead: int) -> bool:
    """Find the best explanation for a closure and its witnesses. Returns whether it got in."""
    if ledger.bench["dirty"]:
        ledger.solve()
    verdict = ledger.verdicts[lead]
    if verdict["status"] == ACCEPTED or verdict["reversals"] > MOST_REVERSALS:
        return False
    group = gather(ledger, lead)
    if verdict["reason"] == Reason.UNPLACED:
        return _join_if_corroborated(ledger, group)
    waited = ledger.bench["final"] or ledger.bench["updates"] - verdict["arrived"] >= PATIENCE
    needed = 0.0 if waited else CONVINCING
    belief = ledger.test(lead) + group.support - verdict["reversals"]
    if ledger.noise["samples"][CLOSURE] < FEW_SAMPLES and verdict["square"] > 100:
        needed += CONVINCING
    plausible, conflicts = belief > needed, verdict["sigmas"] > 3
    strong = group.support > AGAINST_ODOMETRY
    loss, resisting = 0.0, list[np.ndarray]()
    if conflicts and (plausible or strong):
        loss, resisting = contest.resistance(ledger, lead)
    if (conflicts or not plausible) and contest.outweigh(
        ledger, group, contest.suspects(ledger, lead) + resisting
    ):
        slips.recheck(ledger)
        ledger.solve()
        apart = verdict["reason"] == Reason.UNPLACED
        if not apart:
            ledger.test(lead)
        _admit(ledger, group, Reason.JOINED if apart else Reason.SUPPORTED)
        return True
    strain = 0.5 * verdict["rank"] * verdict["sigmas"] ** 2
    proven = group.support > AGAINST_ODOMETRY + 6 * verdict["angle"] and len(group.rows) > 2
    if conflicts and proven and loss < 0.35 * strain and _overrule(ledger, group):
        return True
    if plausible and loss < 2 * min(belief, BEARABLE) + 10:
        _admit(ledger, group, Reason.SUPPORTED)
        return True
    return False


def _admit(ledger: Ledger, group: Group, reason: Reason) -> None:
    """Accept the lead. The audit then finds that the rest fit."""
    segments.join(ledger, group.lead, reason)
    verdicts = ledger.verdicts
    verdicts["support"][group.lead] = group.support
    verdicts["other"][group.lead] = group.rows[1] if len(group.rows) > 1 else -1
    ledger.solve()
    ledger.retry(group.rows[1:])
    segments.retry_waiting(ledger)
    if (verdicts["status"][group.spokesmen[1:]] != ACCEPTED).all():
        verdicts["support"][group.lead] -= group.independent


def _join_if_corroborated(ledger: Ledger, group: Group) -> bool:
    """No odometry vouches for a link between segments, so closures must vouch for each other."""
    bench = ledger.bench
    statuses = ledger.noise["statuses"][CLOSURE]
    refused = min(ledger.noise["followers"][CLOSURE, 1], statuses[REJECTED])
    mirages = refused > rates.LOOK_ALIKES + 0.02 * statuses[ACCEPTED]
    enough = 2 if bench["final"] else rates.LOOK_ALIKES + 1 if mirages else 3
    if group.independent < (0.01 if bench["final"] else INDEPENDENT) and group.run_size < enough:
        return False
    _admit(ledger, group, Reason.JOINED)
    return True


def _overrule(ledger: Ledger, group: Group) -> bool:
    """Force a group in, and keep it if one slipped odometry edge explains the strain."""
    solver, rows = ledger.solver, np.array(group.spokesmen)
    solver.set_weights(rows, 1.0)
    slipped = slips.find(ledger, rows)
    solver.set_weights(rows, 0.0)
    if slipped is not None:
        ledger.verdicts["leverage"][group.lead] = segments.JOINING
        _admit(ledger, group, Reason.SUPPORTED)
    ledger.solve()
    return slipped is not None


def open_cases(ledger: Ledger, latest: int | None = None) -> np.ndarray:
    """The first refused closure of each run, those likeliest to be true first."""
    verdicts, rows = ledger.verdicts, ledger.docket(latest)
    rows = rows[(verdicts["status"][rows] != ACCEPTED) & (verdicts["kind"][rows] == CLOSURE)]
    if not len(rows) or ledger.bench["gate"] != EVIDENCE:
        return rows[:0]
    rows = rows[~verdicts["settled"][rows] & (verdicts["reason"][rows] != Reason.UNPLACED)]
    _, first, sizes = np.unique(verdicts["run"][rows], return_index=True, return_counts=True)
    rows = rows[first]
    misses = verdicts["distance"][rows] / max(ledger.bench["spread"], 1.0) + verdicts["angle"][rows]
    promise = 2 * np.log(sizes) - np.log(misses + 0.01)
    hopeful = (sizes > 2) | (verdicts["reason"][rows] != Reason.WILD)
    return rows[hopeful][np.argsort(-promise[hopeful], kind="stable")]


def close_cases(ledger: Ledger) -> None:
    """The closing review: join what can be joined, and hear the likeliest open cases."""
    rows = ledger.docket()
    _join_best(ledger, rows[ledger.verdicts["reason"][rows] == Reason.UNPLACED])
    for lead in open_cases(ledger)[:CLOSING_CASES]:
        review(ledger, lead)


def _join_best(ledger: Ledger, rows: np.ndarray, most: int = 400) -> None:
    """Join segments that are still apart, the best corroborated first."""
    verdicts = ledger.verdicts
    _, first, sizes = np.unique(verdicts["run"][rows], return_index=True, return_counts=True)
    leads = rows[first[np.argsort(-sizes, kind="stable")[:most]]]
    groups = sorted(
        (gather(ledger, lead, len(verdicts)) for lead in leads), key=lambda group: -group.standing
    )
    for group in groups:
        if (
            len(group.rows) > 1
            and verdicts["status"][group.lead] == PENDING
            and ledger.apart(group.lead)
        ):
            _join_if_corroborated(ledger, group)
