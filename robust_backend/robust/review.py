"""Reviews that take a whole group of closures at once: admitting, swapping and joining."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robust_backend.robust import rates, segments, slips, support
from robust_backend.robust.gate import CONVINCING, FEW_SAMPLES, MOST_REVERSALS, REVOKE
from robust_backend.robust.hypothetical import Hypothetical
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import ACCEPTED, CLOSURE, EVIDENCE, PENDING, REJECTED, Reason

SEARCHED = 2000  # the latest closures, among which witnesses and suspects are sought
MOST_WITNESSES = 100
MOST_SUSPECTS = 8  # runs
LONGEST_SUSPECT = 40  # closures
STRONGEST_WITNESS = 15.0  # log-odds
INDEPENDENT = 5.0  # log-odds from other places, with which a group can join segments
AGAINST_ODOMETRY = 9.0  # log-odds with which a group can overrule odometry
MARGIN = 1.0  # log-odds by which a swap must win


@dataclass(frozen=True)
class Group:
    """A closure that is not accepted, and those that agree with it."""

    lead: int
    rows: np.ndarray
    spokesmen: list[int]  # one from each run, the lead first
    run_size: int  # of the lead's run
    independent: float  # log-odds from the other runs
    support: float  # those, and from the runs' lengths

    @property
    def standing(self) -> float:
        """What it brings to a contest, where a longer run breaks a tie."""
        return self.support + np.log(self.run_size)


def gather(ledger: Ledger, lead: int, depth: int = SEARCHED) -> Group:
    """Find a closure's witnesses. Each other run counts once, by its best agreement."""
    found = np.empty((MOST_WITNESSES, 3))
    found = found[: support.find_witnesses(ledger.court, int(lead), depth, found)]
    rows = np.r_[lead, found[:, 0]].astype(np.int64)
    runs = ledger.verdicts["run"][rows]
    size = int((runs == runs[0]).sum())
    others = np.flatnonzero(runs[1:] != runs[0])
    others = others[np.argsort(-found[others, 1])]
    others = np.sort(others[np.unique(runs[1:][others], return_index=True)[1]])
    independent, count = _joint_evidence(found[others, 1], found[others, 2])
    spokesmen = [int(lead), *rows[1 + others[:count]].tolist()]
    return Group(
        int(lead), rows, spokesmen, size, independent, independent + ledger.run_support(size)
    )


def _joint_evidence(agreement: np.ndarray, searched: np.ndarray) -> tuple[float, int]:
    """The log-odds that the nearest witnesses add, and how many of them it takes.

    If the lead is true, some share of the closures around it are too. So each one that was
    searched and does not agree counts against it, and a wide search cannot win by chance.
    """
    if not len(agreement):
        return 0.0, 0
    shares = np.array([[0.003], [0.03], [0.1], [0.4]])
    ratios = np.exp(np.minimum(agreement - support.AGREES, STRONGEST_WITNESS))
    totals = np.log1p(shares / (1 - shares) * ratios).cumsum(1) + searched * np.log1p(-shares)
    totals = totals.max(0) - 1.0
    best = int(np.argmax(totals))
    return (float(totals[best]), best + 1) if totals[best] > 0 else (0.0, 0)


def review(ledger: Ledger, lead: int) -> bool:
    """Find the best explanation for a closure and its witnesses. Returns whether it was accepted."""
    if ledger.bench["dirty"]:
        ledger.solve()
    verdict = ledger.verdicts[lead]
    if verdict["status"] == ACCEPTED or verdict["reversals"] > MOST_REVERSALS:
        return False
    group = gather(ledger, lead)
    if verdict["reason"] == Reason.UNPLACED:
        return _join_if_corroborated(ledger, group)
    odds = ledger.test(lead)
    needed = 0.0 if ledger.bench["final"] else CONVINCING
    if ledger.noise["samples"][CLOSURE] < FEW_SAMPLES and verdict["square"] > 100:
        needed *= 2
    plausible = odds + group.support > needed + verdict["reversals"]
    if (not plausible or verdict["sigmas"] > 3) and _contest(ledger, group):
        return True
    if group.support > AGAINST_ODOMETRY and verdict["sigmas"] > 3 and _overrule(ledger, group):
        return True
    if not plausible or (
        verdict["sigmas"] > 4 and _damage(ledger, lead) > odds + group.support + 10
    ):
        return False
    _admit(ledger, group, Reason.SUPPORTED)
    return True


def _damage(ledger: Ledger, lead: int) -> float:
    """The log-likelihood that accepted closures would lose. Support excuses drift, and not this."""
    solver, rows = ledger.solver, ledger.docket(SEARCHED)
    rows = rows[solver.edges["applied"][rows] > 0.5]
    before = (solver.linear_errors(rows) ** 2).sum()
    solver.set_weights(np.array([lead]), 1.0)
    solver.update_linear()
    after = (solver.linear_errors(rows) ** 2).sum()
    solver.set_weights(np.array([lead]), 0.0)
    solver.update_linear()
    return float(0.5 * (after - before) / ledger.noise["scale"][CLOSURE])


