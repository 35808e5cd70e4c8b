"""Time beside GTSAM. A ratio is given only where our answer is right."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from statistics import geometric_mean

import numpy as np

from benchmarks.cases import clean_cases
from benchmarks.solvers import Trial, attempt
from benchmarks.table import row
from robust_backend.simulation import Judge, scattered

REPEATS = 3


def speed(options: Namespace) -> None:
    """Clean graphs: online with every default beside ISAM2, and least squares beside LM."""
    ratios = defaultdict(list)
    online_columns = ("online s", "ISAM2 s", "times faster", "p99 ms", "ISAM2 p99 ms")
    row("", *online_columns, "squares s", "LM s", "times faster")
    for name, world in clean_cases(options):
        judge = Judge(world)
        online, isam2, squares, peer = (
            attempt(solver, world, judge, options.config, repeats=REPEATS)
            for solver in ("online", "isam2", "least-squares", "gtsam-lm")
        )
        faster, batch_faster = _speed_up(online, isam2), _speed_up(squares, peer)
        online_cells = (online.cell, isam2.cell, faster, online.p99_ms, isam2.p99_ms)
        row(name, *online_cells, squares.cell, peer.cell, batch_faster)
        ratios[f"online, {world.dimension}D"].append(faster)
        ratios["p99 of an update"].append(isam2.p99_ms / online.p99_ms)
        ratios["least squares"].append(batch_faster)
    _summarise(ratios)


def gnc(options: Namespace) -> None:
    """The default batch solve beside GTSAM's GNC, with 10% false closures."""
    ratios = []
    row("", "batch s", "GNC s", "times faster")
    for name, clean in clean_cases(options):
        world, judge = scattered(clean, 0.1, options.first_seed), Judge(clean)
        batch = attempt("batch", world, judge, options.config, repeats=REPEATS)
        peer = attempt("gtsam-gnc", world, judge, options.config, options.limit, REPEATS)
        ratios.append(_speed_up(batch, peer))
        row(name, batch.cell, peer.cell, ratios[-1])
    _summarise({"batch": ratios})


def clutter(options: Namespace) -> None:
    """What it costs when 90% of the closures are false."""
    row("", "clean s", "90% false s", "times slower")
    for name, clean in clean_cases(options):
        worlds, judge = (clean, scattered(clean, 0.9, options.first_seed)), Judge(clean)
        for solver in ("online", "batch"):
            quick, slow = (
                attempt(solver, world, judge, options.config, repeats=REPEATS) for world in worlds
            )
            row(f"{name} {solver}", quick.cell, slow.cell, slow.seconds / quick.seconds)


def _speed_up(ours: Trial, peer: Trial) -> float:
    return peer.seconds / ours.seconds if ours.verdict == "solved" else np.nan


def _summarise(ratios: Mapping[str, list[float]]) -> None:
    for name, values in sorted(ratios.items()):
        if known := [value for value in values if np.isfinite(value)]:
            print(
                f"{name}: {geometric_mean(known):.1f} times faster (geometric mean over "
                f"{len(known)} of {len(values)} graphs), {min(known):.1f} at worst"
            )
