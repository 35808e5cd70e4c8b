"""Finding the one odometry edge whose error explains the strain around some closures."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.robust.hypothetical import Hypothetical
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.rates import LOOK_ALIKES
from robust_backend.robust.rulings import WEAKEST_ODOMETRY
from robust_backend.robust.tables import CLOSURE, ODOMETRY, UNHEARD, Reason

CANDIDATES = 1500  # the most strained odometry edges, which get an exact test
PROOF = 20.0  # log-likelihood that a slip must gain
EXPLAINS = 0.7  # the share of the loop's excess strain that it must remove
SLIP_SIGMAS = ((0.05, 0.5), (3.0, 0.5))  # metres and radians of a skid on the spot, and of a jump
SMALLEST_SLIP = 0.5, 0.08  # metres or radians: anything less is left to the noise model


def find(ledger: Ledger, closures: np.ndarray) -> int | None:
    """Weaken the edge that slipped within these closures' loops, if one did, and return it.

    The closures must have weight. Each round tests at the geometry that the last one corrected.
    """
    solver, verdicts = ledger.solver, ledger.verdicts
    rows = _odometry_within(ledger, closures)
    earlier = rows[verdicts["reason"][rows] == Reason.SLIPPED]
    earlier = earlier[np.isin(verdicts["other"][earlier], closures)]
    found = int(earlier[-1]) if len(earlier) else None
    before = found
    for _ in range(4):
        if found is not None:
            solver.set_weights(np.array([found]), 1.0)
        solver.update_linear()
        previous, (found, weight) = (
            found,
            _likeliest(ledger, rows[solver.edges["weight"][rows] > 0.5]),
        )
        if found is not None:
            solver.set_weights(np.array([found]), weight)
            ledger.solve()
        if found is None or found == previous:
            break
    if found is not None and not _is_corroborated(ledger, int(closures[0])):
        solver.set_weights(np.array([found]), 1.0)
        found = None
    if found != before:
        for row, reason in ((before, Reason.ODOMETRY), (found, Reason.SLIPPED)):
            if row is not None:
                verdicts["reason"][row], verdicts["told"][row], verdicts["other"][row] = (
                    reason,
                    UNHEARD,
                    closures[0],
                )
                ledger.bench["first_changed"] = min(ledger.bench["first_changed"], row)
        ledger.slipped = ledger.slipped - {before} | ({found} if found is not None else set())
        ledger.reopen()
    if found is not None:
        verdicts["distance"][found], verdicts["angle"][found] = _miss(ledger, found)
    ledger.bench["dirty"] = True
    return found


def _odometry_within(ledger: Ledger, closures: np.ndarray) -> np.ndarray:
    edges = ledger.solver.edges
    ends = np.r_[edges["source"][closures], edges["target"][closures]]
    rows = ledger.solver.poses["parent_edge"][ends.min() + 1 : ends.max() + 1]
    rows = rows[rows >= 0].astype(np.int64)
    return rows[ledger.verdicts["kind"][rows] == ODOMETRY]


def _likeliest(ledger: Ledger, rows: np.ndarray) -> tuple[int | None, float]:
    """The best candidate and a weight that frees it, by the likelihood of a bias on each edge."""
    solver = ledger.solver
    side, dof = solver.dimension, solver.dof
    strain = (solver.linear_errors(rows) ** 2).sum(1)
    excess = strain.sum()
    rows = rows[np.argsort(-strain, kind="stable")[:CANDIDATES]]
    if not len(rows):
        return None, 1.0
    leverages, errors = solver.leverages(rows)
    redundancy = np.eye(dof) - leverages
    freedom = np.trace(redundancy, axis1=1, axis2=2).sum()
    scale = ledger.noise["scale"][CLOSURE]
    if ledger.noise["samples"][CLOSURE] < 30:
        scale = min(scale, 1.0)  # the slip itself may be all that the noise was learned from
    whiteners = solver.edges["whitener"][rows]
    best: tuple[float, int, float, np.ndarray] = (-np.inf, 0, 0.0, errors[0])
    for sigmas in SLIP_SIGMAS:
        spread = whiteners * np.repeat(sigmas, (side, dof - side)) / np.sqrt(scale)
        precision = np.eye(dof) + spread.transpose(0, 2, 1) @ redundancy @ spread
        pull = np.einsum("kji,kj->ki", spread, errors)
        bias = np.linalg.solve(precision, pull[..., None])[..., 0]
        relief = np.einsum("ki,ki->k", pull, bias)
        gain = 0.5 * (relief / scale - np.linalg.slogdet(precision)[1])
        place = int(np.argmax(gain))
        if gain[place] > best[0]:
            best = gain[place], place, relief[place], spread[place] @ bias[place]
    gain_, place, relief_, whitened = best
    size = np.linalg.solve(whiteners[place], whitened)
    small = (
        np.linalg.norm(size[:side]) < SMALLEST_SLIP[0]
        and np.linalg.norm(size[side:]) < SMALLEST_SLIP[1]
    )
    if gain_ < PROOF or small or relief_ < EXPLAINS * (excess - 2 * scale * freedom):
        return None, 1.0
    return int(rows[place]), float(
        np.clip(0.1 * scale / (whitened @ whitened), WEAKEST_ODOMETRY, 0.01)
    )


def _is_corroborated(ledger: Ledger, closure: int) -> bool:
    """With the slip free, do other places predict this closure? A long enough run vouches alone."""
    edges, rows = ledger.solver.edges, ledger.docket()
    rows = rows[(edges["applied"][rows] > 0) & (ledger.verdicts["kind"][rows] == CLOSURE)]
    ends = np.sort([edges["source"][rows], edges["target"][rows]], axis=0)
    own = np.sort([edges["source"][closure], edges["target"][closure]])
    if ledger.verdicts["run_size"][ledger.verdicts["run"][closure]] > 2 * LOOK_ALIKES:
        return True
    place = np.union1d(rows[(np.abs(ends.T - own) <= LOOK_ALIKES).all(1)], [closure])
    return len(place) > 4 * LOOK_ALIKES or Hypothetical(ledger, place).odds([closure], [place]) > 1


def _miss(ledger: Ledger, row: int) -> tuple[float, float]:
    solver = ledger.solver
    edge = solver.edges[row]
    relative = arrays.between(
        solver.estimate(int(edge["source"])), solver.estimate(int(edge["target"]))
    )
    error = arrays.log(arrays.between(edge["measurement"], relative))
    return float(np.linalg.norm(error[: solver.dimension])), float(
        np.linalg.norm(error[solver.dimension :])
    )


def recheck(ledger: Ledger) -> None:
    """With all closures in, move each slip to where it fits best now, or clear it."""
    verdicts = ledger.verdicts
    for row in sorted(ledger.slipped)[-8:]:
        find(ledger, np.array([verdicts["other"][row]], np.int64))
