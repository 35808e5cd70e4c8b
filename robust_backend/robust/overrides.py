"""What an operator can change while the graph is live: single verdicts, and the settings."""

from __future__ import annotations

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.robust import calibration, segments, slips
from robust_backend.robust.pipeline import Pipeline
from robust_backend.robust.tables import (
    ACCEPTED,
    INVALID,
    ODOMETRY,
    PENDING,
    REJECTED,
    UNHEARD,
    Reason,
)


def _original(pipeline: Pipeline, row: int) -> int | None:
    """The edge that a row stands for, once judged: itself, the one that it repeats, or none."""
    pipeline.update()
    verdict = pipeline.ledger.verdicts[row]
    if verdict["reason"] == Reason.REPEAT:
        return int(verdict["other"])
    return None if verdict["status"] == INVALID else row


def trust(pipeline: Pipeline, row: int) -> None:
    ledger, original = pipeline.ledger, _original(pipeline, row)
    if original is None or ledger.verdicts["kind"][original] == ODOMETRY:
        return
    verdict = ledger.verdicts[original]
    verdict["settled"], verdict["told"], verdict["square"] = True, UNHEARD, 0.0
    segments.join(ledger, original, Reason.TRUSTED)
    ledger.reopen()
    ledger.solve()


def veto(pipeline: Pipeline, row: int) -> None:
    ledger, original = pipeline.ledger, _original(pipeline, row)
    if original is None:
        return
    verdict = ledger.verdicts[original]
    if verdict["kind"] == ODOMETRY or verdict["reason"] == Reason.ONLY_LINK:
        raise InputError("an edge that carries the trajectory cannot be vetoed")
    verdict["settled"], verdict["told"] = True, UNHEARD
    ledger.rule([original], REJECTED, Reason.VETOED)
    segments.part(ledger)
    ledger.reopen()
    ledger.solve()
    slips.recheck(ledger)
    ledger.solve()


def configure(pipeline: Pipeline, config: Config) -> None:
    """Apply new settings. What the old ones decided is left to the next update to decide again."""
    ledger = pipeline.ledger
    old, verdicts = ledger.config, ledger.verdicts
    rejudge = (old.gate, old.learn_noise) != (config.gate, config.learn_noise)
    rejudge |= config.gate == "chi_square" and old.confidence != config.confidence
    if rejudge:
        _forget_verdicts(pipeline)
    ledger.configure(config)
    if rejudge:
        ledger.forget_noise()
    if rejudge or not ledger.bench["kernel"] or old.robust_odometry != config.robust_odometry:
        light = (verdicts["status"] == ACCEPTED) & (ledger.solver.edges["weight"] < 1)
        ledger.solver.set_weights(np.flatnonzero(light & (verdicts["reason"] != Reason.SLIPPED)), 1)
    if len(verdicts):
        ledger.solve()
        ledger.audit_all()


def _forget_verdicts(pipeline: Pipeline) -> None:
    """Put every edge that is open to review back before the gate."""
    ledger = pipeline.ledger
    verdicts, heard = ledger.verdicts, ledger.docket()
    rows = heard[~verdicts["settled"][heard]]
    ledger.rule(rows, PENDING, Reason.NOT_JUDGED)
    segments.part(ledger)
    ledger.rule(rows, UNHEARD, Reason.NOT_JUDGED)
    slips.forget(ledger)
    calibration.undo(ledger)
    verdicts["run"][heard] = heard
    for name in ("reversals", "support", "reviewed", "in_burst"):
        verdicts[name][rows] = 0
    verdicts["taught"][rows] = verdicts["parked"][rows]
    for name in ("followers", "streak", "jump"):
        ledger.noise[name] = 0
    for name in ("heard", "recent_cursor", "global_cursor"):
        ledger.bench[name] = 0
    pipeline.restart()
