"""Everything else that users call, on small and on large inputs."""

from __future__ import annotations

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np

from benchmarks.cases import clean_cases, simulated
from benchmarks.ours import feed
from benchmarks.solvers import attempt
from benchmarks.table import row
from robust_backend import Config
from robust_backend import simulation as sim
from robust_backend.backend import Backend
from robust_backend.batch import solve
from robust_backend.config import KERNELS
from robust_backend.formats import write_graph

SIZES = ((2, 1000), (2, 30_000), (3, 1000), (3, 10_000))
FIRST_CLOSURE = """
import numpy as np
from robust_backend import Backend
from robust_backend.geometry.arrays import identity
backend, still, information = Backend({0}), identity({0}), np.eye(3 * {0} - 3)
for k in range(5):
    backend.add_odometry(k, k + 1, still, information)
backend.add_loop_closure(0, 5, still, information)
backend.update()
backend.covariance(5)
backend.result()
"""


def methods(options: Namespace) -> None:
    """Each kernel, gate and method, with 10% false closures. Cells are seconds."""
    for name, clean in clean_cases(options):
        world, judge = sim.scattered(clean, 0.1, options.first_seed), sim.Judge(clean)
        row(name, "online", "batch")
        for label, config in _configurations(options.config):
            trials = (attempt(s, world, judge, config, options.limit) for s in ("online", "batch"))
            row(f"  {label}", *(trial.cell for trial in trials))


def calls(options: Namespace) -> None:
    """Covariances, snapshots, references and merging, on an exploring route. Cells are ms."""
    worlds = [simulated(options, "explore", *size) for size in SIZES]
    columns = [dict(_time_calls(world, options.config)) for world in worlds]
    row("", *(f"{world.dimension}D {len(world.ids):,}" for world in worlds))
    for name in columns[-1]:
        row(name, *(1e3 * column[name] if name in column else "" for column in columns))


def start(options: Namespace) -> None:
    """A new process up to its first corrected map, with an empty cache and then a full one."""
    row("", "first s", "later s")
    for dimension in (2, 3):
        with TemporaryDirectory() as cache:
            run = partial(_python, "-c", FIRST_CLOSURE.format(dimension), NUMBA_CACHE_DIR=cache)
            row(f"{dimension}D", run(), min(run(), run()))


def process(options: Namespace) -> None:
    """`robust-backend solve` as a whole process: start, read, solve, write and report."""
    cases = list(clean_cases(options))
    if not options.graphs:
        large = simulated(options, "explore", 2, 100_000)
        cases.append((f"explore 2D {len(large.ids)}", large))
    row("", "batch s", "--online s")
    for name, world in cases:
        with TemporaryDirectory() as folder:
            write_graph(world.graph, f"{folder}/input.g2o")
            command = ("-m", "robust_backend.cli", "solve", f"{folder}/input.g2o", "--out")
            batch = _python(*command, f"{folder}/batch")
            row(name, batch, _python(*command, f"{folder}/online", "--online"))


def _configurations(default: Config) -> Iterator[tuple[str, Config]]:
    for kernel in KERNELS:
        yield f"evidence, {kernel}", replace(default, kernel=kernel)
    yield "chi_square gate", replace(default, gate="chi_square")
    ungated = replace(default, gate="none")
    for kernel in KERNELS[1:]:
        yield f"no gate, {kernel}", replace(ungated, kernel=kernel)
    for kernel in ("geman_mcclure", "truncated", "cauchy"):
        yield f"gnc, {kernel}", replace(ungated, method="gnc", kernel=kernel)
    yield "switchable", replace(ungated, method="switchable")


def _time_calls(world: sim.World, config: Config) -> Iterator[tuple[str, float]]:
    """Seconds for one call of each kind."""
    backend = Backend(world.dimension, config)
    feed(backend, world.graph)
    ids = np.random.default_rng(0).choice(world.ids, 200).tolist()
    newest = int(world.ids[-1])

    def each(call: Callable[[int], object]) -> float:
        return timeit(lambda: [call(key) for key in ids], number=1) / len(ids)

    yield "pose", each(backend.pose)
    yield "covariance, newest", each(lambda _: backend.covariance(newest))
    yield "covariance, any", each(backend.covariance)
    yield "joint covariance", each(partial(backend.joint_covariance, newest))
    for call in (backend.health, backend.snapshot, backend.graph, backend.result):
        yield call.__name__, timeit(call, number=1)
    yield "events, of the whole run", timeit(backend.events, number=1)
    yield "result, every reason", timeit(lambda: list(backend.result().reasons), number=1)
    variants = {
        "plain": world,
        "GNSS": sim.with_gnss(world, burst_share=0.2, heading=1.0),
        "4 pieces": sim.cut(world, 4),
        "8 robots": sim.cut(world, 8, robots=True),
    }
    if world.dimension == 3:
        variants["gravity"] = sim.with_gravity(world)
    for name, variant in variants.items():
        for mode in ("batch", "online"):
            run = partial(solve, variant.graph, config, online=mode == "online")
            yield f"solve {name}, {mode}", timeit(run, number=1)


def _python(*arguments: str, **variables: str) -> float:
    """The seconds that a new Python process takes."""
    run = partial(
        subprocess.run,
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return timeit(run, number=1)
