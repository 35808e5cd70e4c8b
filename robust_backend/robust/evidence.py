"""How much likelier an edge's innovation is if the edge is true than if it is false."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.noise import EXACT, log_likelihood
from robust_backend.robust.rates import prior
from robust_backend.robust.tables import CLOSURE, GRAVITY, Court
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf, wide
from robust_backend.solver.marginals import probe
from robust_backend.solver.residuals import dot

SHORTEST_REACH = 1.0  # metres
STREET = 1.5  # metres: poses crowd along the path, so a false match is often nearly right
ALIGNED = 0.15  # radians: false matches often face the same way, as true ones do
STRAY_METRES, STRAY_RADIANS = 20.0, 1.0  # how far off a false absolute reference tends to be
UNTESTABLE = 1e-9  # below this share of redundancy, nothing else in the map checks an edge


@leaf
def _solve_shifted(bench: Record, tally: Record, shift: float, out: np.ndarray) -> bool:
    """Solve (I + shift * product) out = error, unless that is singular."""
    factor, dof = bench.factor, len(tally.error)
    for row in range(dof):
        for column in range(row + 1):
            value = shift * tally.product[row, column] + (1.0 if row == column else 0.0)
            for k in range(column):
                value -= factor[row, k] * factor[column, k]
            if column < row:
                factor[row, column] = value * factor[column, column]
            elif shift < 0 and not value > UNTESTABLE:
                return False
            else:
                value = max(value, 1.0) if shift >= 0 else value
                factor[row, row] = 1 / np.sqrt(value)
        value = tally.error[row]
        for k in range(row):
            value -= factor[row, k] * out[k]
        out[row] = value * factor[row, row]
    for row in range(dof - 1, -1, -1):
        for k in range(row + 1, dof):
            out[row] -= factor[k, row] * out[k]
        out[row] *= factor[row, row]
    return True


@leaf
def _radial(length: float, reach: float, core: float, axes: int) -> float:
    """A density in which every length up to `reach` is about as likely, flattened near zero."""
    sphere = 2.0 if axes == 1 else 2 * np.pi * (axes - 1)
    return 1 / (sphere * (reach + length) * (length + core) ** (axes - 1))


@leaf
def _bell(length: float, sigma: float, axes: int) -> float:
    return np.exp(-0.5 * (length / sigma) ** 2) / (2.5066 * sigma) ** axes


@leaf
def false_closure_density(distance: float, angle: float, reach: float, dof: int) -> float:
    """The log density of a false closure's error: anywhere within reach, and often aligned."""
    axes, turns = (2, 1) if dof == 3 else (3, 3)
    position = 0.6 * _bell(distance, reach / np.sqrt(axes), axes)
    position += 0.6 * _radial(distance, 2 * reach, min(0.1 * reach, STREET), axes)
    any_turn = 1 / (2 * np.pi) if dof == 3 else 1 / (8 * np.pi**2 * (1 + angle**2 / 8))
    small_turn = _radial(angle, np.pi, ALIGNED, turns)
    return np.log(
        position * (0.55 * any_turn + 0.3 * small_turn + 0.2 * _bell(angle, ALIGNED, turns))
    )


@leaf
def reach_of(edge: Record, poses: np.ndarray, tracks: np.ndarray, bench: Record) -> float:
    """How far apart two unrelated poses like this edge's tend to be."""
    reach = bench.spread
    if poses[edge.source].segment == poses[edge.target].segment:
        reach = min(reach, 0.7 * abs(tracks[edge.source].travel - tracks[edge.target].travel))
    length, _ = group.lengths(group.log(fixed(edge.measurement)))
    return max(reach + length, SHORTEST_REACH)


@leaf
def _unwhiten(edge: Record, values: np.ndarray) -> None:
    for row in range(len(values) - 1, -1, -1):
        for k in range(row + 1, len(values)):
            values[row] -= edge.whitener[row, k] * values[k]
        pivot = edge.whitener[row, row]
        values[row] = values[row] / pivot if pivot > 0 else 0.0


@leaf
def _is_flat(error: np.ndarray) -> bool:
    """Planar data in space has no error in height, roll or pitch, so its test is planar."""
    return len(error) == 6 and abs(error[2]) + abs(error[3]) + abs(error[4]) < 1e-9


@leaf
def _log_density_if_false(
    edge: Record, bench: Record, reach: float, square: float, flat: bool
) -> float:
    """The density of a false closure's error, in units of the innovation's own sigmas.

    A ground robot's false matches are as level as its true ones. So far as the route keeps to a
    plane, a good fit across that plane is no evidence.
    """
    dof = len(bench.left_out)
    distance, angle = group.lengths(fixed(bench.left_out))
    upright = 2 if flat else np.argmax(bench.turning)
    volume, area = 1.0, 1.0
    for k in range(dof):
        sigma = np.sqrt(bench.pivots[k]) / edge.whitener[k, k]
        volume *= sigma
        if (k % 3 == upright) == (k >= 3):
            area *= sigma
    anywhere = false_closure_density(distance, angle, reach, dof) + np.log(volume)
    if dof == 3:
        return anywhere
    levelness = bench.turning[upright] / (bench.turning[0] + bench.turning[1] + bench.turning[2])
    level = false_closure_density(distance, angle, reach, wide(3)) + np.log(area)
    if flat:
        return level
    return max(anywhere, level + _best_fit(square, wide(3)) + 6 * np.log(levelness))


