"""Whole-graph weights for the accepted edges: IRLS, graduated non-convexity, and switches."""

from __future__ import annotations

import numpy as np

from robust_backend.robust import kernels
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, NO_GATE, ODOMETRY, Reason
from robust_backend.solver.optimise import Objective, Optimum, minimise
from robust_backend.solver.solver import Solver

GNC_STEP = 1.4
WEAKEST_ODOMETRY = 1e-8  # a weight that still keeps the chain in one piece


def robust_rows(store: Store) -> np.ndarray:
    """The edges that the kernel applies to."""
    verdicts = store.verdicts
    robust = np.where(
        verdicts["kind"] == ODOMETRY,
        store.config.robust_odometry & (verdicts["reason"] != Reason.TRUSTED),
        ~(verdicts["fixed"] | verdicts["pinned"]) | (verdicts["reason"] == Reason.CONFIRMED),
    )
    return np.flatnonzero(robust & (verdicts["status"] == ACCEPTED))


class Reweighted(Objective):
    """The sum of rho over the edges that the kernel applies to. Other edges keep their weights."""

    def __init__(self, store: Store) -> None:
        self.store, self.kernel, self.rows = store, int(store.model["kernel"]), robust_rows(store)
        self.fixed = store.solver.edges["weight"].copy()
        self.fixed[self.rows] = 0.0
        self.floor = WEAKEST_ODOMETRY * (store.verdicts["kind"][self.rows] == ODOMETRY)
        self.limits = store.model["kernel_limits"][store.verdicts["rank"][self.rows]]

    def counted(self, solver: Solver) -> np.ndarray:
        mask = self.fixed > 0
        mask[self.rows] = True
        return mask

    def cost(self, solver: Solver, chi2: np.ndarray, step: float) -> float:
        return float(
            self.fixed @ chi2
            + self.limits @ kernels.kernel_cost(self.kernel, chi2[self.rows] / self.limits)
        )

    def commit(self, solver: Solver, chi2: np.ndarray, step: float) -> bool:
        return self.apply(kernels.solver_weight(self.kernel, chi2[self.rows] / self.limits))

    def apply(self, weights: np.ndarray) -> bool:
        """Give the robust edges these weights. Returns whether one came or went."""
        return self.store.set_weights(self.rows, np.maximum(weights, self.floor))


class Switched(Reweighted):
    """Each robust edge costs s^2 chi2 + c^2 (1 - s)^2, with its switch s a variable from 1.

    A step is Gauss-Newton in poses and switches together. Each switch touches one edge, so it is
    eliminated there, which softens that edge along its own error.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.switches = np.ones(len(self.rows))
        self.errors = np.zeros((len(self.rows), store.solver.dof))

    def _after(self, solver: Solver, chi2: np.ndarray, step: float) -> np.ndarray:
        if step == 0:
            return self.switches
        squares = (self.errors**2).sum(1)
        moves = np.einsum(
            "ki,ki->k",
            self.errors,
            solver.linear_errors(self.rows) - solver.edges["error"][self.rows],
        )
        best = (self.limits - self.switches * moves / self.softening) / (squares + self.limits)
        switches = np.clip(self.switches + step * (best - self.switches), 0.0, 1.0)
        return np.where(
            solver.edges["weight"][self.rows] > 0,
            switches,
            self.limits / (chi2[self.rows] + self.limits),
        )

    def cost(self, solver: Solver, chi2: np.ndarray, step: float) -> float:
        switches = self._after(solver, chi2, step)
        return float(
            self.fixed @ chi2 + switches**2 @ chi2[self.rows] + self.limits @ (1 - switches) ** 2
        )

    def commit(self, solver: Solver, chi2: np.ndarray, step: float) -> bool:
        self.switches = self._after(solver, chi2, step)
        return self.apply(self.switches**2 * (self.switches**2 >= kernels.MUTED))

    def adjust(self, solver: Solver) -> None:
        edges, rows = solver.edges, self.rows
        self.errors = errors = edges["error"][rows]
        squares = (errors**2).sum(1)
        self.softening = np.sqrt(self.limits / (squares + self.limits))
        jacobians = edges["jacobians"][rows]
        along = np.einsum("ki,keij->kej", errors, jacobians)
        shrink = (1 - self.softening) / np.maximum(squares, 1e-300)
        jacobians -= shrink[:, None, None, None] * errors[:, None, :, None] * along[:, :, None, :]
        scales = self.softening / np.maximum(self.switches, 1e-9)
        solver.set_linearisation(rows, errors * scales[:, None], jacobians)


def _graduate(store: Store, objective: Reweighted) -> None:
    """Start from least squares, and sharpen a convex surrogate until it is the kernel."""
    solver, kernel = store.solver, objective.kernel
    objective.apply(np.ones(len(objective.rows)))
    minimise(solver, Objective(), 1e-3, 10)
    ratios = solver.evaluate()[1][objective.rows] / objective.limits
    widening = 2 * ratios.max(initial=0.0)
    while widening > (1e-4 if kernel == kernels.TRUNCATED else 1.0):
        if kernel == kernels.TRUNCATED:
            sharpness = 1 / widening
            weights = np.clip(
                np.sqrt(sharpness * (sharpness + 1) / np.maximum(ratios, 1e-300)) - sharpness,
                0.0,
                1.0,
            )
        else:
            weights = kernels.solver_weight(kernel, ratios / widening)
        objective.apply(weights)
        minimise(solver, Objective(), 1e-3, 3)
        ratios = solver.evaluate()[1][objective.rows] / objective.limits
        widening /= GNC_STEP
        if (weights * (1 - weights)).max() < 1e-4:
            break


def reweight(store: Store, tolerance: float, iterations: int) -> Optimum:
    """Optimise the whole graph under the kernel, to within a share of its cost."""
    store.set_counters(dirty=False)
    return minimise(store.solver, Reweighted(store), tolerance, iterations)


def converge(store: Store, reorder: bool = True) -> bool:
    """Optimise the whole graph by the configured method. Returns whether it converged."""
    solver, method = store.solver, store.config.method
    store.set_counters(dirty=False, first_changed=0)
    objective = Reweighted(store)
    if objective.kernel == kernels.NONE or not len(objective.rows):
        objective.apply(np.ones(len(objective.rows)))
        tolerance = min(1e-9 * len(store.verdicts), 1e-6)  # small graphs can afford more digits
        return minimise(solver, Objective(), tolerance, reorder=reorder).converged
    if method == "gnc":
        _graduate(store, objective)
    elif method == "switchable":
        minimise(solver, Switched(store), 1e-6, 100)
    # Reweighting converges slowly where it does all the work, with no gate before it.
    limits = (1e-10, 500) if store.model["gate"] == NO_GATE else (2e-4, 50)
    return minimise(solver, objective, *limits).converged
