"""What an operator can change while the graph is live: single verdicts, and the settings."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.robust import frames, methods
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store.store import Parameters
from robust_backend.robust.store.tables import (
    ACCEPTED,
    INVALID,
    ODOMETRY,
    REJECTED,
    UNTESTED,
    Reason,
)


def _original(schedule: Schedule, row: int) -> int | None:
    """The edge that a row stands for, once judged: itself, the one that it repeats, or none."""
    schedule.update()
    verdict = schedule.store.verdicts[row]
    if verdict["reason"] == Reason.REPEAT:
        return int(verdict["other"])
    return None if verdict["status"] == INVALID else row


def drop_slip(schedule: Schedule, row: int) -> bool:
    """Stop saying that an edge has slipped. Returns whether that was said."""
    store, skeleton = schedule.store, schedule.reviewer.skeleton

    def without_slip(parameters: Parameters) -> Parameters:
        kept = tuple(slip for slip in parameters.slips if row not in slip.rows)
        return replace(parameters, slips=kept)

    skeleton.parameters = skeleton.parameters and without_slip(skeleton.parameters)
    if slipped := any(row in slip.rows for slip in store.slips):
        store.set_parameters(without_slip(store.parameters()))
    return slipped


def trust(schedule: Schedule, row: int) -> None:
    store, original = schedule.store, _original(schedule, row)
    if original is None or store.verdicts["reason"][original] == Reason.ONLY_LINK:
        return
    drop_slip(schedule, original)
    store.annotate([original], fixed=True, told=UNTESTED)
    frames.join(store, original, Reason.TRUSTED)
    schedule.reconsider()


def check_vetoable(verdict: np.void) -> None:
    if verdict["kind"] == ODOMETRY or verdict["reason"] == Reason.ONLY_LINK:
        raise InputError("an edge that carries the trajectory cannot be vetoed")


def judges_anew(old: Config, new: Config) -> bool:
    """Do the new settings void the verdicts of the old?"""
    changed = (old.gate, old.learn_noise) != (new.gate, new.learn_noise)
    return changed or (new.gate == "chi_square" and old.confidence != new.confidence)


def veto(schedule: Schedule, row: int) -> None:
    store, original = schedule.store, _original(schedule, row)
    if original is None:
        return
    check_vetoable(store.verdicts[original])
    store.annotate([original], fixed=True, told=UNTESTED)
    store.set_verdicts([original], REJECTED, Reason.VETOED)
    frames.regroup(store)
    schedule.reconsider()


def configure(schedule: Schedule, config: Config) -> None:
    """Apply new settings. What the old ones decided is left to the next update to decide again."""
    store = schedule.store
    rejudge = judges_anew(store.config, config)
    store.configure(config)
    if rejudge:
        store.forget()
        frames.regroup(store)
        store.dead_reckon()
        schedule.reset()
    verdicts = store.verdicts
    rows = np.flatnonzero((verdicts["status"] == ACCEPTED) & (verdicts["reason"] != Reason.COPY))
    store.set_weights(rows, np.ones(len(rows)))
    if len(verdicts):
        methods.reweight(store, 1e-3, 20)
