"""Covariances of linear functionals of the poses, by sparse solves along paths to the root.

A functional has `dof` rows, with coefficients J on a few poses. With the factor U'U of the system,
its covariance is Y'Y for Y = U'^-1 J'. What two poses share cancels in Y, before it is squared,
so a relative covariance stays accurate far from the origin.

Call `begin`, then `seed` for each pose, then `project`.
"""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.solver.dense import read_block, subtract_product
from robust_backend.solver.jit import Record, at, fixed, fixed_row, inner, leaf, store, wide
from robust_backend.solver.residuals import dot, estimate, linear_error, linearise
from robust_backend.solver.substitution import parent_of, solve_pose
from robust_backend.solver.tables import NONE, RELATIVE, WORLD, State

FADED = 1e-8


@leaf
def begin(workspace: Record) -> None:
    workspace.clock += 1
    workspace.seed_count = 0
    for row in range(len(workspace.product)):
        workspace.twist[row] = 0.0
        for column in range(len(workspace.product)):
            workspace.product[row, column] = 0.0


@leaf
def touch(pose: Record, stamp: int) -> None:
    if pose.stamp != stamp:
        pose.stamp = stamp
        for row in range(len(pose.delta)):
            for column in range(len(pose.delta)):
                pose.column[row, column] = 0.0


@leaf
def seed(poses: np.ndarray, workspace: Record, index: int) -> None:
    """Add `workspace.rows` to the functional's coefficients on a pose."""
    if index == WORLD:
        return
    pose = poses[index]
    if pose.stamp != workspace.clock and pose.clique != NONE:
        workspace.seeds[workspace.seed_count] = pose.clique
        workspace.seed_count += 1
    touch(pose, workspace.clock)
    for row in range(len(pose.delta)):
        for column in range(len(pose.delta)):
            pose.column[row, column] += workspace.rows[row, column]


@leaf
def seed_carried(
    poses: np.ndarray,
    workspace: Record,
    index: int,
    edge: Record,
    transform: Components,
    sign: float,
) -> None:
    """Seed a pose with an edge's whitener times the adjoint of `transform`."""
    for row in range(len(edge.error)):
        carried = group.row_times_adjoint(fixed_row(edge.whitener, row), transform)
        for column in range(len(carried)):
            workspace.rows[row, column] = sign * carried[column]
    seed(poses, workspace, index)


@leaf
def add_square(block: np.ndarray, workspace: Record) -> None:
    dof = len(workspace.error)
    for row in range(dof):
        for column in range(dof):
            total = 0.0
            for k in range(dof):
                total += block[row, k] * block[column, k]
            workspace.product[row, column] += total


@leaf
def unwhiten_row(block: np.ndarray, row: int, values: Components, edge: Record) -> None:
    """Set a row of `block` to `values` times the inverse of an edge's whitener."""
    for column in range(len(values)):
        value = values[column]
        for k in range(column):
            value -= block[row, k] * edge.whitener[k, column]
        block[row, column] = value / edge.whitener[column, column]


@leaf
def _accumulate(pose: Record, workspace: Record, index: int) -> None:
    """A pose's block of Y is final: add its square, and list the pose."""
    add_square(pose.column, workspace)
    pose.slot = workspace.first_visited
    workspace.first_visited = index


@leaf
def _project_tail(poses: np.ndarray, edges: np.ndarray, workspace: Record) -> None:
    """A dead-reckoned pose is its parent, carried over one edge, plus that edge's noise."""
    dof = len(workspace.product)
    for index in range(workspace.poses - 1, workspace.factored - 1, -1):
        pose = poses[index]
        if pose.stamp != workspace.clock or pose.parent_edge == NONE:
            continue
        edge = edges[pose.parent_edge]
        parent, step = parent_of(edge, index)
        back = group.inverse(step)
        for row in range(dof):
            own = fixed_row(pose.column, row)
            carried = group.row_times_adjoint(own, back)
            for column in range(dof):
                workspace.rows[row, column] = carried[column]
            unwhiten_row(pose.column, row, own if edge.target == index else carried, edge)
        seed(poses, workspace, parent)
        _accumulate(pose, workspace, index)


