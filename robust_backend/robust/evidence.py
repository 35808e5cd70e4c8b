"""How much likelier an edge's innovation is if the edge is true than if it is false."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import group
from robust_backend.robust.noise import leverage_class, log_likelihood
from robust_backend.robust.tables import ACCEPTED, CLOSURE, PENDING, REJECTED, Court
from robust_backend.solver.jit import Record, entry, fixed, inner, leaf, shared
from robust_backend.solver.marginals import probe
from robust_backend.solver.residuals import dot

SHORTEST_REACH = 1.0  # metres
ALIGNED = 0.15  # radians: false matches often face the same way, as true ones do
REFERENCE_REACH = 20.0  # sigmas over which a false absolute reference is spread
UNTESTABLE = 1e-9  # below this share of redundancy, nothing else in the map checks an edge


@leaf
def _solve_shifted(bench: Record, tally: Record, shift: float, out: np.ndarray) -> float:
    """Solve (I + shift * product) out = error. Returns the log det, or NaN if it is singular."""
    factor, dof, determinant = bench.factor, len(tally.error), 1.0
    for row in range(dof):
        for column in range(row + 1):
            value = shift * tally.product[row, column] + (1.0 if row == column else 0.0)
            for k in range(column):
                value -= factor[row, k] * factor[column, k]
            if column < row:
                factor[row, column] = value * factor[column, column]
            elif shift < 0 and not value > UNTESTABLE:
                return np.nan
            else:
                value = max(value, 1.0) if shift >= 0 else value
                determinant *= value
                factor[row, row] = 1 / np.sqrt(value)
        value = tally.error[row]
        for k in range(row):
            value -= factor[row, k] * out[k]
        out[row] = value * factor[row, row]
    for row in range(dof - 1, -1, -1):
        for k in range(row + 1, dof):
            out[row] -= factor[k, row] * out[k]
        out[row] *= factor[row, row]
    return np.log(determinant)


@leaf
def _radial(length: float, reach: float, core: float, axes: int) -> float:
    """A density in which every length up to `reach` is about as likely, flattened near zero."""
    sphere = 2.0 if axes == 1 else 2 * np.pi * (axes - 1)
    return 1 / (sphere * (reach + length) * (length + core) ** (axes - 1))


@leaf
def false_closure_density(distance: float, angle: float, reach: float, dof: int) -> float:
    """The log density of a false closure's error: anywhere within reach, and often aligned."""
    position = _radial(distance, reach, 0.05 * reach, 2 if dof == 3 else 3)
    axes = 1 if dof == 3 else 3
    any_turn = _radial(angle, np.pi, ALIGNED, axes) * (np.pi + angle) / np.pi
    aligned = np.exp(-0.5 * (angle / ALIGNED) ** 2) / (2.5066 * ALIGNED) ** axes
    return np.log(position * (0.75 * any_turn + 0.25 * aligned))


@leaf
def reach_of(edge: Record, poses: np.ndarray, tracks: np.ndarray, bench: Record) -> float:
    """How far apart two unrelated poses like this edge's could be."""
    reach = bench.extent
    if poses[edge.source].segment == poses[edge.target].segment:
        reach = min(reach, abs(tracks[edge.source].travel - tracks[edge.target].travel))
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
def assess(
    edge: Record,
    verdict: Record,
    out: Record,
    weight: float,
    reach: float,
    noise: Record,
    bench: Record,
    tally: Record,
) -> bool:
    """Weigh `tally.error` against `tally.product`, with the edge's own `weight` taken out of both.

    With M the product, the error left out is (I - wM)^-1 e, and its covariance is
    (I - wM)^-1 (I + (1 - w)M). The findings go to `out`. Returns False if nothing else checks it.
    """
    log_det = _solve_shifted(bench, tally, 1 - weight, bench.post_fit)
    log_det -= _solve_shifted(bench, tally, -weight, bench.left_out)
    square = abs(dot(fixed(bench.post_fit), fixed(bench.left_out)))
    if not np.isfinite(log_det + square):
        return False
    rank = np.int64(verdict.rank)
    bench.strain = dot(fixed(bench.post_fit), fixed(bench.post_fit))
    whitened = np.sqrt(dot(fixed(bench.left_out), fixed(bench.left_out)))
    _unwhiten(edge, bench.left_out)
    distance, angle = group.lengths(fixed(bench.left_out))
    if verdict.kind == CLOSURE:
        if_false = (
            false_closure_density(distance, angle, reach, len(tally.error)) - verdict.log_sharpness
        )
    else:
        spread = REFERENCE_REACH * np.sqrt(noise.scale)
        if_false = -rank * np.log(2 * (spread + whitened))
    out.distance = distance
    out.angle = angle
    out.leverage = log_det / rank
    out.square = min(square / rank, 1e30)
    out.sigmas = np.sqrt(out.square / noise.scale)
    fit = log_likelihood(noise, log_det / rank, square, rank)
    # Where the map is vaguer than a false edge, a good fit counts for nothing, and not against.
    typical = (
        log_likelihood(noise, log_det / rank, noise.scale * rank, rank)
        if log_det > rank
        else np.inf
    )
    out.evidence = fit - min(0.5 * log_det + if_false, max(typical, fit))
    return True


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
    return assess(edge, verdict, verdict, edge.applied, reach, noise, bench, state.tally[0])


@shared
def base_rate(noise: Record) -> float:
    """The log-odds that an edge of this kind is true, from the verdicts so far."""
    refused = noise.statuses[REJECTED] + 0.5 * noise.statuses[PENDING]
    return max(np.log((noise.statuses[ACCEPTED] + 1) / (refused + 1)), -3.0)


@leaf
def odds(verdict: Record, noise: Record) -> float:
    """The log-odds that an edge is true. A good record excuses little in one that moves the map."""
    lenient = verdict.kind == CLOSURE and leverage_class(np.float64(verdict.leverage)) < 2
    return verdict.evidence + min(base_rate(noise), 5.0 if lenient else 2.0)


@entry
def weigh(court: Court, row: int, given: bool) -> float:
    """The log-odds for an edge by a fresh test, or for an error and covariance `given` in the tally.

    In the second case the findings go to the spare last verdict.
    """
    state, bench, verdicts = court.state, court.bench[0], court.verdicts
    edge, noise = state.edges[row], court.noise[verdicts[row].kind]
    if not given:
        return odds(verdicts[row], noise) if test(court, row) else np.nan
    findings = verdicts[len(verdicts) - 1]
    findings.kind = verdicts[row].kind
    reach = reach_of(edge, state.poses, court.tracks, bench)
    assessed = assess(edge, verdicts[row], findings, 0.0, reach, noise, bench, state.tally[0])
    return odds(findings, noise) if assessed else np.nan
