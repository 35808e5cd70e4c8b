"""Settings, declared once: Python keywords, ROS parameters, YAML keys and docs come from here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from robust_backend.errors import InputError

T = TypeVar("T")

GATES = ("evidence", "chi_square", "none")
METHODS = ("irls", "gnc", "switchable")
KERNELS = ("none", "huber", "pareto", "cauchy", "geman_mcclure", "tukey", "dcs", "truncated")


def setting(
    default: T,
    description: str,
    *,
    choices: Sequence[T] | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
) -> T:
    """Declare a field of a `Settings` class. Its type is that of its default."""
    limits = {"choices": choices, "minimum": minimum, "maximum": maximum}
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class Settings:
    """Base of frozen settings classes: checks each field against its declaration."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = _typed(declared, getattr(self, declared.name))
            _check_range(declared, value)
            object.__setattr__(self, declared.name, value)


def _typed(declared: Field[Any], value: Any) -> Any:
    """The value as the default's type. Whole numbers serve as floats, and lists as tuples."""
    kind = type(declared.default)
    accepted, words = {
        bool: (bool, "true or false"),
        int: (Integral, "a whole number"),
        float: (Real, "a number"),
        str: (str, "text"),
        tuple: ((tuple, list), "a list"),
    }[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):  # type: ignore[arg-type]
        raise InputError(f"{declared.name} must be {words}, not {value!r}")
    if kind is float and not math.isfinite(value):
        raise InputError(f"{declared.name} must be finite, not {value!r}")
    return kind(value)  # type: ignore[call-arg, misc]


def _check_range(declared: Field[Any], value: Any) -> None:
    choices, minimum, maximum = (declared.metadata[k] for k in ("choices", "minimum", "maximum"))
    if choices is not None and value not in choices:
        listed = ", ".join(str(choice) for choice in choices)
        raise InputError(f"{declared.name} must be one of {listed}, not {value!r}")
    if minimum is not None and value < minimum:
        raise InputError(f"{declared.name} must be at least {minimum}, not {value!r}")
    if maximum is not None and value > maximum:
        raise InputError(f"{declared.name} must be at most {maximum}, not {value!r}")


@dataclass(frozen=True)
class Config(Settings):
    """How edges are judged and weighted. `Config(gate="none", kernel="none")` is least squares."""

    gate: str = setting(
        "evidence",
        "How closures and references are tested. `evidence` accepts an edge if it is more likely "
        "true than false, and reviews that verdict as more edges come. `chi_square` tests once "
        "whether the edge misses the map by more than the noise and drift allow. `none` accepts "
        "every valid edge and learns no noise, and an edge that is sent twice then counts twice.",
        choices=GATES,
    )
    method: str = setting(
        "irls",
        "How the weights of accepted edges are found. `irls` is iteratively reweighted least "
        "squares, `gnc` is graduated non-convexity, and `switchable` is switchable constraints.",
        choices=METHODS,
    )
    kernel: str = setting(
        "auto",
        "The robust cost function, which lowers the weight of an accepted edge that fits badly. "
        "`auto` means `pareto` with the `evidence` gate, and `dcs` with the other gates.",
        choices=("auto", *KERNELS),
    )
    kernel_scale: float = setting(
        0.0,
        "The error, in sigmas, from which the kernel lowers an edge's weight. 0 derives it from "
        "`confidence`.",
        minimum=0.0,
        maximum=1e6,
    )
    confidence: float = setting(
        0.99,
        "The share of true edges that should pass the `chi_square` gate, and that should lie "
        "within the kernel's scale if `kernel_scale` is 0.",
        minimum=0.01,
        maximum=0.999999999,
    )
    robust_odometry: bool = setting(False, "Apply the kernel to odometry edges too.")
    learn_noise: bool = setting(
        True, "Estimate how far the stated covariances are off, and correct them."
    )
    retire_poses: bool = setting(
        True,
        "Where a robot has passed often, attach new poses to older ones and stop solving for "
        "them. Time and memory then depend mainly on the size of the site. Solving a graph file "
        "never retires poses.",
    )
    planar: bool = setting(
        False,
        "For a ground robot whose poses are 3D: keep height, roll and pitch at zero.",
    )
