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
NOTABLE = 1.15  # the same for sigmas that were only ever a guess
LOOSEST = 2.0  # the most that references, whose own errors drift, may loosen odometry
EAGER = 1.5  # the estimate closes only part of the gap in a round, so each step goes further
ROUNDS = 8


class Calibration:
    def __init__(self, ledger: Ledger, odometry_guessed: bool) -> None:
        self.ledger = ledger
        self._guessed = odometry_guessed  # or overruled once: then no stated ratio is left to keep

    def guessing(self) -> bool:
        """Is the balance between odometry and closures ours to find?"""
        return self._guessed or bool(self.ledger.bench["unstated"])

    def run(self) -> bool:
        """Rescale whichever families need it. Returns whether any did."""
        ledger, changed = self.ledger, False
        families = _families(ledger)
        if self._guessed and list(families) == [(ODOMETRY, 0)]:
            return self._against_references(families[ODOMETRY, 0])
        for _ in range(ROUNDS if len(families) > 1 else 0):
            most = SAMPLE if self.guessing() else SAMPLE // 4
            sums = {family: _sums(ledger, rows, most) for family, rows in families.items()}
            factors = _factors(sums, self._guessed)
            if not factors:
                break
            for family, factor in factors.items():
                _stretch(ledger, family, factor)
            ledger.solver.invalidate()
            ledger.solve()
            changed = self._guessed = True
        if changed:
            ledger.relearn_noise()
        return changed

    def _against_references(self, rows: np.ndarray) -> bool:
        """With no closures, loosen guessed odometry as far as absolute references call for."""
        ledger, changed = self.ledger, False
        for _ in range(ROUNDS if ledger.bench["references"] else 0):
            squares, redundancy = _sums(ledger, rows, SAMPLE).sum(1)
            room = LOOSEST / ledger.bench["stretch"][ODOMETRY, 0, 0]
            factor = min(np.sqrt((squares + 3) / (redundancy + 3)), room)
            if factor < NOTABLE:
                break
            _stretch(ledger, (ODOMETRY, 0), np.full(2, factor))
            ledger.solver.invalidate()
            ledger.solve()
            ledger.reopen()
            changed = True
        return changed


def _families(ledger: Ledger) -> dict[tuple[int, int], np.ndarray]:
    """The edges in use, by kind and by whether their information was missing."""
    verdicts = ledger.verdicts
    used = (verdicts["status"] == ACCEPTED) & (ledger.solver.edges["applied"] > 0.05)
    codes = np.where(used, 2 * verdicts["kind"] + verdicts["unstated"], 255)
    families = {
        (kind, unstated): np.flatnonzero(codes == 2 * kind + unstated)
        for kind in (ODOMETRY, CLOSURE)
        for unstated in (0, 1)
    }
    return {family: rows for family, rows in families.items() if len(rows) >= FEWEST}


def _sums(ledger: Ledger, rows: np.ndarray, most: int) -> np.ndarray:
    """A family's squared errors and redundancy (rows), for translation and rotation (columns)."""
    solver = ledger.solver
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]
    leverages, errors = solver.leverages(sample)
    weights = solver.edges["applied"][sample, None]
    redundancy = np.maximum(1 - weights * np.diagonal(leverages, axis1=1, axis2=2), 0.0)
    totals = np.array([(weights * errors**2).sum(0), redundancy.sum(0)]) * len(rows) / len(sample)
    return np.add.reduceat(totals, [0, solver.dimension], axis=1)


def _factors(
    sums: dict[tuple[int, int], np.ndarray], guessed: bool
) -> dict[tuple[int, int], np.ndarray]:
    """Factors on the sigmas of each family that is out of line with the most trusted one."""
    base = min(sums, key=lambda family: (family[1], -family[0]))  # stated closures, if any
    squares, redundancy = sums[base].sum(1)
    reference = squares / max(redundancy, 1e-9)
    if guessed and base == (CLOSURE, 0):
        reference **= redundancy / (redundancy + 4)  # few closures can hardly check each other
    factors = {}
    for family, (squares, redundancy) in sums.items():
        if not family[1] and not (guessed and family[0] == ODOMETRY):
            squares, redundancy = np.full(2, squares.sum()), np.full(2, redundancy.sum())
        # A few imaginary edges that agree with the reference keep thin data from running away.
        factor = np.sqrt((squares / max(reference, 1e-30) + 0.5) / (redundancy + 0.5))
        limit = NOTABLE if family[1] or guessed else OVERWHELMING
        if reference > 1e-14 and np.abs(np.log(factor)).max() > np.log(limit):
            factors[family] = factor ** (EAGER if np.abs(np.log(factor)).max() < 1 else 1.0)
    return factors


def undo(ledger: Ledger) -> None:
    """Go back to the information as stated."""
    for family in np.ndindex(2, 2):
        _stretch(ledger, (family[0], family[1]), 1 / ledger.bench["stretch"][family])
    ledger.solver.invalidate()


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
