"""Finding the one odometry edge whose error explains the strain around some closures."""

from __future__ import annotations

import numpy as np

from robust_backend.geometry import arrays, group
from robust_backend.robust.hypothetical import Hypothetical
from robust_backend.robust.ledger import Ledger
from robust_backend.robust.rates import LOOK_ALIKES
from robust_backend.robust.rulings import WEAKEST_ODOMETRY
from robust_backend.robust.tables import ACCEPTED, CLOSURE, ODOMETRY, UNHEARD, Reason
from robust_backend.solver.tables import NONE

CANDIDATES = 1500  # the most strained odometry edges, which get an exact test
PROOF = 8.0  # log-likelihood that a slip must gain
FEW_LOOPS = 12  # degrees of freedom, below which only a blatant turn is told from drift
BLATANT_TURN = 0.25  # radians
ROUNDS = 5
PEERS = 200  # odometry edges that show how much strain is normal
EXPLAINS = 0.7  # the share of the loop's excess strain that it must remove
# A skid on the spot and a jump: sigmas in metres and radians, and the least chi-square. A jump can
# explain any miss, a heavy tail or a run of poor closures too, so it has to be blatant.
SLIPS = (((0.05, 0.5), 0.0), ((3.0, 0.5), 300.0))
LARGEST_SLIP = 3.0  # times those sigmas: a larger one could fit any look-alike place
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
    before, relief = found, 0.0
    for _ in range(ROUNDS):
        if found is not None:
            solver.set_weights(np.array([found]), 1.0)
        solver.update_linear()
        previous, (found, weight, relief) = (
            found,
            _likeliest(ledger, rows[solver.edges["weight"][rows] > 0.5], rough=found is None),
        )
        if found is not None:
            solver.set_weights(np.array([found]), weight)
            ledger.solve()
        if found is None or found == previous:
            break
    if found is not None and not (
        _stands_out(ledger, found, relief) and _is_corroborated(ledger, int(closures[0]))
    ):
        solver.set_weights(np.array([found]), 1.0)
        found = None
    if found != before:
        if before is not None:
            _record(ledger, before, Reason.ODOMETRY, NONE)
        if found is not None:
            _record(ledger, found, Reason.SLIPPED, int(closures[0]))
        ledger.reopen()
    if found is not None:
        measure(ledger, found)
    ledger.bench["dirty"] = True
    return found


def release(ledger: Ledger, row: int, reference: int) -> None:
    """Weaken an odometry edge until it could have slipped by as much as a reference is off."""
    solver = ledger.solver
    sizes = max(ledger.verdicts["distance"][reference], SMALLEST_SLIP[0]), BLATANT_TURN
    miss = np.repeat(sizes, (solver.dimension, solver.dof - solver.dimension))
    weight = 1 / ((solver.edges["whitener"][row] * miss) ** 2).sum()
    solver.set_weights(np.array([row]), np.clip(weight, WEAKEST_ODOMETRY, 0.01))
    _record(ledger, row, Reason.SLIPPED, reference)


def forget(ledger: Ledger) -> None:
    for row in list(ledger.slipped):
        ledger.solver.set_weights(np.array([row]), 1.0)
        _record(ledger, row, Reason.ODOMETRY, NONE)


def _record(ledger: Ledger, row: int, reason: Reason, witness: int) -> None:
    verdict = ledger.verdicts[row]
    verdict["reason"], verdict["told"], verdict["other"] = reason, UNHEARD, witness
    ledger.bench["first_changed"] = min(ledger.bench["first_changed"], row)
    (ledger.slipped.add if reason == Reason.SLIPPED else ledger.slipped.discard)(row)


def _odometry_within(ledger: Ledger, closures: np.ndarray) -> np.ndarray:
    edges = ledger.solver.edges
    ends = np.r_[edges["source"][closures], edges["target"][closures]]
    rows = ledger.solver.poses["parent_edge"][ends.min() + 1 : ends.max() + 1]
    rows = rows[rows >= 0].astype(np.int64)
    return rows[ledger.verdicts["kind"][rows] == ODOMETRY]


