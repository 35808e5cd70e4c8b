"""A hierarchy of bounding boxes over the trajectory, which follows the solver's points.

A leaf is a short stretch of odometry. Each robot's leaves form perfect binary trees, of which two
of one height are merged, as in a binary counter. So adding or moving a pose costs a few boxes.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.store.checks import part_of
from robust_backend.robust.store.tables import ROBOTS, Tables
from robust_backend.solver.incremental import take_changed_from, take_shifted
from robust_backend.solver.jit import Record, fixed, fixed_row, inner, leaf, shared, wide
from robust_backend.solver.marginals import unwhiten_row
from robust_backend.solver.tables import NONE

STRETCH = 16  # poses in a leaf
TALLEST = 32  # levels of a tree

MEMBER = np.dtype(
    [
        ("variances", "f8", 2),  # of translation and rotation, summed along the odometry
        ("chain", "i4"),  # equal for poses on one unbranched line of odometry
        ("leaf", "i4"),
        ("previous", "i4"),  # in its leaf
    ],
    align=True,
)
HEADER = np.dtype(
    [
        ("poses", "i8"),
        ("nodes", "i8"),
        ("epoch", "i8"),  # rises when the covariances that leaves hold may have become too small
        ("refits", "i8"),
        ("newest_roots", "i4", ROBOTS),
    ],
    align=True,
)


def node_type(dof: int) -> np.dtype:
    return np.dtype(
        [
            ("low", "f8", 3),
            ("high", "f8", 3),
            ("parent", "i4"),
            ("children", "i4", 2),
            ("older_root", "i4"),
            ("height", "i4"),
            ("segment", "i4"),  # NONE if it has several
            ("first", "i4"),  # its oldest pose
            # The rest is for leaves.
            ("last", "i4"),
            ("size", "i4"),
            ("refit", "i8"),
            ("epoch", "i8"),
            ("accepted", "i8"),  # edges in the map when the covariance was found
            ("target", "i4"),
            ("covariance", "f8", (dof, dof)),  # of the target as seen from one of its poses
        ],
        align=True,
    )


@shared
def position(pose: tuple[float, ...]) -> tuple[float, float, float]:
    return pose[0], pose[1], pose[2] * (len(pose) > 3)


@leaf
def box_distance(node: Record, point: tuple[float, float, float]) -> float:
    square = 0.0
    for k in range(3):
        square += max(node.low[k] - point[k], point[k] - node.high[k], 0.0) ** 2
    return np.sqrt(square)


@leaf
def _enclose_children(nodes: np.ndarray, index: int) -> None:
    node = nodes[index]
    first, second = nodes[node.children[0]], nodes[node.children[1]]
    for k in range(3):
        node.low[k] = min(first.low[k], second.low[k])
        node.high[k] = max(first.high[k], second.high[k])


@leaf
def _refit(
    nodes: np.ndarray, members: np.ndarray, poses: np.ndarray, header: Record, index: int
) -> None:
    """Fit a leaf's box to its poses, and its ancestors' to that. Once in each refresh is enough."""
    node = nodes[index]
    if node.refit == header.refits:
        return
    node.refit = header.refits
    row = node.last
    while row != NONE:
        point = position(fixed(poses[row].point))
        for k in range(3):
            node.low[k] = point[k] if row == node.last else min(node.low[k], point[k])
            node.high[k] = point[k] if row == node.last else max(node.high[k], point[k])
        row = members[row].previous
    while nodes[index].parent != NONE:
        index = wide(nodes[index].parent)
        _enclose_children(nodes, index)


@leaf
def _add_leaf(nodes: np.ndarray, header: Record, row: int, segment: int, robot: int) -> int:
    new = index = wide(header.nodes)
    nodes[new].first, nodes[new].segment, nodes[new].epoch = row, segment, NONE
    older = header.newest_roots[robot]
    while older != NONE and nodes[older].height == nodes[index].height:
        merged = nodes[index + 1]
        merged.children[0], merged.children[1] = older, index
        merged.height, merged.first = nodes[older].height + 1, nodes[older].first
        merged.segment = segment if nodes[older].segment == nodes[index].segment else NONE
        nodes[older].parent = nodes[index].parent = index + 1
        index, older = index + 1, nodes[older].older_root
    nodes[index].parent, nodes[index].older_root = NONE, older
    header.newest_roots[robot], header.nodes = index, index + 1
    return new


@leaf
def _append(
    nodes: np.ndarray, members: np.ndarray, header: Record, parent: int, segment: int, robot: int
) -> None:
    row = wide(header.poses)
    member = members[row]
    member.chain, member.leaf, member.previous = row, NONE, NONE
    if parent != NONE and nodes[members[parent].leaf].last == parent:
        before = nodes[members[parent].leaf]
        if before.size <= STRETCH:
            member.chain = members[parent].chain
        if before.size < STRETCH:
            member.leaf, member.previous = members[parent].leaf, parent
        else:
            before.size += 1  # so that a second child of that pose starts another chain
    if member.leaf == NONE:
        member.leaf = _add_leaf(nodes, header, row, segment, robot)
    nodes[member.leaf].last = row
    nodes[member.leaf].size += 1
    header.poses += 1


@leaf
def _add_step(member: Record, before: Record, edge: Record, scratch: np.ndarray) -> None:
    """Sum the traces of a step's covariance, which bound its variance in any direction."""
    dof = len(scratch)
    member.variances[0], member.variances[1] = before.variances[0], before.variances[1]
    for row in range(dof):
        for column in range(dof):
            scratch[row, column] = row == column
        unwhiten_row(scratch, row, fixed_row(scratch, row), edge)
        for column in range(dof):
            member.variances[part_of(row, dof)] += scratch[row, column] ** 2 / edge.weight


@inner
def refresh(tables: Tables, nodes: np.ndarray, members: np.ndarray, header: Record) -> bool:
    """Take in what has changed in the solver. False if it must go on with longer tables."""
    state, tracks, scratch = tables.state, tables.tracks, tables.scratch[0].factor
    poses, edges, workspace = state.poses, state.edges, state.workspace[0]
    known = header.poses
    start = max(min(take_changed_from(workspace), known), 1)
    header.epoch += start < known
    header.refits += 1
    for row in range(start, min(workspace.poses, len(members))):
        if row >= known and header.nodes + TALLEST > len(nodes):
            break
        step, parent = poses[row].parent_edge, wide(NONE)
        if step != NONE:
            parent = wide(edges[step].source + edges[step].target - row)
            _add_step(members[row], members[parent], edges[step], scratch)
        if row >= known:
            _append(
                nodes, members, header, parent, wide(poses[row].segment), wide(tracks[row].robot)
            )
    for row in range(start, header.poses):
        _refit(nodes, members, poses, header, wide(members[row].leaf))
    while workspace.first_shifted != NONE:
        shifted = take_shifted(poses, workspace)
        if shifted < header.poses:
            _refit(nodes, members, poses, header, wide(members[shifted].leaf))
    return bool(header.poses == workspace.poses)
