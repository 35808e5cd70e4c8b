"""Back-substitution, done only where an answer is wanted."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.solver.jit import Record, at, fixed, inner, leaf, wide
from robust_backend.solver.residuals import estimate
from robust_backend.solver.tables import NONE, WORLD, State


@leaf
def solve_clique(
    clique: Record, fronts: np.ndarray, members: np.ndarray, poses: np.ndarray, work: np.ndarray
) -> None:
    """Find the pivots' deltas from the separator's."""
    dof = len(poses[WORLD].delta)
    side = dof * clique.size + 1
    for slot in range(clique.pivots, clique.size):
        pose = poses[at(members[at(clique.members + slot)])]
        for k in range(dof):
            work[at(dof * slot + k)] = pose.delta[k]
    work[side - 1] = -1.0
    for row in range(dof * clique.pivots - 3, -1, -3):
        top = clique.front + row * side + row
        middle, bottom = top + side, top + 2 * side
        first, second, third = 0.0, 0.0, 0.0
        for column in range(3, side - row):
            known = work[at(row + column)]
            first -= fronts[at(top + column)] * known
            second -= fronts[at(middle + column)] * known
            third -= fronts[at(bottom + column)] * known
        third *= fronts[at(bottom + 2)]
        second = (second - fronts[at(middle + 2)] * third) * fronts[at(middle + 1)]
        first -= fronts[at(top + 1)] * second + fronts[at(top + 2)] * third
        work[at(row)] = first * fronts[at(top)]
        work[at(row + 1)] = second
        work[at(row + 2)] = third
    for slot in range(clique.pivots):
        pose = poses[at(members[at(clique.members + slot)])]
        for k in range(dof):
            pose.delta[k] = work[at(dof * slot + k)]


@inner
def solve_path(state: State, index: int) -> None:
    """Bring a clique up to date, and its ancestors first."""
    cliques, version = state.cliques, state.workspace[0].version
    if index == NONE or cliques[index].solved == version:
        return
    fronts, members, poses, work = state.fronts, state.members, state.poses, state.work
    goal = index
    while cliques[index].parent != NONE and cliques[cliques[index].parent].solved != version:
        cliques[cliques[index].parent].toward = index
        index = cliques[index].parent
    while True:
        solve_clique(cliques[index], fronts, members, poses, work)
        cliques[index].solved = version
        if index == goal:
            return
        index = cliques[index].toward


@leaf
def parent_of(edge: Record, child: int) -> tuple[int, Components]:
    """The pose that an odometry edge created `child` from, and the child as seen from there."""
    if edge.target == child:
        return wide(edge.source), fixed(edge.measurement)
    return wide(edge.target), group.inverse(fixed(edge.measurement))


@inner
def solve_pose(state: State, index: int) -> None:
    """Bring one pose's delta up to date. A pose of the tail moves rigidly with its ancestor."""
    poses = state.poses
    pose = poses[index]
    base = poses[pose.base if pose.clique == NONE else index]
    solve_path(state, wide(base.clique))
    if pose.clique == NONE and base.clique != NONE:
        delta = group.adjoint(
            group.between(fixed(pose.point), fixed(base.point)), fixed(base.delta)
        )
        for k in range(len(delta)):
            pose.delta[k] = delta[k]


@inner
def current(state: State, index: int) -> Components:
    """A pose's estimate."""
    solve_pose(state, index)
    return estimate(state.poses[index])