def _likeliest(ledger: Ledger, rows: np.ndarray, rough: bool) -> tuple[int | None, float, float]:
    """The edge on which a bias is likeliest, a weight that frees it, and the strain it relieves."""
    solver = ledger.solver
    side, dof = solver.dimension, solver.dof
    strain = (solver.linear_errors(rows) ** 2).sum(1)
    excess = strain.sum()
    most = np.argsort(-strain, kind="stable")[:CANDIDATES]
    rows = rows[most[strain[most] >= 0.02 * strain.max(initial=0.0)]]
    scale = ledger.noise["scale"][CLOSURE]
    if not len(rows) or not _could_explain(ledger, rows, excess):
        return None, 1.0, 0.0
    leverages, errors = solver.leverages(rows)
    redundancy = np.eye(dof) - leverages
    freedom = np.trace(redundancy, axis1=1, axis2=2).sum()
    whiteners = solver.edges["whitener"][rows]
    best: tuple[float, int, float, np.ndarray] = (-np.inf, 0, 0.0, errors[0])
    for sigmas, least in SLIPS:
        spread = whiteners * np.repeat(sigmas, (side, dof - side)) / np.sqrt(scale)
        precision = np.eye(dof) + spread.transpose(0, 2, 1) @ redundancy @ spread
        pull = np.einsum("kji,kj->ki", spread, errors)
        bias = np.linalg.solve(precision, pull[..., None])[..., 0]
        relief = np.einsum("ki,ki->k", pull, bias)
        gain = 0.5 * (relief / scale - np.linalg.slogdet(precision)[1])
        gain[relief < least * scale] = 0.0
        gain[np.abs(bias[:, :side]).max(1) > LARGEST_SLIP * np.sqrt(scale)] = 0.0
        place = int(np.argmax(gain))
        if gain[place] > best[0]:
            best = gain[place], place, relief[place], spread[place] @ bias[place]
    gain_, place, relief_, whitened = best
    size = np.linalg.solve(whiteners[place], whitened)
    small = (
        np.linalg.norm(size[:side]) < SMALLEST_SLIP[0]
        and np.linalg.norm(size[side:]) < SMALLEST_SLIP[1]
    )
    # A large turn strains a linear model that has not followed it yet.
    share = EXPLAINS / 3 if rough and gain_ > 10 * PROOF else EXPLAINS
    if gain_ < PROOF or small or relief_ < share * (excess - 2 * scale * freedom):
        return None, 1.0, 0.0
    weight = np.clip(0.1 * scale / (whitened @ whitened), WEAKEST_ODOMETRY, 0.01)
    return int(rows[place]), float(weight), relief_


def _could_explain(ledger: Ledger, rows: np.ndarray, strain: float) -> bool:
    """Would cutting any edge relieve enough? All of a chain are alike, so a few tests will do."""
    scale = ledger.noise["scale"][CLOSURE]
    places = np.unique(np.geomspace(1, len(rows), 24).astype(int)) - 1
    leverages, errors = ledger.solver.leverages(rows[places])
    redundancy = (1 + 1e-9) * np.eye(ledger.solver.dof) - leverages
    relief = (errors * np.linalg.solve(redundancy, errors[..., None])[..., 0]).sum(1).max()
    freedom = len(rows) * np.trace(redundancy, axis1=1, axis2=2).mean()
    return bool(relief > max(3 * PROOF * scale, EXPLAINS / 3 * (strain - 2 * scale * freedom)))


def _stands_out(ledger: Ledger, row: int, relief: float) -> bool:
    """Is this more strain than loops as long have elsewhere? Biased odometry strains them all."""
    solver = ledger.solver
    rows = solver.poses["parent_edge"]
    rows = rows[rows >= 0]
    stride = len(rows) // PEERS + 1
    peers = rows[::stride][solver.edges["weight"][rows[::stride]] > 0.5]
    leverages, errors = solver.leverages(np.r_[row, peers])
    redundancy = solver.dof - np.trace(leverages[1:], axis1=1, axis2=2)
    own = np.trace(np.linalg.inv(np.eye(solver.dof) + leverages[0]))
    alike = redundancy < 4 * own
    freedom = 3 + stride * max(redundancy[alike].sum(), 0.0)
    strain = 6 * ledger.noise["scale"][CLOSURE] + stride * (errors[1:][alike] ** 2).sum()
    if freedom < FEW_LOOPS and measure(ledger, row) < BLATANT_TURN:
        return False
    return bool(0.5 * (freedom + 1) * np.log1p(relief / strain) > PROOF)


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


def measure(ledger: Ledger, row: int) -> float:
    """Note how far the map is from an odometry edge, and return the angle."""
    solver = ledger.solver
    edge = solver.edges[row]
    relative = arrays.between(
        solver.estimate(int(edge["source"])), solver.estimate(int(edge["target"]))
    )
    error = arrays.log(arrays.between(edge["measurement"], relative))
    verdict = ledger.verdicts[row]
    verdict["distance"], verdict["angle"] = group.lengths(error)
    return float(verdict["angle"])


def recheck(ledger: Ledger) -> None:
    """With all closures in, move each slip to where it fits best now, or clear it."""
    verdicts = ledger.verdicts
    for row in sorted(ledger.slipped)[0 if ledger.bench["final"] else -8 :]:
        witness = verdicts["other"][row]
        if row in ledger.slipped and verdicts["kind"][witness] == CLOSURE:
            find(ledger, np.array([witness], np.int64))


def surprises(ledger: Ledger, most: int = 4) -> list[int]:
    """The accepted closures that came with the largest corrections, against what was expected."""
    verdicts, rows = ledger.verdicts, ledger.docket()
    rows = rows[(verdicts["status"][rows] == ACCEPTED) & (verdicts["kind"][rows] == CLOSURE)]
    rows = rows[(verdicts["entry_leverage"][rows] > 0.5) & verdicts["startled"][rows]]
    chi2 = verdicts["entry_square"][rows] * ledger.solver.dof / ledger.noise["scale"][CLOSURE]
    return [int(rows[place]) for place in np.argsort(-chi2)[:most] if chi2[place] > 2 * PROOF]
