"""New values for one of the caller's edges, whether it is in the store or has been folded."""

from __future__ import annotations

import numpy as np

from robust_backend import embedding
from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.geometry.conventions import to_upper_triangle
from robust_backend.lifelong import anchoring, whole
from robust_backend.lifelong.history import History
from robust_backend.robust import kernels, replacement
from robust_backend.robust.doubts.map_fit import INLIER
from robust_backend.robust.readout import Readout, Stated
from robust_backend.robust.reasons import TEMPLATES
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store import overwriting
from robust_backend.robust.store.checks import SOUND
from robust_backend.robust.store.overwriting import Checked
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    INVALID,
    ODOMETRY,
    UNTESTED,
    Reason,
)
from robust_backend.solver.residuals import residual
from robust_backend.solver.tables import WORLD

FITS = 1 - 1e-6  # the share of true edges that are taken to agree with the map


def replace(
    history: History,
    schedule: Schedule,
    readout: Readout,
    row: int,
    kind: int,
    new: Stated,
    ends: list[int],
) -> bool:
    """`new` must be the store's incoming edge, and `ends` the rows of its poses that are active.

    Returns False, with nothing changed, if every edge must be added again for this to take effect.
    """
    store, place = schedule.store, history.row_in_store(row)
    verdict = history.edges.rows[[row]][0] if place is None else store.verdicts[place]
    ends = [WORLD if kind > CLOSURE else ends[0], ends[1]]
    if verdict["status"] != INVALID and any(end in history.retired for end in new.pair):
        ends = anchoring.restate(history, store, kind, new.pair, ends)
    checked = overwriting.checked(store, kind, creates=verdict["reason"] == Reason.ONLY_LINK)
    if checked.fault != SOUND:
        raise InputError(f"row {row} is not replaced: {TEMPLATES[Reason(checked.fault)]}")
    if verdict["status"] == INVALID:
        return _stays_invalid(history, readout, row, verdict["reason"], new)
    if place is None:
        old = whole.stated_edge(history, readout, row)[1]
        return _replace_folded(history, store, row, (old, new), checked, ends)
    if place in readout.stated:
        readout.stated[place] = new
    if (motion := replacement.replace(schedule, place, checked)) is not None and history.retired:
        _reckon_history(history, int(history.serials(store)[max(ends)]), motion)
    return True


def _stays_invalid(history: History, readout: Readout, row: int, reason: int, new: Stated) -> bool:
    """If the fault is not in its values, they are only recorded."""
    old = whole.stated_edge(history, readout, row)[1]
    repeats = reason == Reason.REPEAT and np.array_equal(old.measurement, new.measurement)
    if not (repeats or reason in (Reason.SAME_POSE, Reason.UNKNOWN_POSE)):
        return False
    if (place := history.row_in_store(row)) is not None:
        readout.stated[place] = new
    else:
        history.edges.rows["measurement"][row], history.invalid[row] = new[1:3]
    return True


def _replace_folded(
    history: History,
    store: Store,
    row: int,
    versions: tuple[Stated, Stated],
    checked: Checked,
    ends: list[int],
) -> bool:
    """Record the values and their verdict, unless the map rests on an edge that now denies it."""
    old, new = versions
    edge, values = history.edges.rows[row], checked.edge.view(np.recarray)[0]
    error = np.array(residual(values, *map(store.solver.estimate, ends)))
    whitened = values.whitener @ error
    chi2 = np.sum(
        (whitened / store.model["factors"][checked.verdict["family"][0], store.parts]) ** 2
    )
    rank, accepted = checked.verdict["rank"][0], edge["status"] == ACCEPTED
    if accepted and edge["weight"] >= INLIER:
        if chi2 > kernels.quantile(FITS, rank) and (old.measurement != new.measurement).any():
            return False
        history.unapplied += _change(old, new)
    if edge["kind"] == ODOMETRY:
        _reckon_folded(history, store, old.measurement, new)
    else:
        edge["told"], history.first_untold = UNTESTED, min(row, history.first_untold)
        edge["miss"], edge["chi2"], edge["rank"] = store.lengths(error), chi2, rank
    if not accepted and edge["reason"] != Reason.VETOED and chi2 < store.model["gate_limits"][rank]:
        history.statuses[[edge["status"], ACCEPTED]] += -1, 1
        edge["status"], edge["reason"], edge["weight"] = ACCEPTED, Reason.WITHIN_GATE, 1.0
    edge["measurement"], edge["stated_chi2"] = new.measurement, whitened @ whitened
    edge["information"] = to_upper_triangle(new.information)
    return True


def _change(old: Stated, new: Stated) -> float:
    """The chi-square of the change in the measurement, plus squared logs of those in the sigmas."""
    shift = arrays.log(arrays.between(old.measurement, new.measurement))
    matrices = np.nan_to_num([old.information, new.information])
    before, after = np.diagonal(matrices, axis1=1, axis2=2) + 1e-12
    return float((shift @ matrices @ shift).max() + np.sum(np.log(after / before) ** 2) / 4)


def is_outdated(history: History, store: Store) -> bool:
    """Have folded edges changed by more, in all, than the noise of one edge?"""
    return bool(history.unapplied > store.solver.dof)


def _reckon_folded(history: History, store: Store, old: np.ndarray, new: Stated) -> None:
    """Have the dead reckoning follow a step's new measurement."""
    poses, serials = history.poses.rows, [history.serial(pose_id) for pose_id in new.pair]
    segment, other = poses["segment"][serials]
    if segment != other:
        return
    steps = np.array([old, new.measurement])
    steps = steps if len(old) == store.solver.width else embedding.flatten_poses(steps)
    steps = steps if serials[0] < serials[1] else arrays.inverse(steps)
    motion = overwriting.step_change(poses["reckoned"][min(serials)], *steps)
    later = (history.serials(store) >= max(serials)) & (store.solver.poses["segment"] == segment)
    overwriting.move_reckoning(store, np.flatnonzero(later), motion)
    _reckon_history(history, max(serials), motion)


def _reckon_history(history: History, serial: int, motion: np.ndarray) -> None:
    """Move the dead reckoning of a pose's segment, from that pose on."""
    poses = history.poses.rows[serial:]
    later = poses["segment"] == poses["segment"][:1]
    poses["reckoned"][later] = arrays.compose(motion, poses["reckoned"][later])
