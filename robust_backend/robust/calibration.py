"""Separate noise factors for odometry and closures, where one factor for all will not do.

One factor leaves the least-squares optimum where it is, so stated ratios are kept unless they are
missing or overwhelmingly wrong. The estimate is by variance components: for each family of edges,
its squared errors over its share of the redundancy.
"""

from __future__ import annotations

import numpy as np

from robust_backend.robust.ledger import Ledger
from robust_backend.robust.tables import ACCEPTED, CLOSURE, ODOMETRY

SAMPLE = 150  # edges of each family
FEWEST = 12  # closures
OVERWHELMING = 25.0  # a ratio of sigmas beyond which stated ones are overruled
NOTABLE = 1.5  # the same for sigmas that were only ever a guess
ROUNDS = 8


def calibrate(ledger: Ledger, odometry_guessed: bool) -> bool:
    """Rescale whichever families need it. Returns whether any did."""
    verdicts, changed = ledger.verdicts, False
    used = (verdicts["status"] == ACCEPTED) & (ledger.solver.edges["applied"] > 0.05)
    families = {
        (kind, unstated): rows
        for kind in (ODOMETRY, CLOSURE)
        for unstated in (0, 1)
        if len(
            rows := np.flatnonzero(
                used & (verdicts["kind"] == kind) & (verdicts["unstated"] == unstated)
            )
        )
        >= FEWEST
    }
    if len(families) < 2:
        return False
    for _ in range(ROUNDS):
        sums = {family: _sums(ledger, rows) for family, rows in families.items()}
        factors = _factors(
            sums, odometry_guessed or changed or bool((ledger.bench["stretch"] != 1).any())
        )
        if not factors:
            break
        for family, factor in factors.items():
            _stretch(ledger, family, factor)
        ledger.solver.invalidate()
        ledger.solve()
        changed = True
    if changed:
        ledger.relearn_noise()
    return changed


def _sums(ledger: Ledger, rows: np.ndarray) -> np.ndarray:
    """A family's squared errors and redundancy (rows), for translation and rotation (columns)."""
    solver = ledger.solver
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), SAMPLE)).astype(int)]
    leverages, errors = solver.leverages(sample)
    weights = solver.edges["applied"][sample, None]
    redundancy = np.maximum(1 - weights * np.diagonal(leverages, axis1=1, axis2=2), 0.0)
    totals = np.array([(weights * errors**2).sum(0), redundancy.sum(0)]) * len(rows) / len(sample)
    return np.add.reduceat(totals, [0, solver.dimension], axis=1)


def _factors(
    sums: dict[tuple[int, int], np.ndarray], guessed: bool
) -> dict[tuple[int, int], np.ndarray]:
    """Factors on the sigmas of each family that is out of line with the most trusted one."""
    base = min(
        sums, key=lambda family: (family[1], -family[0])
    )  # stated closures, if there are any
    reference = sums[base][0].sum() / max(sums[base][1].sum(), 1e-9)
    factors = {}
    for family, (squares, redundancy) in sums.items():
        if not family[1]:
            squares, redundancy = np.full(2, squares.sum()), np.full(2, redundancy.sum())
        # A few imaginary edges that agree with the reference keep thin data from running away.
        factor = np.sqrt((squares / max(reference, 1e-30) + 0.5) / (redundancy + 0.5))
        limit = NOTABLE if family[1] or guessed else OVERWHELMING
        if reference > 1e-14 and np.abs(np.log(factor)).max() > np.log(limit):
            factors[family] = factor
    return factors


def _stretch(ledger: Ledger, family: tuple[int, int], factor: np.ndarray) -> None:
    solver, verdicts = ledger.solver, ledger.verdicts
    stretch = ledger.bench["stretch"][family]
    factor = np.clip(stretch * factor, 1e-4, 1e4) / stretch
    stretch *= factor
    rows = np.flatnonzero(
        (verdicts["kind"] == family[0]) & (verdicts["unstated"] == family[1]) & ledger.valid()
    )
    by_row = np.repeat(factor, (solver.dimension, solver.dof - solver.dimension))
    solver.edges["whitener"][rows] /= by_row[:, None]
    solver.edges["stale"][rows] = True
    verdicts["stretch"][rows] *= factor