def _admit(ledger: Ledger, group: Group, reason: Reason) -> None:
    """Accept the lead. The audit then finds that the rest fit."""
    segments.join(ledger, group.lead, reason)
    verdicts = ledger.verdicts
    verdicts["support"][group.lead] = group.support
    verdicts["other"][group.lead] = group.rows[1] if len(group.rows) > 1 else -1
    ledger.solve()
    ledger.retry(group.rows[1:])
    segments.retry_waiting(ledger)


def _join_if_corroborated(ledger: Ledger, group: Group) -> bool:
    """No odometry vouches for a link between segments, so closures must vouch for each other."""
    bench = ledger.bench
    mirages = (
        ledger.noise["followers"][CLOSURE, 1] > rates.LOOK_ALIKES
        and ledger.noise["statuses"][CLOSURE, REJECTED] > rates.LOOK_ALIKES
    )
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
        ledger.verdicts["square"][group.lead] = 0.0
        _admit(ledger, group, Reason.SUPPORTED)
    ledger.solve()
    return slipped is not None


def _suspects(ledger: Ledger, lead: int | None, most: int) -> list[np.ndarray]:
    """Short accepted runs that moved the map when they came, and lie across the lead's loop."""
    verdicts, edges = ledger.verdicts, ledger.solver.edges
    rows = ledger.docket(None if ledger.bench["final"] else SEARCHED)
    rows = rows[
        (verdicts["status"][rows] == ACCEPTED)
        & (verdicts["kind"][rows] == CLOSURE)
        & ~verdicts["settled"][rows]
    ]
    runs = verdicts["run"][rows]
    # One that was let in on a poor fit is as suspect as one that ended a long drift.
    scale = ledger.noise["scale"][CLOSURE]
    pull = verdicts["entry_leverage"][rows] + np.log1p(verdicts["entry_square"][rows] / scale) / 2
    if lead is None:
        pull *= verdicts["entry_square"][rows] > 4 * scale
    elif len(ledger.solver.segments) == 1:
        ends = np.sort([edges["source"][rows], edges["target"][rows]], axis=0)
        low, high = sorted((edges["source"][lead], edges["target"][lead]))
        shared = np.minimum(ends[1], high) - np.maximum(ends[0], low)
        pull = np.where(shared > 0, pull + np.log(np.maximum(shared, 1) / (ends[1] - ends[0])), 0.0)
    found: list[np.ndarray] = []
    strongest = np.argsort(-pull, kind="stable")[: 8 * most]
    for run in dict.fromkeys(runs[strongest[pull[strongest] > 1.5]].tolist()):
        own = rows[runs == run]
        if len(own) <= LONGEST_SUSPECT and len(found) < most:
            found.append(own)
    return found


def _contest(ledger: Ledger, group: Group) -> bool:
    """If a few accepted runs are all that stand against a group, keep whichever side is likelier."""
    runs = _suspects(ledger, group.lead, MOST_SUSPECTS)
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
    if ledger.verdicts["reason"][group.lead] == Reason.UNPLACED:
        _admit(ledger, group, Reason.JOINED)
    else:
        ledger.test(group.lead)
        _admit(ledger, group, Reason.SUPPORTED)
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
    runs = [run for run in _suspects(ledger, lead, most) if len(run) > 1]
    worths = [
        Hypothetical(ledger, run).worth([run]) + ledger.verdicts["support"][run].max()
        for run in runs
    ]
    if not runs or min(worths) >= REVOKE:
        return False
    _revoke(ledger, runs[int(np.argmin(worths))], Reason.CONTRADICTED)
    return True


def close_cases(ledger: Ledger, most: int = 24) -> bool:
    """The closing review: hear the likeliest of the closures that are still not accepted."""
    verdicts = ledger.verdicts
    rows = ledger.docket()
    rows = rows[
        (verdicts["kind"][rows] == CLOSURE)
        & (verdicts["status"][rows] != ACCEPTED)
        & ~verdicts["settled"][rows]
    ]
    unplaced = verdicts["reason"][rows] == Reason.UNPLACED
    changed = _join_best(ledger, rows[unplaced])
    if ledger.bench["gate"] != EVIDENCE:
        return changed
    rows = rows[~unplaced & (verdicts["reason"][rows] != Reason.WILD)]
    _, first, sizes = np.unique(verdicts["run"][rows], return_index=True, return_counts=True)
    rows = rows[first]
    promise = np.log(sizes) - np.log(
        verdicts["distance"][rows] / max(ledger.bench["spread"], 1.0)
        + verdicts["angle"][rows] / np.pi
        + 1e-3
    )
    for lead in rows[np.argsort(-promise, kind="stable")[:most]]:
        changed |= review(ledger, lead)
    return changed


def _join_best(ledger: Ledger, rows: np.ndarray, most: int = 400) -> bool:
    """Join segments that are still apart, the best corroborated first."""
    verdicts = ledger.verdicts
    _, first, sizes = np.unique(verdicts["run"][rows], return_index=True, return_counts=True)
    leads = rows[first[np.argsort(-sizes, kind="stable")[:most]]]
    groups = sorted(
        (gather(ledger, lead, len(verdicts)) for lead in leads), key=lambda group: -group.standing
    )
    changed = False
    for group in groups:
        if (
            len(group.rows) > 1
            and verdicts["status"][group.lead] == PENDING
            and ledger.apart(group.lead)
        ):
            changed |= _join_if_corroborated(ledger, group)
    return changed
