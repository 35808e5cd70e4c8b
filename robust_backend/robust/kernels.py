"""Robust kernels, as functions of the squared whitened error `s`. Each has rho(s) ~ s near 0."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import chdtri

from robust_backend.config import KERNELS
from robust_backend.errors import InputError, check_type

NONE, HUBER, PARETO, CAUCHY, GEMAN_MCCLURE, TUKEY, DCS, TRUNCATED = range(len(KERNELS))

# A redescending kernel's weight below this is taken as 0, which keeps the edge out of the factor.
MUTED = 1e-4


def quantile(confidence: float, dof: Any) -> Any:
    """The chi-square value that a share `confidence` of true edges stay below."""
    return chdtri(dof, 1 - confidence)


def kernel_weight(kernel: int, ratio: Any) -> Any:
    """rho'(s) at `ratio` = s / scale^2, for floats or arrays."""
    if kernel == HUBER:
        return 1 / np.sqrt(np.maximum(ratio, 1.0))
    if kernel == PARETO:
        return 1 / np.maximum(ratio, 1.0)
    if kernel == CAUCHY:
        return 1 / (1 + ratio)
    if kernel == GEMAN_MCCLURE:
        return 1 / (1 + ratio) ** 2
    if kernel == TUKEY:
        return np.maximum(1 - ratio, 0.0) ** 2
    if kernel == DCS:
        return np.minimum(2 / (1 + ratio), 1.0) ** 2
    if kernel == TRUNCATED:
        return 1.0 * (ratio <= 1)
    return 1.0 + 0.0 * ratio


def solver_weight(kernel: int, ratio: Any) -> Any:
    """The weight that the solver is given."""
    weight = kernel_weight(kernel, ratio)
    return weight * (weight >= MUTED) if kernel > CAUCHY else weight


def pareto_cost(ratio: Any) -> Any:
    """The cost of an error that is Gaussian up to the scale, with a power-law tail beyond it."""
    return np.minimum(ratio, 1.0) + np.log(np.maximum(ratio, 1.0))


def kernel_cost(kernel: int, ratio: np.ndarray) -> np.ndarray:
    """rho(s) / scale^2."""
    inside, beyond = np.minimum(ratio, 1.0), np.maximum(ratio, 1.0)
    if kernel == HUBER:
        return inside + 2 * (np.sqrt(beyond) - 1)
    if kernel == PARETO:
        return pareto_cost(ratio)
    if kernel == CAUCHY:
        return np.log1p(ratio)
    if kernel == GEMAN_MCCLURE:
        return ratio / (1 + ratio)
    if kernel == TUKEY:
        return inside * (1 - inside + inside**2 / 3)
    if kernel == DCS:
        return inside + 2 - 4 / (1 + beyond)
    return inside if kernel == TRUNCATED else ratio


@dataclass(frozen=True)
class Kernel:
    """A kernel by its name in `Config`, with its scale in sigmas."""

    name: str
    scale: float = 1.0

    def __post_init__(self) -> None:
        check_type("a kernel's name", self.name, str, "text")
        check_type("a kernel's scale", self.scale, Real, "a number")
        if self.name not in KERNELS:
            raise InputError(f"kernel must be one of {', '.join(KERNELS)}, not {self.name!r}")
        if not 0 < self.scale < np.inf:
            raise InputError(f"a kernel's scale must be positive, not {self.scale!r}")

    @classmethod
    def at_confidence(cls, name: str, confidence: float, dof: int) -> Kernel:
        """The kernel whose scale holds that share of true edges with `dof` degrees of freedom."""
        return cls(name, float(np.sqrt(quantile(confidence, dof))))

    def rho(self, s: Any) -> Any:
        """The cost of a squared whitened error."""
        return self.scale**2 * kernel_cost(KERNELS.index(self.name), np.divide(s, self.scale**2))

    def weight(self, s: Any) -> Any:
        """rho'(s), which scales the edge's information."""
        return kernel_weight(KERNELS.index(self.name), np.divide(s, self.scale**2))

    def influence(self, error: Any) -> Any:
        """How hard a whitened error pulls: the derivative of rho(error^2) / 2."""
        return np.multiply(error, self.weight(np.square(error)))
