"""What the factor says of the whole system: its determinant, and the covariance of many edges.

Each needs an up-to-date factorisation of all poses.
"""

from __future__ import annotations

import numpy as np

from robust_backend.solver.dense import BLAS_WORK, PANEL, multiply_panel
from robust_backend.solver.jit import Record, at, entry, leaf, wide
from robust_backend.solver.marginals import begin, project_clique, touch
from robust_backend.solver.residuals import linear_error
from robust_backend.solver.tables import NONE, WORLD, State


@leaf
def _list_cliques(
    poses: np.ndarray, cliques: np.ndarray, members: np.ndarray, factored: int, order: np.ndarray
) -> int:
    """Fill `order` with the cliques, depth first, and return their number."""
    count, stack = 0, wide(NONE)
    for index in range(1, factored):
        clique = cliques[poses[index].clique]
        if clique.parent == NONE and members[clique.members] == index:
            clique.toward, stack = stack, wide(poses[index].clique)
    while stack != NONE:
        order[count] = stack
        count += 1
        child, stack = wide(cliques[stack].first_child), wide(cliques[stack].toward)
        while child != NONE:
            cliques[child].toward, stack = stack, child
            child = wide(cliques[child].next_sibling)
    return count


@entry
def log_determinant(state: State, by_axis: np.ndarray) -> None:
    """Add the log of each pivot of the information matrix to the sum for its axis."""
    poses, cliques, members, fronts = state.poses, state.cliques, state.members, state.fronts
    dof = len(state.workspace[0].error)
    for index in range(1, state.workspace[0].factored):
        clique = cliques[poses[index].clique]
        if members[clique.members] == index:
            for row in range(dof * clique.pivots):
                inverse_root = fronts[clique.front + row * (dof * clique.size + 2)]
                if inverse_root > 0:
                    by_axis[row % dof] -= 2 * np.log(inverse_root)


@leaf
def _inherit(
    clique: Record,
    parent: Record,
    members: np.ndarray,
    poses: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
) -> None:
    """Copy the covariance of a clique's separator from its parent's."""
    dof = len(poses[WORLD].delta)
    side, parent_side = dof * clique.size + 1, dof * parent.size + 1
    for slot in range(parent.size):
        poses[members[parent.members + slot]].slot = slot
    for first in range(clique.pivots, clique.size):
        top = dof * poses[members[clique.members + first]].slot
        for second in range(clique.pivots, clique.size):
            left = dof * poses[members[clique.members + second]].slot
            for row in range(dof):
                target = (dof * first + row) * side + dof * second
                source = (top + row) * parent_side + left
                for column in range(dof):
                    ours[at(target + column)] = theirs[at(source + column)]


@leaf
def _invert_row(factor: np.ndarray, covariance: np.ndarray, side: int, row: int, end: int) -> None:
    """One step of Takahashi's recurrence. In the columns from `end` on, the row already holds the
    terms of the rows from `end` on."""
    size, line = side - 1, row * side
    inverse_root = factor[line + row]
    for k in range(row + 1, end if end < size else 0):
        coefficient = factor[at(line + k)]
        for column in range(end, size):
            covariance[at(line + column)] -= coefficient * covariance[at(k * side + column)]
    for column in range(size - 1, row - 1, -1):
        total = covariance[at(line + column)]
        if column < end:
            total = inverse_root if column == row else 0.0
            for k in range(row + 1, size):
                total -= factor[at(line + k)] * covariance[at(column * side + k)]
        covariance[at(line + column)] = covariance[at(column * side + row)] = inverse_root * total


@leaf
def _invert_pivots(
    clique: Record, factor: np.ndarray, covariance: np.ndarray, workspace: Record
) -> None:
    """Extend the separator's covariance to the pivots, a panel of rows at a time."""
    dof = len(workspace.error)
    size = dof * clique.size
    for end in range(dof * clique.pivots, 0, -PANEL):
        start = max(end - PANEL, 0)
        by_blas = (end - start) * (size - end) ** 2 > BLAS_WORK // 4
        if by_blas:
            multiply_panel(factor, covariance, size + 1, start, end, workspace)
        for row in range(end - 1, start - 1, -1):
            _invert_row(factor, covariance, size + 1, row, end if by_blas else size)


