"""Clusters: edges that neighbour at both ends, and are true or false together.

A false cluster is true apart from one offset. A Kalman filter follows that offset along the
excluded edges, so that they get the same credit for agreeing with each other as accepted ones do.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from robust_backend.geometry import group
from robust_backend.geometry.se2 import Components
from robust_backend.robust import cholesky
from robust_backend.robust.priors import PRIORS
from robust_backend.robust.store.checks import part_of
from robust_backend.robust.store.insertion import usual_family
from robust_backend.robust.store.neighbours import NEARBY, separation, steps_between
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, ODOMETRY, Tables
from robust_backend.solver.jit import Record, entry, fixed, fixed_row, inner, leaf, store, wide
from robust_backend.solver.residuals import dot, estimate, residual
from robust_backend.solver.tables import NONE, POINT, RELATIVE, WORLD

REMEMBERED = 256  # earlier edges whose mistake a new one may repeat
SAME_PLACE = 0.4  # of the spread of the route: how near both its ends must be for that
LOOSEST = 30.0  # times the variance that noise gives, by which closures of one cluster may differ
TURNED = 0.1  # the variance of the heading of a cluster of fixes, against the map
DIFFUSE = 1e6  # the variance of an unknown offset, over that of the edge which shows it

LINK = np.dtype(
    [
        ("parent", "i8"),  # the place of the edge whose offset it shares, or NONE
        ("leader", "i8"),  # that of the first edge of its cluster
        ("along", "f8"),  # metres since then
        ("agreement", "f8"),  # log of its density given the parent's offset, over that given none
    ],
    align=True,
)


@cache
def _filter_type(dof: int, width: int) -> np.dtype:
    matrices = [(name, "f8", (dof, dof)) for name in ("covariance", "jacobian", "gain", "factor")]
    # `pose` is the edge's target as the cluster sees it; `covariance` is on its axes.
    return np.dtype([("pose", "f8", width), ("error", "f8", dof), *matrices], align=True)


def link(store: Store, rows: np.ndarray, neighbours: np.ndarray, repeats: bool) -> np.ndarray:
    """A LINK for each of these edges, whatever its verdict. The solver's deltas must be current.

    It may follow one of its `neighbours`, which are rows, or else repeat any earlier edge.
    """
    solver, places = store.solver, np.full(len(store.verdicts) + 1, NONE, np.int32)
    places[rows] = np.arange(len(rows))
    links = np.zeros(len(rows), LINK)
    filters = np.empty(len(rows), _filter_type(solver.dof, solver.width))
    reckoned = solver.dead_reckoning().view([("pose", "f8", solver.width)])[:, 0]
    costs, cost = np.array(PRIORS.agreement), PRIORS.repeat if repeats else np.inf
    _follow(store.tables, rows, places[neighbours], reckoned, costs, cost, filters, links)
    return links


@leaf
def _transport(matrix: np.ndarray, pose: Components, scratch: np.ndarray) -> None:
    """Take a covariance from a pose's axes to its parent's."""
    for _ in range(2):
        for row in range(len(matrix)):
            carried = group.adjoint(pose, fixed_row(matrix, row))
            for column in range(len(carried)):
                scratch[column, row] = carried[column]
        for row in range(len(matrix)):
            for column in range(len(matrix)):
                matrix[row, column] = scratch[row, column]


@leaf
def _add_drift(matrix: np.ndarray, steps: float, model: Record, totals: Record) -> None:
    family = usual_family(totals.members, wide(ODOMETRY))
    for k in range(len(matrix)):
        factor = model.factors[family, part_of(k, len(matrix))]
        matrix[k, k] += steps * factor**2 * totals.variances[family, k]


@inner
def _predict(
    tables: Tables,
    row: int,
    earlier: int,
    crossed: bool,
    path: np.ndarray,
    before: Record,
    out: Record,
) -> float:
    """Carry a neighbour's filter along both stretches of odometry. Returns how far that is."""
    poses, tracks, model = tables.state.poses, tables.tracks, tables.model[0]
    totals = tables.totals[0]
    edge, other = tables.state.edges[row], tables.state.edges[earlier]
    pose, source, target = fixed(before.pose), wide(other.source), wide(other.target)
    for k in range(len(out.error)):
        store(out.covariance[k], fixed_row(before.covariance, k))
    if crossed:
        _transport(out.covariance, pose, out.gain)
        pose, source, target = group.inverse(pose), target, source
    driven = 0.0
    for start, end in ((target, wide(edge.target)), (source, wide(edge.source))):
        hop = group.between(estimate(poses[end]), estimate(poses[start]))
        if len(path):
            hop = group.between(fixed(path[end].pose), fixed(path[start].pose))
        length, _ = group.lengths(group.log(hop))
        if start != end:
            steps = min(steps_between(poses, tracks, start, end), NEARBY)
            steps = max(steps, length / totals.mean_step)
            _add_drift(out.covariance, steps / 2, model, totals)
            _transport(out.covariance, hop, out.gain)
            _add_drift(out.covariance, steps / 2, model, totals)
        driven = max(driven, length)
        pose = group.compose(pose, group.inverse(hop))
        _transport(out.covariance, pose, out.gain)  # turn round, to treat the other end alike
        pose = group.inverse(pose)
    store(out.pose, pose)
    return driven


