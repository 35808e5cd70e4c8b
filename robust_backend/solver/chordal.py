"""A start that needs no guess: rotations by chordal relaxation (Martinec and Pajdla, 2007).

The rows of a rotation matrix obey row_j = Z' row_i, which is linear. The solver's blocks have room
for one row in 2D and two in 3D, which is all that it takes to fix the rotation.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.solver.jit import entry, fixed, fixed_row
from robust_backend.solver.solver import Solver
from robust_backend.solver.tables import RELATIVE, State

NEARLY_LINEAR = 0.25  # radians


def start_at_guess(solver: Solver, guess: np.ndarray, metres: float) -> bool:
    """Start at these poses, if the relaxation would gain nothing. Returns whether it did.

    They must miss no edge by much in angle, or by so many `metres`. They must also keep the
    odometry's headings roughly: a loop that winds once too often misses each edge only slightly.
    The solver must hold dead reckoning, in one segment. A pose with no guess is NaN.
    """
    reckoned = solver.poses["point"].copy()
    poses = reckoned if np.isnan(guess[1:]).any() else np.r_[reckoned[:1], guess[1:]]
    errors = np.empty((solver.edge_count, solver.dof))
    solver.linearise_at(poses, at_once=False)
    solver.evaluate(errors=errors)
    distances, angles = group.lengths(errors.T)
    if angles.max(initial=0) < NEARLY_LINEAR and distances.max(initial=0) < metres:
        _, turns = group.lengths(group.log(group.between(reckoned.T, poses.T)))
        if turns.max() < np.pi / 2:
            return True
    solver.linearise_at(reckoned, at_once=False)
    return False


def start_chordal(solver: Solver, *, solve_positions: bool = True) -> None:
    """Estimate rotations, then positions, each by one linear solve.

    Otherwise the positions follow the odometry under those rotations. That saves a factorisation,
    but needs one segment, and leaves the closures misses that a kernel would take for errors.
    """
    poses = solver.estimates()
    solver.linearise_at(poses, at_once=False)
    rows = np.zeros((len(poses), solver.dof))
    _linearise_rows(solver.state, rows)
    solver.factorise()
    poses[:, solver.dimension :] = _orientations(rows + solver.poses["delta"])
    if solve_positions:
        solver.linearise_at(poses)
        solver.hold_rotations()
        solver.factorise(reorder=False)
    else:
        solver.reckon_positions(poses)
        solver.linearise_at(poses, at_once=False)


@entry
def _linearise_rows(state: State, rows: np.ndarray) -> None:
    """Fill in each pose's first rows, and make every edge an equation between those."""
    poses, edges, axes = state.poses, state.edges, state.workspace[0].rows
    dof = len(axes)
    side = 2 if dof == 3 else 3
    for row in range(dof):
        for column in range(dof):
            axes[row, column] = row == column
    for index in range(len(rows)):
        for row in range(side - 1):
            values = group.row_times_adjoint(fixed_row(axes, row), fixed(poses[index].point))
            for column in range(side):
                rows[index, side * row + column] = values[column]
    for number in range(state.workspace[0].edges):
        edge, square = edges[number], 0.0
        for row in range(dof):
            for column in range(side, dof):
                square += edge.whitener[row, column] ** 2
        firmness = np.sqrt(square) * (edge.form == RELATIVE)
        for row in range(dof):
            for column in range(dof):
                edge.jacobians[0, row, column] = -firmness * axes[row, column]
                edge.jacobians[1, row, column] = firmness * axes[row, column]
        for row in range(side):
            values = group.row_times_adjoint(fixed_row(axes, row), fixed(edge.measurement))
            for start in range(0, (side - 1) * side, side):
                for column in range(side):
                    edge.jacobians[0, start + column, start + row] = -firmness * values[column]
        for row in range(dof):
            edge.error[row] = firmness * rows[edge.target, row]
            for column in range(dof):
                edge.error[row] += edge.jacobians[0, row, column] * rows[edge.source, column]
        edge.stale = False


def _orientations(rows: np.ndarray) -> np.ndarray:
    """Yaws or quaternions from the first rows of rotation matrices, known up to noise and scale."""
    if rows.shape[1] == 3:
        return np.arctan2(-rows[:, 1:2], rows[:, :1])
    from scipy.spatial.transform import Rotation

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)

    first, second = unit(rows[:, :3]), unit(rows[:, 3:])
    along, across = unit(first + second), unit(first - second)
    first, second = unit(along + across), unit(along - across)
    return Rotation.from_matrix(np.stack([first, second, np.cross(first, second)], 1)).as_quat()