@leaf
def _edge_covariance(
    edge: Record, side: int, poses: np.ndarray, covariance: np.ndarray, out: np.ndarray
) -> None:
    """J P J', with the poses' slots set for the clique that P is of."""
    dof, first_end = len(edge.error), 1 if edge.source == WORLD else 0
    for left in range(first_end, 2):
        top = dof * poses[edge.target if left else edge.source].slot
        for k in range(dof):
            for column in range(dof):
                total = 0.0
                for right in range(first_end, 2):
                    slot = poses[edge.target if right else edge.source].slot
                    start = (top + k) * side + dof * slot
                    for m in range(dof):
                        total += covariance[at(start + m)] * edge.jacobians[right, column, m]
                for row in range(dof):
                    out[at(row), at(column)] += edge.jacobians[left, row, k] * total


@entry
def edge_covariances(state: State, blocks: np.ndarray, errors: np.ndarray) -> None:
    """For each edge in the system, its whitened error and the covariance that the map gives that.

    Only the entries of the inverse that lie within the cliques are computed. Those of a clique are
    laid out like its front, on a stack that holds its ancestors'.
    """
    poses, edges, cliques, members = state.poses, state.edges, state.cliques, state.members
    workspace, fronts = state.workspace[0], state.fronts
    dof = len(workspace.error)
    order, starts = np.empty(workspace.cliques, np.int32), np.empty(workspace.cliques, np.int64)
    count, needed = _list_cliques(poses, cliques, members, workspace.factored, order), 0
    for place in range(count):
        index = order[place]
        parent, starts[index] = cliques[index].parent, 0
        if parent != NONE:
            starts[index] = starts[parent] + (dof * cliques[parent].size + 1) ** 2
        needed = max(needed, starts[index] + (dof * cliques[index].size + 1) ** 2)
    stack = np.empty(needed)
    for place in range(count):
        clique, covariance = cliques[order[place]], stack[starts[order[place]] :]
        if clique.parent != NONE:
            inherited = stack[starts[clique.parent] :]
            _inherit(clique, cliques[clique.parent], members, poses, covariance, inherited)
        _invert_pivots(clique, fronts[clique.front :], covariance, workspace)
        workspace.work += clique.pivots + (clique.pivots + 1) * clique.size**2 / 50
        for slot in range(clique.size):
            poses[members[clique.members + slot]].slot = slot
        row = clique.first_edge
        while row != NONE:
            _edge_covariance(edges[row], dof * clique.size + 1, poses, covariance, blocks[row])
            for k in range(dof):
                errors[row, k] = linear_error(edges[row], poses, k)
            row = edges[row].next_in_clique


@leaf
def _seed(pose: Record, edge: Record, end: int, coefficients: np.ndarray, stamp: int) -> None:
    touch(pose, stamp)
    dof = len(edge.error)
    for row in range(dof):
        for k in range(dof):
            for column in range(dof):
                pose.column[row, column] += coefficients[k, row] * edge.jacobians[end, k, column]


@entry
def sum_covariances(
    state: State, rows: np.ndarray, starts: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    """For each block of edges, the covariance that the map gives the sum of `C' e` over it.

    Block b is `rows[starts[b] : starts[b + 1]]`, e is a whitened error, and C its coefficients.
    """
    poses, edges, cliques, workspace = state.poses, state.edges, state.cliques, state.workspace[0]
    fronts, members, work = state.fronts, state.members, state.work
    dof = len(workspace.error)
    # Zero off the paths to the root. On them, one more than the children that are still to do.
    waiting = np.zeros(workspace.cliques, np.int32)
    for block in range(len(starts) - 1):
        begin(workspace)
        workspace.first_visited = NONE
        for projecting in range(2):
            for place in range(starts[block], starts[block + 1]):
                edge = edges[rows[place]]
                for end in range(1 if edge.source == WORLD else 0, 2):
                    pose = poses[edge.target if end else edge.source]
                    index = wide(pose.clique)
                    if not projecting:
                        _seed(pose, edge, end, coefficients[place], workspace.clock)
                        child = 0
                        while index != NONE and waiting[index] == 0:
                            waiting[index] = 1 + child
                            index, child = wide(cliques[index].parent), 1
                        if index != NONE:
                            waiting[index] += child
                    while projecting and index != NONE and waiting[index] == 1:
                        project_clique(cliques[index], fronts, members, poses, work, workspace)
                        waiting[index] = 0
                        index = wide(cliques[index].parent)
                        if index != NONE:
                            waiting[index] -= 1
        for row in range(dof):
            for column in range(dof):
                out[block, row, column] = workspace.product[row, column]