@leaf
def _log_density_if_stray(edge: Record, kind: int, bench: Record) -> float:
    """The same for an absolute reference, axis by axis."""
    dof, density = len(bench.left_out), 1.0
    for k in range(dof):
        if edge.whitener[k, k] > 0:
            turning = kind == GRAVITY or k >= (2 if dof == 3 else 3)
            reach = STRAY_RADIANS if turning else STRAY_METRES
            sigma = np.sqrt(bench.pivots[k]) / edge.whitener[k, k]
            density *= sigma / (2 * (reach + abs(bench.left_out[k])))
    return np.log(density)


@leaf
def _best_fit(square: float, rank: int) -> float:
    """The log density of a whitened error under the variance that suits it best."""
    return -0.5 * rank * (np.log(2 * np.pi * (square + EXACT)) + 1)


@leaf
def assess(
    edge: Record,
    out: Record,
    weight: float,
    reach: float,
    noise: Record,
    bench: Record,
    tally: Record,
) -> bool:
    """Weigh `tally.error` against `tally.product`, with the edge's own `weight` taken out of both.

    With M the product, the error left out is (I - wM)^-1 e, and its covariance is
    (I - wM)^-1 (I + (1 - w)M). The findings go to the verdict `out`, which gives the kind and rank.
    Returns False if nothing else checks the edge.
    """
    dof = len(tally.error)
    _solve_shifted(bench, tally, 1 - weight, bench.post_fit)
    for k in range(dof):
        bench.pivots[k] = bench.factor[k, k] ** -2
    if not _solve_shifted(bench, tally, -weight, bench.left_out):
        return False
    total = abs(dot(fixed(bench.post_fit), fixed(bench.left_out)))
    bench.strain = dot(fixed(bench.post_fit), fixed(bench.post_fit))
    _unwhiten(edge, bench.left_out)
    flat = out.kind == CLOSURE and _is_flat(bench.left_out)
    if out.kind == CLOSURE:
        out.rank = 3 if flat else dof
    rank, determinant = wide(out.rank), 1.0
    for k in range(dof):
        bench.pivots[k] *= bench.factor[k, k] ** 2
        determinant *= 1.0 if flat and 2 <= k <= 4 else bench.pivots[k]
    leverage, square = np.log(determinant) / rank, total / rank
    if not np.isfinite(leverage + square):
        return False
    if out.kind == CLOSURE:
        if_false = _log_density_if_false(edge, bench, reach, square, flat)
    else:
        if_false = _log_density_if_stray(edge, wide(out.kind), bench)
    out.distance, out.angle = group.lengths(fixed(bench.left_out))
    out.leverage = leverage
    out.square = min(square, 1e30)
    out.sigmas = np.sqrt(out.square / noise.scale)
    out.peak = _best_fit(square, rank) - if_false
    fit = log_likelihood(noise, leverage, square * rank, rank)
    if leverage > 1 or out.kind != CLOSURE:
        # Where the map is vaguer than a false edge, a good fit counts for nothing, and not against.
        typical = log_likelihood(noise, leverage, noise.scale * rank, rank)
        if_false = min(if_false, max(typical, fit))
    out.evidence = fit - if_false
    if out.kind == CLOSURE:
        # Drift is often worse than stated, but seldom by radians or by much of the map.
        excess = out.angle**2 + 3 * min(out.distance / reach, 1.0) ** 2
        out.peak -= out.angle**2
        out.evidence -= excess * max(1 - (2 / out.sigmas) ** 2, 0.0)
    return True


@leaf
def spare_findings(verdicts: np.ndarray, row: int) -> Record:
    """The spare last verdict, ready for a test of this edge that must leave its own alone."""
    findings = verdicts[len(verdicts) - 1]
    findings.kind = verdicts[row].kind
    findings.rank = verdicts[row].rank
    return findings


@inner
def test(court: Court, row: int) -> bool:
    """Test an edge against all the rest of the map, and put the findings in its verdict."""
    state, bench, verdict = court.state, court.bench[0], court.verdicts[row]
    edge = state.edges[row]
    probe(state, row)
    verdict.epoch = bench.epoch
    verdict.due = bench.docket_size + 3 * (bench.docket_size - verdict.place) + 4
    reach = reach_of(edge, state.poses, court.tracks, bench)
    noise = court.noise[verdict.kind]
    return assess(edge, verdict, edge.applied, reach, noise, bench, state.tally[0])


@leaf
def odds(verdict: Record, noise: Record) -> float:
    """The log-odds that an edge is true."""
    return verdict.evidence + prior(verdict, noise)


@entry
def weigh(court: Court, row: int, given: bool) -> float:
    """The log-odds for an edge by a fresh test, or for an error and covariance in the tally.

    In the second case the findings go to the spare last verdict.
    """
    state, bench, verdicts = court.state, court.bench[0], court.verdicts
    edge, noise = state.edges[row], court.noise[verdicts[row].kind]
    if not given:
        return odds(verdicts[row], noise) if test(court, row) else np.nan
    findings = spare_findings(verdicts, row)
    reach = reach_of(edge, state.poses, court.tracks, bench)
    assessed = assess(edge, findings, 0.0, reach, noise, bench, state.tally[0])
    return odds(findings, noise) if assessed else np.nan
