"""Aligning a component with its absolute references, so that the gate can test them."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust import segments, slips
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.screening import STREAK
from robust_backend.robust.tables import (
    ACCEPTED,
    CLOSURE,
    GNSS,
    GRAVITY,
    LEVELLED,
    LOCATED,
    NO_GATE,
    PENDING,
    PRIOR,
    REJECTED,
    Reason,
)
from robust_backend.solver.tables import RELATIVE

FEWEST_FIXES = 5  # before a heading is drawn from them
MOST_FIXES = 200  # that an alignment uses
TRIALS = 24
LOOK_EVERY = 32  # refusals in a row. A look passes over the whole graph, so short bursts get none.
YOUNG = 1000  # references, up to which every streak gets a look, as the holds are still changing
LOST = 150  # references refused in a row, after which odometry has gone astray and not they


class References:
    """Answers the gate when a reference cannot be tested yet, or too many in a row have failed."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._next_attempt: dict[int, int] = {}  # by segment, the count of references to wait for

    def place(self, row: int) -> None:
        ledger, bench = self.ledger, self.ledger.bench
        verdict, pose = ledger.verdicts[row], int(ledger.solver.edges["target"][row])
        segment = int(ledger.solver.poses["segment"][pose])
        if verdict["reason"] != Reason.UNALIGNED:
            noise = ledger.noise[verdict["kind"]]
            outvoted = noise["streak"] > 2 * noise["statuses"][ACCEPTED]
            due = noise["streak"] % LOOK_EVERY == 0 or bench["references"] >= bench["place_at"]
            if not (outvoted or due or bench["references"] < YOUNG):
                return
            self._doubt(row, pose)
        else:
            first_gravity = verdict["kind"] == GRAVITY
            if not first_gravity and bench["references"] < self._next_attempt.get(segment, 0):
                return
            waiting = self._align(pose, force=False)
            self._next_attempt[segment] = bench["references"] + waiting // 16
        bench["place_at"] = 1.25 * bench["references"] + 1
        segments.regroup(ledger)
        ledger.solve()

    def finish(self) -> None:
        """Use the references that still wait, with whatever heading they give."""
        ledger = self.ledger
        rows = ledger.docket()
        rows = rows[ledger.verdicts["reason"][rows] == Reason.UNALIGNED]
        targets = ledger.solver.edges["target"][rows]
        labels = segments.components(ledger)[ledger.solver.poses["segment"][targets]]
        for pose in targets[np.unique(labels, return_index=True)[1]]:
            self._align(int(pose), force=True)
        rows = ledger.docket()
        for kind in (PRIOR, GNSS, GRAVITY):
            for row in rows[ledger.verdicts["kind"][rows] == kind][-1:]:
                self._doubt(row, int(ledger.solver.edges["target"][row]))
        segments.regroup(ledger)
        ledger.solve()

    def _rows(self, moving: np.ndarray) -> np.ndarray:
        ledger = self.ledger
        rows = ledger.docket()
        rows = rows[
            (ledger.verdicts["kind"][rows] > CLOSURE) & moving[ledger.solver.edges["target"][rows]]
        ]
        return rows[
            ~ledger.verdicts["settled"][rows] | (ledger.verdicts["status"][rows] == ACCEPTED)
        ]

    def _doubt(self, row: int, pose: int) -> None:
        """Start over if the refused outnumber the accepted. If they go on, blame the odometry."""
        ledger = self.ledger
        kind = ledger.verdicts["kind"][row]
        streak = ledger.noise["streak"][kind]
        if streak < STREAK:
            return
        rows = self._rows(segments.members(ledger, pose))
        rivals = rows[(ledger.verdicts["kind"][rows] == GRAVITY) == (kind == GRAVITY)]
        rows = self._fullest(rivals)
        accepted = np.flatnonzero(ledger.verdicts["status"][rows] == ACCEPTED)
        if ledger.verdicts["settled"][rows[accepted]].any() and len(accepted) < streak:
            return  # an operator vouches for the map
        if streak > 2 * len(accepted):
            rivals = rivals[~ledger.verdicts["settled"][rivals]]
            ledger.verdicts["in_burst"][rivals] = False
            ledger.rule(rivals, PENDING, Reason.UNALIGNED)
            segments.regroup(ledger)
            ledger.solve()
            self._align(pose, force=False)
        elif len(rows) - accepted[-1] > (LOST / 2 if ledger.bench["final"] else LOST):
            self._follow(rows[accepted[-1] + 1 :])

    def _fullest(self, rows: np.ndarray) -> np.ndarray:
        """If any say where a pose is, and not just how high or how turned, then only those."""
        whiteners = self.ledger.solver.edges["whitener"]
        full = (whiteners[rows, 0, 0] > 0) & (whiteners[rows, 1, 1] > 0)
        return rows[full] if full.any() else rows

    def _follow(self, refused: np.ndarray) -> None:
        """Weaken the odometry where a streak of refusals began, and accept a few of them."""
        ledger, solver = self.ledger, self.ledger.solver
        step = int(solver.poses["parent_edge"][solver.edges["target"][refused[0]]])
        anchors = refused[[len(refused) // 8, len(refused) // 2, -1]]
        if step >= 0:
            slips.release(ledger, step, int(anchors[0]))
        ledger.verdicts["in_burst"][refused] = False
        ledger.rule(anchors, ACCEPTED, Reason.ALIGNED)
        ledger.solve()
        if step >= 0:
            slips.measure(ledger, step)
        ledger.reopen()
        ledger.retry(refused)

    def _align(self, pose: int, force: bool) -> int:
        """Move a component rigidly onto its references, and accept a first few.

        Returns how many still wait for a heading.
        """
        ledger, solver = self.ledger, self.ledger.solver
        moving = segments.members(ledger, pose)
        rows = self._rows(moving)
        gravity = ledger.verdicts["kind"][rows] == GRAVITY
        aligned = solver.segments["references"][solver.poses["segment"][pose]]
        if gravity.any() and not aligned & LEVELLED:
            self._level(moving, rows[gravity][-MOST_FIXES:], turn=not aligned & LOCATED)
        rows = self._fullest(rows[~gravity])
        if aligned & LOCATED or not len(rows):
            return 0
        whole = rows[solver.edges["form"][rows] == RELATIVE]
        if len(whole):
            self._locate_by_poses(moving, whole[-MOST_FIXES:])
            return 0
        located = self._locate_by_points(moving, rows[-MOST_FIXES:], gravity.any(), force)
        return 0 if located else len(rows)

    def _adopt(
        self, moving: np.ndarray, transform: np.ndarray, rows: np.ndarray, aligned: int
    ) -> None:
        ledger, solver = self.ledger, self.ledger.solver
        solver.move(moving, transform)
        solver.relinearise_references(moving)
        ledger.verdicts["square"][rows] = 0.0
        ledger.rule(rows[~ledger.verdicts["settled"][rows]], ACCEPTED, Reason.ALIGNED)
        solver.segments["references"][np.unique(solver.poses["segment"][moving])] |= aligned
        if ledger.bench["gate"] == NO_GATE and aligned:
            waiting = self._rows(moving)
            waiting = waiting[
                (ledger.verdicts["kind"][waiting] == GRAVITY) == (aligned == LEVELLED)
            ]
            ledger.rule(waiting[~ledger.verdicts["settled"][waiting]], ACCEPTED, Reason.TAKEN)
        ledger.reopen()

    def _estimates(self, rows: np.ndarray) -> np.ndarray:
        solver = self.ledger.solver
        return np.array([solver.estimate(int(pose)) for pose in solver.edges["target"][rows]])

    def _level(self, moving: np.ndarray, rows: np.ndarray, turn: bool) -> None:
        """Tilt the component about its first pose, until the most central reading points up."""
        solver = self.ledger.solver
        ups = np.einsum(
            "kij,kj->ki", arrays.rotation_matrices(self._estimates(rows)), solver.edges["arm"][rows]
        )
        central = _most_central(ups)
        axis = np.cross(ups[central], [0, 0, 1]) + [1e-12, 0, 0]
        angle = np.arctan2(np.linalg.norm(axis), ups[central, 2]) * turn
        pivot = np.r_[solver.estimate(int(np.argmax(moving)))[:3], 0, 0, 0, 1]
        tilt = arrays.exp(np.r_[0, 0, 0, angle * axis / np.linalg.norm(axis)])
        transform = arrays.compose(arrays.compose(pivot, tilt), arrays.inverse(pivot))
        self._adopt(moving, transform, rows[[central]], LEVELLED)

    def _locate_by_poses(self, moving: np.ndarray, rows: np.ndarray) -> None:
        """Put one pose where its prior says, in the directions that the prior speaks of."""
        edges, poses = self.ledger.solver.edges[rows], self._estimates(rows)
        transforms = arrays.compose(edges["measurement"], arrays.inverse(poses))
        central = _most_central(
            arrays.compose(transforms, poses[-1])[:, : self.ledger.solver.dimension]
        )
        edge, pose = edges[central], poses[central]
        error = arrays.log(arrays.between(edge["measurement"], pose))
        left = error - np.linalg.pinv(edge["whitener"], 1e-9) @ edge["whitener"] @ error
        goal = arrays.compose(edge["measurement"], arrays.exp(left))
        self._adopt(moving, arrays.compose(goal, arrays.inverse(pose)), rows[[central]], LOCATED)

    def _locate_by_points(
        self, moving: np.ndarray, rows: np.ndarray, level: bool, force: bool
    ) -> bool:
        """Fit shift and heading once the heading is observable; until then, the shift alone."""
        ledger, solver = self.ledger, self.ledger.solver
        side, edges, poses = solver.dimension, solver.edges[rows], self._estimates(rows)
        ours = poses[:, :side] + np.einsum(
            "kij,kj->ki", arrays.rotation_matrices(poses), edges["arm"][:, :side]
        )
        whiteners = edges["whitener"][:, :side, :side]
        known = np.linalg.pinv(whiteners, 1e-9) @ whiteners
        theirs = ours + np.einsum("kij,kj->ki", known, edges["measurement"][:, :side] - ours)
        _, turn = segments.rigid_information(ledger, rows, int(edges["target"][0]))
        sharpest = np.linalg.eigvalsh(turn)[-1]
        observable = sharpest > segments.OBSERVABLE**-2 and (force or len(rows) >= FEWEST_FIXES)
        flat = np.trace(known, axis1=1, axis2=2).max() < 1.5  # heights, say, which give no heading
        if observable or (force and sharpest > 1):
            transform, inliers = _fit_rigid(ours, theirs, level)
        else:
            transform, inliers = arrays.identity(side), np.array([_most_central(theirs - ours)])
            if (ledger.verdicts["status"][rows] == ACCEPTED).any() and not force:
                return False
            transform[:side] = (theirs - ours)[inliers[0]]
        if force:
            misses = np.linalg.norm(_carry(transform, ours) - theirs, axis=1)
            close = (misses <= 3 * np.median(misses) + 1e-9) | (ledger.bench["gate"] == NO_GATE)
            inliers, strays = np.flatnonzero(close), ~close & ~ledger.verdicts["settled"][rows]
            ledger.verdicts["distance"][rows] = misses
            ledger.rule(rows[strays], REJECTED, Reason.STRAY)
        held = rows[
            (ledger.verdicts["status"][rows] == ACCEPTED) & ~ledger.verdicts["settled"][rows]
        ]
        ledger.rule(np.setdiff1d(held, rows[inliers]), PENDING, Reason.UNALIGNED)
        self._adopt(moving, transform, rows[inliers], LOCATED if observable or flat else 0)
        return bool(observable or flat)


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