@leaf
def project_clique(
    clique: Record,
    fronts: np.ndarray,
    members: np.ndarray,
    poses: np.ndarray,
    work: np.ndarray,
    workspace: Record,
) -> None:
    dof = len(workspace.product)
    side = dof * clique.size + 1
    workspace.work += 0.3 + clique.pivots * clique.size / 50
    skipped = 0  # leading pivots with no coefficients, which stay zero
    while (
        skipped < clique.pivots
        and poses[members[clique.members + skipped]].stamp != workspace.clock
    ):
        skipped += 1
    for slot in range(skipped, clique.size):
        pose = poses[at(members[at(clique.members + slot)])]
        touch(pose, workspace.clock)
        for row in range(dof):
            for k in range(dof):
                work[at(row * side + dof * slot + k)] = pose.column[row, k]
    for pivot in range(dof * skipped, dof * clique.pivots, 3):
        corner = clique.front + pivot * side + pivot
        factor = read_block(fronts, corner, side, 1)
        for row in range(dof):
            place = row * side + pivot
            first = work[at(place)] * factor[0]
            second = (work[at(place + 1)] - factor[1] * first) * factor[4]
            third = (work[at(place + 2)] - factor[2] * first - factor[5] * second) * factor[8]
            work[at(place)] = first
            work[at(place + 1)] = second
            work[at(place + 2)] = third
        for row in range(0, dof, 3):
            place = row * side + pivot
            block = read_block(work, place, side, 1)
            subtract_product(work, place + 3, block, fronts, corner + 3, side, side - pivot - 4)
    for slot in range(skipped, clique.size):
        index = wide(members[at(clique.members + slot)])
        pose = poses[at(index)]
        for row in range(dof):
            for k in range(dof):
                pose.column[row, k] = work[at(row * side + dof * slot + k)]
        if slot < clique.pivots:
            _accumulate(pose, workspace, index)


@leaf
def _has_faded(clique: Record, work: np.ndarray, workspace: Record) -> bool:
    """Is what a clique hands to its parent negligible? A local error's fades as it climbs."""
    dof, faded = len(workspace.product), True
    side = dof * clique.size + 1
    for row in range(dof):
        largest = 0.0
        for column in range(dof * clique.pivots, side - 1):
            largest = max(largest, abs(work[at(row * side + column)]))
        workspace.twist[row] = max(workspace.twist[row], largest)
        faded &= largest <= FADED * workspace.twist[row]
    return faded


@inner
def project(state: State) -> None:
    """Leave the functional's covariance in `workspace.product`.

    Y is left in `column` of the poses listed from `workspace.first_visited` through `slot`.
    """
    poses, cliques, workspace = state.poses, state.cliques, state.workspace[0]
    fronts, members, work = state.fronts, state.members, state.work
    workspace.first_visited = NONE
    _project_tail(poses, state.edges, workspace)
    while True:
        lowest = NONE
        for path in range(workspace.seed_count):
            index = workspace.seeds[path]
            if index != NONE and (lowest == NONE or cliques[index].born < cliques[lowest].born):
                lowest = index
        if lowest == NONE:
            return
        project_clique(cliques[lowest], fronts, members, poses, work, workspace)
        faded = _has_faded(cliques[lowest], work, workspace)
        for path in range(workspace.seed_count):
            if workspace.seeds[path] == lowest:
                workspace.seeds[path] = NONE if faded else cliques[lowest].parent


@inner
def project_relative(state: State, source: int, target: int) -> None:
    """The same for one pose as seen from another, on the target's axes."""
    poses, workspace = state.poses, state.workspace[0]
    dof = len(workspace.product)
    begin(workspace)
    for index, sign in ((source, -1.0), (target, 1.0)):
        back = group.between(fixed(poses[target].point), fixed(poses[index].point))
        for row in range(dof):
            for column in range(dof):
                workspace.rows[row, column] = sign * (row == column)
            store(
                workspace.rows[row], group.row_times_adjoint(fixed_row(workspace.rows, row), back)
            )
        seed(poses, workspace, index)
    project(state)


@leaf
def _seed_edge(poses: np.ndarray, workspace: Record, edge: Record) -> None:
    """Make the functional an edge's whitened error, and put its present value in `workspace.error`.

    An edge that is in the system is taken as linearised there, so that it can be left out exactly.
    The error of one that is not may be large, and is taken as a twist.
    """
    source, target = poses[edge.source], poses[edge.target]
    dof = len(edge.error)
    if edge.applied == 0 and edge.form == RELATIVE:
        relative = group.between(estimate(source), estimate(target))
        twist = group.logmap(group.between(fixed(edge.measurement), relative))
        for k in range(dof):
            workspace.error[k] = dot(fixed_row(edge.whitener, k), twist)
        here = fixed(target.point)
        seed_carried(poses, workspace, wide(edge.target), edge, group.between(here, here), 1.0)
        seed_carried(
            poses,
            workspace,
            wide(edge.source),
            edge,
            group.between(here, fixed(source.point)),
            -1.0,
        )
        return
    if edge.applied == 0:
        linearise(edge, poses)
    for k in range(dof):
        workspace.error[k] = linear_error(edge, poses, k)
    for end in range(2):
        for row in range(dof):
            for column in range(dof):
                workspace.rows[row, column] = edge.jacobians[end, row, column]
        seed(poses, workspace, wide(edge.target if end else edge.source))


@inner
def probe(state: State, row: int) -> None:
    """Leave an edge's whitened error in `workspace.error`, and its covariance in `product`."""
    edge, workspace = state.edges[row], state.workspace[0]
    solve_pose(state, wide(edge.source))
    solve_pose(state, wide(edge.target))
    begin(workspace)
    _seed_edge(state.poses, workspace, edge)
    project(state)
