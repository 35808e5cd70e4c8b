"""The compiled calls that Python makes on the solver."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.solver.jit import entry, fixed, fixed_row, store, wide
from robust_backend.solver.marginals import begin, project, project_relative, seed
from robust_backend.solver.ordering import enlarged
from robust_backend.solver.residuals import chi_square, linear_error, linearise, residual
from robust_backend.solver.substitution import current, parent_of, solve_pose
from robust_backend.solver.tables import NONE, State
from robust_backend.solver.tree import mark_path, set_weight


@entry
def read_poses(state: State, start: int, stop: int, out: np.ndarray) -> None:
    """The estimates of a range of poses."""
    for index in range(stop - 1, start - 1, -1):
        store(out[index - start], current(state, index))


@entry
def dead_reckon(state: State, out: np.ndarray, columns: int) -> None:
    """The first columns of every pose by odometry, from the present start of its segment."""
    poses, before = state.poses, state.workspace[0].source
    for index in range(len(out)):
        if poses[index].parent_edge == NONE:
            store(out[index], fixed(poses[index].point))
            continue
        parent, step = parent_of(state.edges[poses[index].parent_edge], index)
        for k in range(len(before)):
            before[k] = out[parent, k]
        pose = group.compose(fixed(before), step)
        for k in range(columns):
            out[index, k] = pose[k]


@entry
def reserve_fronts(state: State, numbers: int) -> None:
    state.fronts = enlarged(state.fronts, state.workspace[0].fronts_used, numbers)


@entry
def set_weights(state: State, rows: np.ndarray, weights: np.ndarray) -> None:
    for place in range(len(rows)):
        set_weight(state, rows[place], weights[place])


@entry
def mark_poses(state: State, indices: np.ndarray) -> None:
    """Have the next factorisation redo these poses' cliques."""
    for index in indices:
        mark_path(state.cliques, state.workspace[0], wide(state.poses[index].clique))


@entry
def evaluate(
    state: State,
    step: float,
    wanted: np.ndarray,
    trial: np.ndarray,
    chi2: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Every pose after `step` times its delta, and every wanted edge's chi-square there.

    `errors` has a row for every edge, or none.
    """
    poses, edges, cliques = state.poses, state.edges, state.cliques
    version = state.workspace[0].version
    twist, source, target = (
        state.workspace[0].twist,
        state.workspace[0].source,
        state.workspace[0].target,
    )
    for index in range(len(trial)):
        pose = poses[index]
        if pose.clique == NONE or cliques[pose.clique].solved != version:
            solve_pose(state, index)
        for k in range(len(twist)):
            twist[k] = step * pose.delta[k]
        store(trial[index], group.retract(fixed(pose.point), fixed(twist)))
    for row in range(len(chi2)):
        if not wanted[row]:
            chi2[row] = 0.0
            continue
        edge = edges[row]
        for k in range(len(source)):
            source[k] = trial[edge.source, k]
            target[k] = trial[edge.target, k]
        error = residual(edge, fixed(source), fixed(target))
        chi2[row] = chi_square(edge, error)
        for k in range(len(error) if len(errors) else 0):
            errors[row, k] = error[k]


@entry
def move_points(state: State, points: np.ndarray, at_once: bool) -> None:
    """Linearise the whole graph at these poses, at once or when it is next factorised."""
    poses, edges = state.poses, state.edges
    state.workspace[0].changed_from = 0
    for index in range(len(points)):
        pose = poses[index]
        for k in range(len(pose.point)):
            pose.point[k] = points[index, k]
        for k in range(len(pose.delta)):
            pose.delta[k] = 0.0
            pose.swept[k] = 0.0
    for row in range(state.workspace[0].edges):
        edges[row].stale = True
        if at_once and edges[row].weight > 0:
            linearise(edges[row], poses)


@entry
def whitened_rows(state: State, pose: int) -> tuple[np.ndarray, np.ndarray]:
    """Y for a pose: the poses where it is not zero, and their blocks."""
    poses, workspace = state.poses, state.workspace[0]
    dof = len(workspace.product)
    begin(workspace)
    for row in range(dof):
        for column in range(dof):
            workspace.rows[row, column] = 1.0 if row == column else 0.0
    seed(poses, workspace, pose)
    project(state)
    count, index = 0, workspace.first_visited
    while index != NONE:
        count += 1
        index = poses[index].slot
    indices, blocks = np.empty(count, np.int32), np.empty(count * dof * dof)
    index = workspace.first_visited
    for place in range(count):
        indices[place] = index
        for row in range(dof):
            for k in range(dof):
                blocks[(place * dof + row) * dof + k] = poses[index].column[row, k]
        index = poses[index].slot
    return indices, blocks


@entry
def relative_covariances(state: State, pairs: np.ndarray, out: np.ndarray) -> None:
    workspace = state.workspace[0]
    for place in range(len(pairs)):
        project_relative(state, pairs[place, 0], pairs[place, 1])
        for row in range(len(workspace.product)):
            store(out[place, row], fixed_row(workspace.product, row))


@entry
def residuals(state: State, rows: np.ndarray, errors: np.ndarray) -> None:
    for place in range(len(rows)):
        edge = state.edges[rows[place]]
        source, target = current(state, wide(edge.source)), current(state, wide(edge.target))
        store(errors[place], residual(edge, source, target))


@entry
def linear_errors(state: State, rows: np.ndarray, errors: np.ndarray) -> None:
    poses = state.poses
    for place in range(len(rows)):
        edge = state.edges[rows[place]]
        solve_pose(state, wide(edge.source))
        solve_pose(state, wide(edge.target))
        for k in range(len(edge.error)):
            errors[place, k] = linear_error(edge, poses, k)
