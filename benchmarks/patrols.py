"""A robot that drives the same round for days."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from benchmarks import ours
from benchmarks.memory import resident_megabytes
from benchmarks.solvers import available, in_child
from benchmarks.table import row
from robust_backend import Backend, Config, Graph
from robust_backend.batch import warm_up
from robust_backend.geometry import arrays

LAP = 556  # keyframes, half a metre apart
PATTERNS = ("first", "previous", "random")  # the lap that a closure names
SIGMAS = np.array([[0.02, 0.004], [0.03, 0.01]])  # metres and radians, of odometry and closures


class Cost(NamedTuple):
    laps: int
    early_lap_s: float  # the mean of laps 11 to 20
    late_lap_s: float  # and of the last ten
    p99_ms: float
    worst_ms: float
    peak_mb: float


def laps(pattern: str, dimension: int, seed: int, false: float = 0.1) -> Iterator[Graph]:
    """The edges of each lap. Eight keyframes in ten have a closure, and some of those are false."""
    rng, step = np.random.default_rng(seed), arrays.exp(np.array([0.5, 0, 2 * np.pi / LAP]))
    sigmas = np.repeat(SIGMAS, [dimension, 2 * dimension - 3], axis=1)
    truths = np.array([step if dimension == 2 else arrays.to_3d(step), arrays.identity(dimension)])
    for number in count():
        new = np.arange(max(1, number * LAP), (number + 1) * LAP)
        closing = new[(rng.random(len(new)) < 0.8) & (number > 0)]
        named = {"first": 0, "previous": number - 1}.get(pattern)
        lap = rng.integers(max(number, 1), size=len(closing)) if named is None else named
        wrong = rng.random(len(closing)) < false
        old = np.where(wrong, rng.integers(closing - 50), lap * LAP + closing % LAP)
        pairs = np.r_[np.c_[new - 1, new], np.c_[old, closing]]
        order = np.argsort(pairs[:, 1], kind="stable")
        kinds = (order >= len(new)).astype(np.uint8)
        noise = arrays.exp(rng.normal(size=sigmas[kinds].shape) * sigmas[kinds])
        information = sigmas[kinds, None] ** -2 * np.eye(sigmas.shape[1])
        measurements = arrays.compose(truths[kinds], noise)
        yield Graph(dimension, pairs[order].astype(np.uint64), measurements, information, kinds)


def patrol(options: Namespace) -> None:
    """100 laps of one round, beside ISAM2 until its run takes longer than the limit."""
    row("", *Cost._fields)
    for dimension in (2, 3):
        for pattern in PATTERNS:
            case = pattern, dimension, options.first_seed
            total = max(20, round(100 * options.scale))
            row(f"{pattern} {dimension}D", *in_child("spawn", _ours, case, total, options.config))
            if available("isam2"):
                row("  ISAM2, true edges", *in_child("spawn", _isam2, case, total, options.limit))


def _cost(updates: np.ndarray) -> Cost:
    totals = np.r_[0, updates].reshape(-1, LAP).sum(1)
    early, late = (
        (totals[10:20].mean(), totals[-10:].mean()) if len(totals) >= 20 else (np.nan, totals[-1])
    )
    p99, worst = 1e3 * np.quantile(updates, [0.99, 1])
    return Cost(len(totals), early, late, p99, worst, resident_megabytes(peak=True))


def _ours(case: tuple[str, int, int], total: int, config: Config) -> Cost:
    warm_up(case[1])
    backend = Backend(case[1], config)
    return _cost(np.concatenate([ours.feed(backend, lap) for lap in islice(laps(*case), total)]))


def _isam2(case: tuple[str, int, int], total: int, limit: float) -> Cost:
    from benchmarks import peers

    parts = list(islice(laps(*case, false=0), total))
    names = ("pairs", "measurements", "information", "kinds")
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in parts]) for name in names
    }
    graph = replace(parts[0], **columns)
    updates = peers.isam2(graph, limit=limit, check_every=LAP).updates
    assert updates is not None
    return _cost(updates)
