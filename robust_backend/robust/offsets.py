"""What the score gains if a block of accepted edges is given an unknown offset.

This one question covers a false edge, a false cluster, a slip and a bias. If an offset `b` takes `A
b` from the whitened errors `e`, the log-likelihood rises by `g'b - b'Hb / 2`, where the gradient is
`g = A'e` and the precision is `H = A'A - cov(A'e)`: the map can absorb part of any offset.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robust_backend.robust import cholesky
from robust_backend.robust.store.store import Store
from robust_backend.solver.jit import entry


@dataclass(frozen=True)
class Fit:
    """How the map fits each edge. Errors are whitened, and zero for an edge that is not in it."""

    store: Store
    weights: np.ndarray
    errors: np.ndarray
    covariances: np.ndarray  # that the map gives the errors

    @classmethod
    def of(cls, store: Store) -> Fit:
        covariances, errors = store.solver.edge_covariances()
        return cls(store, store.solver.edges["applied"].copy(), errors, covariances)

    def of_edges(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The precision and gradient of an offset on each of these edges, in its own sigmas."""
        weights = self.weights[rows, None, None]
        precisions = weights * (np.eye(self.errors.shape[1]) - weights * self.covariances[rows])
        return precisions, weights[:, 0] * self.errors[rows]


def of_blocks(
    store: Store, rows: np.ndarray, starts: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same for one offset on each block of rows, given the matrix `A` of each row."""
    solver = store.solver
    weighted = effects * solver.edges["applied"][rows, None, None]
    own = np.add.reduceat(weighted.transpose(0, 2, 1) @ effects, starts)
    gradients = np.einsum("kij,ki->kj", weighted, solver.linear_errors(rows))
    return own - solver.sum_covariances(rows, starts, weighted), np.add.reduceat(gradients, starts)


@entry
def _integrate(
    precisions: np.ndarray,
    gradients: np.ndarray,
    sigmas: np.ndarray,
    factor: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    for k in range(len(out)):
        for row in range(len(vector)):
            vector[row] = sigmas[k, row] * gradients[k, row]
            for column in range(row + 1):
                scaled = sigmas[k, row] * precisions[k, row, column] * sigmas[k, column]
                factor[row, column] = (row == column) + scaled
        log_determinant = cholesky.factorise(factor)
        gain = 0.5 * (cholesky.whiten(factor, vector) - log_determinant)
        out[k] = gain if np.isfinite(gain) else -np.inf


def gains(precisions: np.ndarray, gradients: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """The log-likelihood gained by each offset, integrated over a Gaussian prior."""
    out, dof = np.empty(len(gradients)), gradients.shape[1]
    sigmas = np.ascontiguousarray(sigmas, float)
    _integrate(precisions, gradients, sigmas, np.empty((dof, dof)), np.empty(dof), out)
    return out
