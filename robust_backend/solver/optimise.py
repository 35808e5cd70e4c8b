"""Whole-graph optimisation: Gauss-Newton that only commits a lower cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robust_backend.solver.solver import Solver

STEPS = (1.0, 0.5, 0.2, 0.05)  # shares of a step that are tried before damping it
DAMPINGS = (0.0, 1e-8, 1e-5, 1e-2, 10.0)


class Optimum(NamedTuple):
    converged: bool
    poses: np.ndarray
    chi2: np.ndarray  # of the edges that the objective counts


class Objective:
    """Least squares with the weights as they stand. Robust methods override these four."""

    def counted(self, solver: Solver) -> np.ndarray:
        """A mask of the edges whose chi-squares it needs."""
        return solver.edges["weight"] > 0

    def cost(self, solver: Solver, chi2: np.ndarray, step: float) -> float:
        """The cost after `step` times the solved step, where the edges have these chi-squares."""
        return float(self.weights @ chi2)

    def commit(self, solver: Solver, chi2: np.ndarray, step: float) -> bool:
        """A step was taken: set the weights for the next. Returns whether an edge came or went."""
        if step == 0:
            self.weights = solver.edges["weight"].copy()
        return False

    def adjust(self, solver: Solver) -> None:
        """Change the linearised edges before they are factorised."""


def minimise(
    solver: Solver,
    objective: Objective,
    tolerance: float = 1e-6,
    iterations: int = 100,
    reorder: bool = True,
) -> Optimum:
    """Descend until the cost falls by less than `tolerance` of itself.

    The solver is left factorised at the best poses found, ready for marginals and updates.
    """
    counted = objective.counted(solver)
    poses, chi2 = solver.evaluate(wanted=counted)
    reorder |= objective.commit(solver, chi2, 0.0)
    cost, last_gain = objective.cost(solver, chi2, 0.0), 0.0
    for remaining in range(iterations, 0, -1):
        solver.linearise_at(poses)
        objective.adjust(solver)
        found = _descend(solver, objective, counted, cost, reorder)
        if found is None:
            solver.stay(poses)
            return Optimum(cost < 1e-12, poses, chi2)
        step, trial, chi2, lower = found
        # Where the gains shrink fast, the next one can be foreseen and need not be computed.
        gain = cost - lower
        expected = 10 * gain**2 / last_gain if 0 < 10 * gain < last_gain < cost else gain
        if step == 1.0 and (expected <= tolerance * cost or remaining == 1):
            return Optimum(expected <= tolerance * cost, trial, chi2)
        last_gain = gain if step == 1.0 else 0.0
        reorder = objective.commit(solver, chi2, step)
        poses, cost = trial, lower
    solver.stay(poses)
    return Optimum(False, poses, chi2)


def _descend(
    solver: Solver, objective: Objective, counted: np.ndarray, cost: float, reorder: bool
) -> tuple[float, np.ndarray, np.ndarray, float] | None:
    """The first step that does not raise the cost: full, shortened, or Levenberg-Marquardt."""
    for damping in DAMPINGS:
        largest = solver.factorise(reorder and damping == 0, damping)
        for step in STEPS if np.isfinite(largest) else ():
            trial, chi2 = solver.evaluate(step, counted)
            lower = objective.cost(solver, chi2, step)
            if lower <= cost * (1 + 1e-10) or largest < 1e-9:
                # A damped step is no sign of convergence, so it is never reported as full.
                return step * (1 - 1e-12 * (damping > 0)), trial, chi2, lower
    return None
