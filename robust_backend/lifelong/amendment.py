"""New values for one of the caller's edges, whether it is in the store or has been folded."""

from __future__ import annotations

import numpy as np

from robust_backend import embedding
from robust_backend.errors import InputError
from robust_backend.geometry import arrays
from robust_backend.lifelong import anchoring, whole
from robust_backend.lifelong.history import History
from robust_backend.robust import kernels, replacement
from robust_backend.robust.readout import Readout, Stated
from robust_backend.robust.reasons import TEMPLATES
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store import restatement
from robust_backend.robust.store.checks import SOUND
from robust_backend.robust.store.restatement import Checked
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    INVALID,
    ODOMETRY,
    UNTESTED,
    Reason,
)
from robust_backend.solver.residuals import chi_square, residual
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
    checked = restatement.checked(store, kind, creates=verdict["reason"] == Reason.ONLY_LINK)
    if checked.fault != SOUND:
        raise InputError(f"row {row} is not replaced: {TEMPLATES[Reason(checked.fault)]}")
    if verdict["status"] == INVALID:
        return _stays_invalid(history, readout, row, verdict["reason"], new)
    if place is None:
        return _amend_folded(history, store, row, new, _chi2(store, checked, ends))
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


def _chi2(store: Store, checked: Checked, ends: list[int]) -> float:
    """Against the map, under the learned noise."""
    edge, family = checked.edge.view(np.recarray)[0], checked.verdict["family"][0]
    edge.whitener[:] /= store.model["factors"][family, store.parts, None]
    return chi_square(edge, residual(edge, *map(store.solver.estimate, ends)))


def _amend_folded(history: History, store: Store, row: int, new: Stated, chi2: float) -> bool:
    """Record the values, if the edge's verdict would be the same. The map stays as it is."""
    edge = history.edges.rows[row]
    fits = chi2 < kernels.quantile(FITS, edge["rank"])
    if edge["reason"] != Reason.VETOED and fits != (
        edge["status"] == ACCEPTED and edge["weight"] > 0.1
    ):
        return False
    if edge["kind"] == ODOMETRY:
        steps = np.array([edge["measurement"], new.measurement])
        steps = (
            steps if len(new.measurement) == store.solver.width else embedding.flatten_poses(steps)
        )
        serials = [history.serial(pose_id) for pose_id in new.pair]
        poses = history.poses.rows
        if poses["segment"][serials[0]] == poses["segment"][serials[1]]:
            steps = steps if serials[0] < serials[1] else arrays.inverse(steps)
            motion = restatement.step_change(poses["reckoned"][min(serials)], *steps)
            later = history.serials(store) >= max(serials)
            later &= store.solver.poses["segment"] == poses["segment"][serials[0]]
            restatement.move_reckoning(store, np.flatnonzero(later), motion)
            _reckon_history(history, max(serials), motion)
    else:
        edge["told"], history.first_untold = UNTESTED, min(row, history.first_untold)
    edge["measurement"], edge["stated_chi2"] = new.measurement, chi2
    edge["information"] = new.information[np.triu_indices(len(new.information))]
    return True


def _reckon_history(history: History, serial: int, motion: np.ndarray) -> None:
    """Move the dead reckoning of a pose's segment, from that pose on."""
    poses = history.poses.rows[serial:]
    later = poses["segment"] == poses["segment"][:1]
    poses["reckoned"][later] = arrays.compose(motion, poses["reckoned"][later])
