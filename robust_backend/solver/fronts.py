"""Summing edges and children into each clique's front, and eliminating it."""

from __future__ import annotations

from typing import Any

import numpy as np

from robust_backend.solver.dense import eliminate
from robust_backend.solver.jit import Record, at, inner, leaf
from robust_backend.solver.residuals import linearise
from robust_backend.solver.tables import NONE, WORLD, State

# Rounding can leave a long chain's weakest direction with negative information. Raising every
# diagonal by a few roundings keeps it positive, and does not move the optimum.
ROUNDING = 1e-15
SMALL_FRONT = 40  # rows, below which clearing the whole square is quicker than its triangle


@leaf
def _corner(matrix: np.ndarray, top: int, left: int) -> Any:
    """A 3x3 block as nine numbers, which the compiler can keep in registers."""
    first, second, third = matrix[top], matrix[top + 1], matrix[top + 2]
    return (
        (first[left], first[left + 1], first[left + 2])
        + (second[left], second[left + 1], second[left + 2])
        + (third[left], third[left + 1], third[left + 2])
    )


@leaf
def _add_product(
    fronts: np.ndarray, corner: int, side: int, edge: Record, left: int, right: int
) -> None:
    """Add weight * J_left' J_right to the block at `corner`, where it is above the diagonal."""
    dof, weight = len(edge.error), edge.weight
    for row in range(0, dof, 3):
        for column in range(row if left == right else 0, dof, 3):
            for k in range(0, dof, 3):
                ours = _corner(edge.jacobians[left], k, row)
                theirs = _corner(edge.jacobians[right], k, column)
                for i in range(3):
                    for j in range(3):
                        total = ours[i] * theirs[j] + ours[3 + i] * theirs[3 + j]
                        total += ours[6 + i] * theirs[6 + j]
                        fronts[at(corner + (row + i) * side + column + j)] += weight * total


@leaf
def _add_edge(
    fronts: np.ndarray, front: int, side: int, edge: Record, poses: np.ndarray, damping: float
) -> None:
    dof = len(edge.error)
    source, target = dof * poses[edge.source].slot, dof * poses[edge.target].slot
    edge.applied = edge.weight
    for end in range(1 if edge.source == WORLD else 0, 2):
        start = target if end else source
        _add_product(fronts, front + start * side + start, side, edge, end, end)
        for row in range(dof):
            gradient, diagonal = 0.0, 0.0
            for k in range(dof):
                gradient += edge.jacobians[end, k, row] * edge.error[k]
                diagonal += edge.jacobians[end, k, row] ** 2
            line = front + (start + row) * side
            fronts[at(line + side - 1)] -= edge.weight * gradient
            fronts[at(line + start + row)] += edge.weight * damping * diagonal
    if edge.source != WORLD:
        corner = front + min(source, target) * side + max(source, target)
        upper = 0 if source < target else 1
        _add_product(fronts, corner, side, edge, upper, 1 - upper)


@leaf
def _add_child(
    fronts: np.ndarray, front: int, side: int, child: Record, members: np.ndarray, poses: np.ndarray
) -> None:
    """Add a child's Schur complement. A block that would land below the diagonal is transposed."""
    dof = len(poses[WORLD].delta)
    child_side = dof * child.size + 1
    for first in range(child.pivots, child.size):
        top = dof * poses[at(members[at(child.members + first)])].slot
        line = child.front + dof * first * child_side
        for row in range(dof):
            fronts[at(front + (top + row + 1) * side - 1)] += fronts[
                at(line + (row + 1) * child_side - 1)
            ]
        for second in range(first, child.size):
            left = dof * poses[at(members[at(child.members + second)])].slot
            block = line + dof * second
            corner = front + min(top, left) * side + max(top, left)
            if top <= left:
                for row in range(dof):
                    for column in range(dof):
                        fronts[at(corner + row * side + column)] += fronts[
                            at(block + row * child_side + column)
                        ]
            else:
                for row in range(dof):
                    for column in range(dof):
                        fronts[at(corner + column * side + row)] += fronts[
                            at(block + row * child_side + column)
                        ]


@leaf
def _begin_front(
    fronts: np.ndarray, clique: Record, members: np.ndarray, poses: np.ndarray, segments: np.ndarray
) -> int:
    """Clear a front, give its poses their slots, add what holds the gauge, and return its side."""
    dof = len(poses[WORLD].delta)
    side, front = dof * clique.size + 1, clique.front
    if side < SMALL_FRONT:
        for place in range(side * side):
            fronts[at(front + place)] = 0.0
    else:
        for row in range(side):
            for column in range(row - row % dof, side):
                fronts[at(front + row * side + column)] = 0.0
    for slot in range(clique.size):
        pose = poses[members[clique.members + slot]]
        pose.slot = slot
        if slot < clique.pivots and pose.parent_edge == NONE:
            hold, corner = segments[pose.segment].hold, front + dof * slot * (side + 1)
            for row in range(dof):
                for column in range(dof):
                    fronts[corner + row * side + column] = hold[row, column]
    return side


@inner
def factor_sequence(state: State) -> None:
    """Compute the fronts of `state.sequence`."""
    poses, edges, cliques, workspace = state.poses, state.edges, state.cliques, state.workspace[0]
    fronts, members, segments = state.fronts, state.members, state.segments
    dof = len(poses[WORLD].delta)
    workspace.version += 1
    for index in state.sequence:
        clique = cliques[index]
        side = _begin_front(fronts, clique, members, poses, segments)
        row = clique.first_edge
        while row != NONE:
            edge = edges[row]
            if edge.stale:
                linearise(edge, poses)
            _add_edge(fronts, clique.front, side, edge, poses, ROUNDING + workspace.damping)
            row = edge.next_in_clique
        child = clique.first_child
        while child != NONE:
            _add_child(fronts, clique.front, side, cliques[child], members, poses)
            child = cliques[child].next_sibling
        eliminate(fronts, clique.front, side, dof * clique.pivots, workspace)
        workspace.eliminated += clique.pivots
        workspace.work += clique.pivots + (clique.pivots + 8) * clique.size**2 / 400