@leaf
def _start(edge: Record, target: Record, out: Record) -> None:
    """A filter that knows nothing of the offset."""
    dof, sharpest = len(out.error), 0.0
    store(out.pose, fixed(edge.measurement) if edge.form == RELATIVE else estimate(target))
    for row in range(dof):
        if part_of(row, dof) == 0:
            sharpest = max(sharpest, edge.whitener[row, row])
    for row in range(dof):
        for column in range(dof):
            out.covariance[row, column] = 0.0
        if part_of(row, dof) == 0:
            out.covariance[row, row] = DIFFUSE / sharpest**2 if sharpest > 0 else 0.0
        elif edge.form == POINT:
            out.covariance[row, row] = TURNED * (row == dof - 1)
        else:
            out.covariance[row, row] = min(DIFFUSE / edge.whitener[row, row] ** 2, 1.0)


@leaf
def _innovate(
    edge: Record, verdict: Record, world: Record, totals: Record, out: Record
) -> tuple[float, float]:
    """Whiten an edge's error under a filter. Returns its chi-square and the peak log density."""
    dof, pose = len(out.error), fixed(out.pose)
    error, peak = residual(edge, fixed(world.point), pose), 0.0
    for row in range(dof):
        counts = verdict.measured[row] and totals.axes[row]
        whitener = fixed_row(edge.whitener, row)
        out.error[row] = counts * dot(whitener, error)
        peak += np.log(whitener[row] / np.sqrt(2 * np.pi)) if counts else 0.0
        if edge.form != RELATIVE:
            reach = 1.0 if edge.form == POINT else 0.0
            whitener = group.row_times_point_jacobian(whitener, pose, fixed(edge.arm), reach)
        for column in range(dof):
            out.jacobian[row, column] = counts * whitener[column]
    for row in range(dof):
        for column in range(dof):
            out.gain[row, column] = dot(
                fixed_row(out.covariance, row), fixed_row(out.jacobian, column)
            )
    for row in range(dof):
        for column in range(row + 1):
            out.factor[row, column] = row == column
            for k in range(dof):
                out.factor[row, column] += out.jacobian[row, k] * out.gain[k, column]
    peak -= 0.5 * cholesky.factorise(out.factor)
    return cholesky.whiten(out.factor, out.error), peak


@leaf
def _correct(out: Record) -> None:
    """The filter's update, after `_innovate`."""
    dof = len(out.error)
    for row in range(dof):
        cholesky.whiten(out.factor, out.gain[row])
        out.jacobian[0, row] = -dot(fixed_row(out.gain, row), fixed(out.error))
    store(out.pose, group.retract(fixed(out.pose), fixed_row(out.jacobian, 0)))
    for row in range(dof):
        for column in range(dof):
            out.covariance[row, column] -= dot(
                fixed_row(out.gain, row), fixed_row(out.gain, column)
            )


@leaf
def _squared_distance(first: Record, second: Record) -> float:
    total = 0.0
    for k in range(2 if len(first.delta) == 3 else 3):
        total += (first.point[k] - second.point[k]) ** 2
    return total


