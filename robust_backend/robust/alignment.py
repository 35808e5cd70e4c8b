"""Moving a component rigidly onto its absolute references, so that the gate can test them."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import frames
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import (
    ACCEPTED,
    CLOSURE,
    DORMANT,
    GRAVITY,
    LEVELLED,
    LOCATED,
    PENDING,
    Reason,
)
from robust_backend.solver.tables import RELATIVE

FEWEST_FIXES = 5  # before a heading is drawn from them
MOST_FIXES = 200  # that an alignment uses
TRIALS = 24


def waiting(store: Store) -> list[int]:
    """A pose of each component whose references wait for an alignment."""
    solver, rows = store.solver, store.open_rows(accepted=False)
    targets = solver.edges["target"][rows[store.verdicts["reason"][rows] == Reason.UNALIGNED]]
    components = frames.components(store)[solver.poses["segment"][targets]]
    return list(targets[np.unique(components, return_index=True)[1]].tolist())


def align(store: Store, pose: int, final: bool, among: np.ndarray | None = None) -> None:
    """Level and locate a pose's component where it is not yet, and accept a first few references.

    With `final`, fixes are used for whatever heading they give. `among` limits those that are used.
    """
    solver, verdicts = store.solver, store.verdicts
    moving, rows = frames.members(store, pose), store.judged()
    rows = rows[(verdicts["kind"][rows] > CLOSURE) & moving[solver.edges["target"][rows]]]
    rows = rows[~verdicts["fixed"][rows] | (verdicts["status"][rows] == ACCEPTED)]
    rows = rows[verdicts["status"][rows] != DORMANT]
    gravity = verdicts["kind"][rows] == GRAVITY
    aligned = solver.segments["references"][solver.poses["segment"][pose]]
    if gravity.any() and not aligned & LEVELLED:
        _level(store, moving, _usable(store, rows[gravity], among), turn=not aligned & LOCATED)
    if not aligned & LOCATED and not gravity.all():
        rows = _usable(store, rows[~gravity], among)
        whole = rows[solver.edges["form"][rows] == RELATIVE]
        if len(whole):
            _locate_by_poses(store, moving, whole)
        else:
            _locate_by_points(store, moving, rows, gravity.any(), final)
    frames.regroup(store)


def _usable(store: Store, rows: np.ndarray, among: np.ndarray | None) -> np.ndarray:
    """The latest references. If any say where a pose is, and not just how high, then only those."""
    preferred = np.isin(rows, () if among is None else among)
    for chosen in (preferred, store.verdicts["measured"][rows, :2].all(1)):
        if chosen.any():
            return rows[chosen][-MOST_FIXES:]
    return rows[-MOST_FIXES:]


def _adopt(
    store: Store, moving: np.ndarray, transform: np.ndarray, rows: np.ndarray, aligned: int
) -> None:
    segments = store.solver.segments
    store.move(moving, transform)
    store.set_verdicts(rows[~store.verdicts["fixed"][rows]], ACCEPTED, Reason.ALIGNED)
    references = segments["references"].copy()
    references[store.solver.poses["segment"][moving]] |= aligned
    store.set_frames(segments["hold"], segments["frame"], references)


def _estimates(store: Store, rows: np.ndarray) -> np.ndarray:
    solver = store.solver
    return np.array([solver.estimate(int(pose)) for pose in solver.edges["target"][rows]])


def _level(store: Store, moving: np.ndarray, rows: np.ndarray, turn: bool) -> None:
    """Tilt the component about its first pose, until the most central reading points up."""
    solver = store.solver
    rotations = arrays.rotation_matrices(_estimates(store, rows))
    ups = np.einsum("kij,kj->ki", rotations, solver.edges["arm"][rows])
    central = _most_central(ups)
    axis = np.cross(ups[central], [0, 0, 1]) + [1e-12, 0, 0]
    angle = np.arctan2(np.linalg.norm(axis), ups[central, 2]) * turn
    pivot = np.r_[solver.estimate(int(np.argmax(moving)))[:3], 0, 0, 0, 1]
    tilt = arrays.exp(np.r_[0, 0, 0, angle * axis / np.linalg.norm(axis)])
    transform = arrays.compose(arrays.compose(pivot, tilt), arrays.inverse(pivot))
    _adopt(store, moving, transform, rows[[central]], LEVELLED)


def _locate_by_poses(store: Store, moving: np.ndarray, rows: np.ndarray) -> None:
    """Put one pose where its prior says, in the directions that the prior speaks of."""
    edges, poses = store.solver.edges[rows], _estimates(store, rows)
    transforms = arrays.compose(edges["measurement"], arrays.inverse(poses))
    central = _most_central(arrays.compose(transforms, poses[-1])[:, : store.solver.dimension])
    edge, pose = edges[central], poses[central]
    error = arrays.log(arrays.between(edge["measurement"], pose))
    left = error - np.linalg.pinv(edge["whitener"], 1e-9) @ edge["whitener"] @ error
    goal = arrays.compose(edge["measurement"], arrays.exp(left))
    _adopt(store, moving, arrays.compose(goal, arrays.inverse(pose)), rows[[central]], LOCATED)


def _locate_by_points(
    store: Store, moving: np.ndarray, rows: np.ndarray, level: bool, final: bool
) -> None:
    """Fit shift and heading once the heading is observable; until then, the shift alone."""
    solver, verdicts = store.solver, store.verdicts
    side, edges, poses = solver.dimension, solver.edges[rows], _estimates(store, rows)
    ours = poses[:, :side] + np.einsum(
        "kij,kj->ki", arrays.rotation_matrices(poses), edges["arm"][:, :side]
    )
    whiteners = edges["whitener"][:, :side, :side]
    known = np.linalg.pinv(whiteners, 1e-9) @ whiteners
    theirs = ours + np.einsum("kij,kj->ki", known, edges["measurement"][:, :side] - ours)
    _, turn = frames.rigid_information(store, rows, int(edges["target"][0]))
    sharpest = np.linalg.eigvalsh(turn)[-1]
    observable = sharpest > frames.OBSERVABLE**-2 and len(rows) >= FEWEST_FIXES
    flat = np.trace(known, axis1=1, axis2=2).max() < 1.5  # heights, say, which give no heading
    if observable or (final and sharpest > 1):
        transform, inliers = _fit_rigid(ours, theirs, level)
    else:
        transform, inliers = arrays.identity(side), np.array([_most_central(theirs - ours)])
        if (verdicts["status"][rows] == ACCEPTED).any() and not final:
            return
        transform[:side] = (theirs - ours)[inliers[0]]
    held = rows[(verdicts["status"][rows] == ACCEPTED) & ~verdicts["fixed"][rows]]
    store.set_verdicts(np.setdiff1d(held, rows[inliers]), PENDING, Reason.UNALIGNED)
    _adopt(store, moving, transform, rows[inliers], LOCATED if observable or flat or final else 0)


def _most_central(points: np.ndarray) -> int:
    return int(np.argmin(np.linalg.norm(points - np.median(points, axis=0), axis=1)))


def _carry(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ arrays.rotation_matrices(transform).T + transform[: points.shape[1]]


def _kabsch(ours: np.ndarray, theirs: np.ndarray, level: bool) -> np.ndarray:
    """The rigid motion that best takes one set of points to another. A line keeps its roll."""
    from scipy.spatial.transform import Rotation

    side = ours.shape[1]
    spread = (theirs - theirs.mean(0)).T @ (ours - ours.mean(0))
    yaw = np.array([0, 0, np.arctan2(spread[1, 0] - spread[0, 1], spread[0, 0] + spread[1, 1])])
    transform = yaw if side == 2 else arrays.to_3d(yaw)
    values = np.linalg.svd(spread, compute_uv=False)
    if side == 3 and not level and values[1] > 0.1 * values[0]:
        left, _, right = np.linalg.svd(spread)
        left[:, 2] *= np.linalg.det(left @ right)
        transform[3:] = Rotation.from_matrix(left @ right).as_quat()
    transform[:side] = theirs.mean(0) - _carry(transform, ours.mean(0, keepdims=True))[0]
    return transform


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """The RMS distance between two estimates of the solver's poses, once they are aligned."""
    some = slice(1, None, len(first) // MOST_FIXES + 1), slice(2 if first.shape[1] == 3 else 3)
    ours, theirs = first[some], second[some]
    misses = _carry(_kabsch(ours, theirs, level=False), ours) - theirs
    return float(np.sqrt((misses**2).sum(1).mean()))


def _fit_rigid(ours: np.ndarray, theirs: np.ndarray, level: bool) -> tuple[np.ndarray, np.ndarray]:
    """A fit by least median of squares, and the points that agree with it."""
    count, random = len(ours), np.random.default_rng(0)
    samples = [
        np.arange(count),
        *(random.choice(count, min(count, 3), replace=False) for _ in range(TRIALS)),
    ]
    fits = [_kabsch(ours[sample], theirs[sample], level) for sample in samples]
    misses = min(
        (np.linalg.norm(_carry(fit, ours) - theirs, axis=1) for fit in fits), key=np.median
    )
    inliers = (
        np.flatnonzero(misses <= 2.5 * np.median(misses) + 1e-9) if count > 3 else np.arange(count)
    )
    return _kabsch(ours[inliers], theirs[inliers], level), inliers
