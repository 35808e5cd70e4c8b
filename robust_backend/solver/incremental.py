"""One incremental update: absorb the tail, re-eliminate the top, relinearise what has moved."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.solver.fronts import factor_sequence
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf, store, wide
from robust_backend.solver.residuals import estimate
from robust_backend.solver.substitution import parent_of, solve_clique
from robust_backend.solver.tables import NONE, State
from robust_backend.solver.tree import mark_path, rebuild_top, set_weight

# How far a pose may get from its linearisation point: in `workspace.unit`, and in radians.
RELINEARISE_DISTANCE, RELINEARISE_RADIANS = 0.2, 0.1
URGENT = 5.0  # times that, beyond which the update iterates instead of waiting for a sweep
NOTICEABLE = 0.02  # smaller changes are not passed down the tree by a sweep
SWEEP_EVERY = 10  # factorisations
LONGEST_TAIL = 32  # dead-reckoned poses that may wait for one
UNCHANGED = 1 << 62


@leaf
def _deviation(delta: np.ndarray, unit: float) -> float:
    """How far a pose is from its linearisation point, in units of what is tolerated."""
    distance, angle = group.lengths(fixed(delta))
    return (
        max(distance / (RELINEARISE_DISTANCE * unit), angle / RELINEARISE_RADIANS)
        if np.isfinite(distance + angle)
        else np.inf
    )


@inner
def add_pose(state: State, row: int) -> None:
    """Dead-reckon the next pose along edge `row`, which names it."""
    poses, workspace, edge = state.poses, state.workspace[0], state.edges[row]
    pose = poses[workspace.poses]
    parent, step = parent_of(edge, workspace.poses)
    store(pose.point, group.compose(fixed(poses[parent].point), step))
    pose.clique = NONE
    pose.first_end = NONE
    pose.parent_edge = row
    pose.segment = poses[parent].segment
    pose.base = poses[parent].base if poses[parent].clique == NONE else parent
    workspace.poses += 1
    set_weight(state, row, 1.0)


@leaf
def _note_shift(poses: np.ndarray, workspace: Record, index: int) -> None:
    pose = poses[index]
    if not pose.shifted:
        pose.shifted = True
        pose.next_shifted = workspace.first_shifted
        workspace.first_shifted = index


@leaf
def take_shifted(poses: np.ndarray, workspace: Record) -> int:
    """A pose whose point a sweep has moved since it was last taken, or NONE."""
    index = workspace.first_shifted
    if index != NONE:
        poses[index].shifted = False
        workspace.first_shifted = poses[index].next_shifted
    return index


@leaf
def take_changed_from(workspace: Record) -> int:
    """The first pose whose point or noise may have changed otherwise, since the last call."""
    first, workspace.changed_from = workspace.changed_from, UNCHANGED
    return first


@inner
def mark_changed(state: State, row: int, first: int) -> None:
    """An edge has new values, which may change the poses from `first` on."""
    edge, workspace = state.edges[row], state.workspace[0]
    edge.stale = True
    set_weight(state, row, edge.weight)
    workspace.changed_from = min(workspace.changed_from, first)


@leaf
def _relinearise(pose: Record, edges: np.ndarray, cliques: np.ndarray, workspace: Record) -> None:
    store(pose.point, estimate(pose))
    for k in range(len(pose.delta)):
        pose.delta[k] = 0.0
        pose.swept[k] = 0.0
    mark_path(cliques, workspace, wide(pose.clique))
    end = pose.first_end
    while end != NONE:
        edge = edges[end // 2]
        edge.stale = True
        mark_path(cliques, workspace, wide(edge.clique))
        end = edge.next_end[end % 2]


@leaf
def _note_moves(
    clique: Record, members: np.ndarray, poses: np.ndarray, workspace: Record, outdated: int
) -> int:
    """Stamp the pivots that moved, and push those that are far from their points on `outdated`."""
    for place in range(clique.members, clique.members + clique.pivots):
        pose = poses[members[place]]
        change = 0.0
        for k in range(len(pose.delta)):
            unit = workspace.unit if 2 * k < len(pose.delta) else 1.0
            change = max(change, abs(pose.delta[k] - pose.swept[k]) / unit)
        if change > NOTICEABLE:
            pose.moved = workspace.clock
            store(pose.swept, fixed(pose.delta))
        if _deviation(pose.delta, workspace.unit) > 1:
            pose.slot = outdated
            outdated = members[place]
    return outdated


@leaf
def _is_affected(clique: Record, members: np.ndarray, poses: np.ndarray, stamp: int) -> bool:
    if clique.unswept:
        return True
    for place in range(clique.members + clique.pivots, clique.members + clique.size):
        if poses[members[place]].moved == stamp:
            return True
    return False


@inner
def _sweep(state: State) -> None:
    """Solve down from the changed roots while poses still move, then relinearise where needed."""
    poses, edges, cliques, workspace = state.poses, state.edges, state.cliques, state.workspace[0]
    fronts, members, work = state.fronts, state.members, state.work
    workspace.clock += 1
    workspace.since_sweep = 0
    stack, outdated = wide(NONE), wide(NONE)
    while workspace.first_unswept != NONE:
        pose = poses[workspace.first_unswept]
        pose.unswept = False
        workspace.first_unswept = pose.next_unswept
        root = cliques[pose.clique]
        if root.parent == NONE and root.unswept:
            root.unswept = False
            root.toward = stack
            stack = pose.clique
    while stack != NONE:
        clique = cliques[stack]
        stack = clique.toward
        if clique.solved != workspace.version:
            solve_clique(clique, fronts, members, poses, work)
            clique.solved = workspace.version
        clique.unswept = False
        outdated = _note_moves(clique, members, poses, workspace, outdated)
        child = clique.first_child
        while child != NONE:
            if _is_affected(cliques[child], members, poses, workspace.clock):
                cliques[child].toward = stack
                stack = child
            child = cliques[child].next_sibling
    while outdated != NONE:
        _relinearise(poses[outdated], edges, cliques, workspace)
        _note_shift(poses, workspace, outdated)
        outdated = poses[outdated].slot


@leaf
def _refresh_tail(poses: np.ndarray, edges: np.ndarray, workspace: Record) -> None:
    """Dead-reckon the tail again, as a sweep may have moved what it hangs from."""
    for index in range(workspace.factored, workspace.poses):
        pose = poses[index]
        if pose.parent_edge != NONE:
            parent, step = parent_of(edges[pose.parent_edge], index)
            store(pose.point, group.compose(fixed(poses[parent].point), step))
            _note_shift(poses, workspace, index)


@inner
def solve_sequence(state: State) -> float:
    """Solve the latest cliques, and return the largest delta: infinite if one is not finite."""
    poses, cliques, fronts, members = state.poses, state.cliques, state.fronts, state.members
    sequence, work, workspace = state.sequence, state.work, state.workspace[0]
    largest = 0.0
    for place in range(len(sequence) - 1, -1, -1):
        clique = cliques[sequence[place]]
        solve_clique(clique, fronts, members, poses, work)
        clique.solved = workspace.version
        for member in range(clique.members, clique.members + clique.pivots):
            delta = poses[members[member]].delta
            largest = max(largest, _deviation(delta, workspace.unit))
    return largest


@entry
def iterate(state: State, iterations: int, reorder: bool) -> float:
    """Take up to `iterations` Gauss-Newton steps on what changed, and return the largest delta.

    With 0, take one that relinearises nothing. Without `reorder`, reuse the latest cliques.
    """
    workspace = state.workspace[0]
    largest = 0.0
    sweeping = iterations > 0 and workspace.since_sweep >= SWEEP_EVERY
    for _ in range(max(iterations, 1)):
        if sweeping:
            _sweep(state)
            _refresh_tail(state.poses, state.edges, workspace)
        if reorder:
            rebuild_top(state)
        factor_sequence(state)
        workspace.since_sweep += 1
        largest = solve_sequence(state)
        sweeping = URGENT < largest < np.inf
        if not sweeping:
            break
    return largest
