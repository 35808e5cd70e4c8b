"""What an operator can change while the graph is live: single verdicts, and the settings."""

from __future__ import annotations

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.robust import segments
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.pipeline import Pipeline
from robust_backend.robust.tables import (
    CLOSURE,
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


def configure(ledger: Ledger, config: Config) -> None:
    """Apply new settings. What the old ones decided is left to the next update to decide again."""
    old, bench, verdicts = ledger.config, ledger.bench, ledger.verdicts
    rows = ledger.docket()
    rows = rows[~verdicts["settled"][rows]]
    rejudge = (old.gate, old.learn_noise) != (config.gate, config.learn_noise)
    if rejudge or (config.gate == "chi_square" and old.confidence != config.confidence):
        ledger.rule(rows, PENDING, Reason.NOT_JUDGED)
        ledger.configure(config)
        ledger.forget_noise()
        segments.part(ledger)
        ledger.rule(rows, UNHEARD, Reason.NOT_JUDGED)
        verdicts["run"][rows] = rows
        ledger.noise["followers"] = 0
        for name in ("reversals", "support", "reviewed", "taught", "in_burst"):
            verdicts[name][rows] = 0
        for name in ("heard", "recent_cursor", "global_cursor"):
            bench[name] = 0
        if len(verdicts):
            ledger.solve()
        return
    ledger.configure(config)
    kept = (verdicts["kind"] == ODOMETRY) & (verdicts["reason"] != Reason.SLIPPED) & ledger.valid()
    lightened = np.flatnonzero(
        (kept | (verdicts["kind"] >= CLOSURE))
        & (verdicts["status"] == 0)
        & (ledger.solver.edges["weight"] < 1)
    )
    if not bench["kernel"] or old.robust_odometry != config.robust_odometry:
        ledger.solver.set_weights(lightened, 1.0)
    if len(verdicts):
        bench["dirty"] = True
        ledger.audit_all()
