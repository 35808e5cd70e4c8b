"""What the map would say of some closures if others were left out."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.ledger import Ledger

FREE = 1e-11  # the redundancy that is granted to a direction with none


class Hypothetical:
    """The linear effect on some closures of leaving any of them out, without touching the map."""

    def __init__(self, ledger: Ledger, rows: np.ndarray) -> None:
        self.ledger, self.dof = ledger, ledger.solver.dof
        self.places = {row: place for place, row in enumerate(rows.tolist())}
        self.covariance, self.error = ledger.solver.edge_covariance(rows.tolist())
        self.roots = np.repeat(np.sqrt(ledger.solver.edges["applied"][rows]), self.dof)

    def _index(self, rows: list[int]) -> np.ndarray:
        return (
            self.dof * np.array([self.places[row] for row in rows])[:, None] + np.arange(self.dof)
        ).ravel()

    def odds(self, rows: list[int], without: list[np.ndarray]) -> float:
        """The best log-odds among these closures once some runs are left out."""
        out = self._index(np.concatenate(without).tolist())
        roots = self.roots[out]
        redundancy = np.eye(len(out)) - roots[:, None] * self.covariance[out][:, out] * roots
        own = self._index(rows)
        coupling = self.covariance[own][:, out] * roots
        solved = np.linalg.solve(
            redundancy + FREE * np.eye(len(out)), np.c_[roots * self.error[out], coupling.T]
        )
        errors = self.error[own] + coupling @ solved[:, 0]
        covariance = self.covariance[own][:, own] + coupling @ solved[:, 1:]
        if len(self.ledger.solver.segments) > 1 and np.abs(covariance).max() > 1e-3 / FREE:
            return 0.0  # they would link two segments that nothing else does
        blocks = (slice(start, start + self.dof) for start in range(0, len(own), self.dof))
        odds = [
            self.ledger.suppose(row, errors[block], covariance[block, block])
            for row, block in zip(rows, blocks)
        ]
        return float(np.fmax.reduce(odds, initial=-np.inf))

    def worth(self, runs: list[np.ndarray]) -> float:
        """The log-odds that these accepted runs are all true, each given the ones before."""
        total = 0.0
        for place, run in enumerate(runs):
            ends = list({int(run[0]), int(run[len(run) // 2]), int(run[-1])})
            total += (
                self.odds(ends, runs[place:]) + self.ledger.run_support(len(run)) + np.log(len(run))
            )
        return total