@inner
def _find_repeat(tables: Tables, rows: np.ndarray, place: int) -> tuple[int, bool, int]:
    """The earlier mistake between the same two places whose offset is most like this closure's.

    Returns its place, whether it points the other way, and how many there were to choose from.
    """
    poses, edges, spread = tables.state.poses, tables.state.edges, tables.totals[0].spread
    edge, near = edges[rows[place]], (SAME_PLACE * spread) ** 2
    source, target = poses[edge.source], poses[edge.target]
    wanted = group.compose(fixed(source.point), fixed(edge.measurement))
    best, found, found_crossed, count = np.inf, NONE, False, 0
    for earlier in range(max(place - REMEMBERED, 0), place if edge.source != WORLD else 0):
        other = edges[rows[earlier]]
        for crossed in (False, True):
            first = poses[other.target if crossed else other.source]
            second = poses[other.source if crossed else other.target]
            if max(_squared_distance(first, source), _squared_distance(second, target)) > near:
                continue
            seen = group.inverse(fixed(other.measurement)) if crossed else fixed(other.measurement)
            hop = group.between(fixed(second.point), fixed(target.point))
            predicted = group.compose(group.compose(fixed(first.point), seen), hop)
            distance, angle = group.lengths(group.log(group.between(wanted, predicted)))
            count += other.source != WORLD
            if other.source != WORLD and distance + SAME_PLACE * spread * angle < best:
                best, found, found_crossed = (
                    distance + SAME_PLACE * spread * angle,
                    earlier,
                    crossed,
                )
    return found, found_crossed, count


@entry
def _follow(
    tables: Tables,
    rows: np.ndarray,
    neighbours: np.ndarray,
    reckoned: np.ndarray,
    costs: np.ndarray,
    repeat_cost: float,
    filters: np.ndarray,
    links: np.ndarray,
) -> None:
    """Explain each edge by a new offset, or by the earlier one that predicts it best."""
    poses, edges, totals = tables.state.poses, tables.state.edges, tables.totals[0]
    for place in range(len(rows)):
        row, link, own = rows[place], links[place], filters[place]
        edge, verdict = edges[row], tables.verdicts[row]
        rank, log_width, rigid, best = 0, 0.0, False, (False, reckoned)
        link.parent, link.leader, likeliest = NONE, place, 0.0
        for k in range(len(own.error)):
            if verdict.measured[k] and totals.axes[k]:
                log_width += np.log(verdict.widths[k])
                rank += 1
        # The map that relates two passes may owe its shape to an accepted edge.
        may_repeat = repeat_cost < np.inf and verdict.status != ACCEPTED
        for choice in range(neighbours.shape[1] + may_repeat):
            adjoins, cost = choice < neighbours.shape[1], 0.0
            if adjoins:
                earlier, path = wide(neighbours[place, choice]), reckoned
                crossed = separation(poses, tables.tracks, edge, edges[rows[earlier]])[1]
            else:
                earlier, crossed, choices = _find_repeat(tables, rows, place)
                path, cost = reckoned[:0], repeat_cost + np.log(choices)
            if earlier == NONE:
                continue
            driven = _predict(tables, row, rows[earlier], crossed, path, filters[earlier], own)
            chi2, peak = _innovate(edge, verdict, poses[WORLD], totals, own)
            scale = max(chi2 / rank, 1e-12)
            closely = -0.5 * chi2 - costs[0]
            loosely = -0.5 * rank * (1 + np.log(scale)) - costs[1] - costs[2] * abs(np.log(scale))
            agreement = peak + max(closely, loosely) + log_width - cost
            if agreement > likeliest:
                likeliest, link.parent = agreement, earlier
                # Edges that agree better than their noise allows gain nothing by it if true.
                link.agreement = max(agreement - (scale < 1) * max(loosely - closely, 0.0), 0.0)
                rigid, best = closely > loosely or scale < 1, (crossed, path)
                continues = adjoins and (rigid or (scale < LOOSEST and edge.source != WORLD))
                link.leader = links[earlier].leader if continues else place
                link.along = continues * (links[earlier].along + driven)
        if rigid:
            _predict(tables, row, rows[link.parent], best[0], best[1], filters[link.parent], own)
        else:
            _start(edge, poses[edge.target], own)
        _innovate(edge, verdict, poses[WORLD], totals, own)
        _correct(own)
