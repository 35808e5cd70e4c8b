"""What the map would say of some closures if others were left out."""

from __future__ import annotations

import numpy as np

from robust_backend.robust.ledger import Ledger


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
        values, axes = np.linalg.eigh(
            np.eye(len(out)) - roots[:, None] * self.covariance[np.ix_(out, out)] * roots
        )
        axes = roots[:, None] * axes / np.sqrt(np.maximum(values, 1e-12))
        cut = values[0] < 1e-8 and len(self.ledger.solver.segments) > 1
        pull = axes.T @ self.error[out] * (values > 1e-8 if cut else 1.0)
        best = -np.inf
        for row in rows:
            own = self._index([row])
            coupling = self.covariance[np.ix_(own, out)] @ axes
            if cut and (np.abs(coupling[:, values < 1e-8]) > 1e4).any():
                return 0.0  # it would link two segments that nothing else does
            covariance = self.covariance[np.ix_(own, own)] + coupling @ coupling.T
            best = np.fmax(
                best, self.ledger.suppose(row, self.error[own] + coupling @ pull, covariance)
            )
        return float(best)

    def worth(self, runs: list[np.ndarray]) -> float:
        """The log-odds that these accepted runs are all true, each given the ones before."""
        total = 0.0
        for place, run in enumerate(runs):
            ends = list({int(run[0]), int(run[len(run) // 2]), int(run[-1])})
            total += (
                self.odds(ends, runs[place:]) + self.ledger.run_support(len(run)) + np.log(len(run))
            )
        return total
