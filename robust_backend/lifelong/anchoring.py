"""A new edge that names a retired pose, restated on that pose's anchor."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays, group
from robust_backend.lifelong.history import History
from robust_backend.robust.store.checks import LONGEST
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, GRAVITY
from robust_backend.solver.tables import NONE


def restate(
    history: History, store: Store, kind: int, ids: tuple[int, int], ends: list[int]
) -> list[int]:
    """Change the store's incoming edge, and return its new ends.

    An edge that is unusable is left as it is, for the store's checks to refuse.
    """
    incoming, side = store.incoming, store.solver.dimension
    measurement, information = incoming["measurement"], incoming["information"]
    identity = arrays.identity(side)
    offsets, variances = [identity, identity], np.zeros((2, 2))
    for end in range(kind > CLOSURE, 2):
        if ids[end] in history.retired:
            ends[end], offsets[end], variances[end] = history.anchor(ids[end])
    usable = np.abs(measurement).max() <= LONGEST and (ids[0] != ids[1] or kind > CLOSURE)
    length = np.linalg.norm(measurement[3:]) if side == 3 else 1.0
    if not (usable and length > 1e-3) or NONE in ends:
        return ends
    measurement[3:] /= length
    if ends[0] == ends[1]:
        ends[1], offsets[1] = _beside(store, ends[1], offsets[1])
    before, after = (each.tolist() for each in offsets)
    slack, lever = variances.sum(0), np.linalg.norm(measurement[:side]) * (kind <= CLOSURE)
    slack[0] += variances[0, 1] * lever**2
    stated = _is_information(information)
    if stated:
        _widen(information, slack[store.parts] / store.model["factors"][kind, store.parts] ** 2)
    if kind == GRAVITY:
        measurement[:3] = arrays.rotation_matrices(offsets[1]) @ measurement[:3]
    elif kind > CLOSURE and not information[side:].any():
        arm = incoming["arm"][:side]
        arm[:] = offsets[1][:side] + arrays.rotation_matrices(offsets[1]) @ arm
    else:
        moved = group.compose(before, measurement.tolist())
        measurement[:] = group.compose(moved, group.inverse(after))
        if stated and offsets[1] is not identity:
            information[:] = arrays.carried_information(information, arrays.inverse(offsets[1]))
    return ends


def _beside(store: Store, anchor: int, offset: np.ndarray) -> tuple[int, np.ndarray]:
    """Another anchor for the same pose, as no edge can have the same at both ends."""
    solver, parents = store.solver, store.solver.parents()
    other = int(parents[anchor] if parents[anchor] != NONE else np.argmax(parents == anchor))
    pose = arrays.compose(solver.estimate(anchor), offset)
    return other, arrays.between(solver.estimate(other), pose)


def _is_information(matrix: np.ndarray) -> bool:
    size = np.abs(matrix).max()
    return bool(
        np.isfinite(size)
        and np.abs(matrix - matrix.T).max() <= 1e-9 * size
        and np.linalg.eigvalsh(matrix)[0] >= -1e-9 * size
    )


def _widen(information: np.ndarray, variances: np.ndarray) -> None:
    """Add variances to the covariance, which need not exist."""
    widened = np.linalg.solve(np.eye(len(variances)) + information * variances, information)
    information[:] = (widened + widened.T) / 2
