"""Measure the back-end on simulated worlds and on graph files. Use a quiet Linux machine."""

from __future__ import annotations

import argparse
import platform
import sys
from importlib import metadata
from pathlib import Path

from benchmarks import covariances, growth, interfaces, patrols, questions, robustness, speed
from benchmarks.solvers import SOLVERS, available
from robust_backend import BackendError, Config
from robust_backend.batch import warm_up
from robust_backend.settings import build, read_settings

DEFAULT = (
    speed.speed,
    speed.gnc,
    speed.clutter,
    robustness.worlds,
    robustness.situations,
    growth.scaling,
    patrols.patrol,
)
OTHERS = (
    robustness.faults,
    covariances.covariances,
    questions.revisits,
    questions.asking,
    growth.million,
    growth.grids,
    interfaces.methods,
    interfaces.calls,
    interfaces.start,
    interfaces.process,
)
SUITES = {suite.__name__: suite for suite in DEFAULT + OTHERS}


def parse() -> argparse.Namespace:
    lines = [f"  {'*' if s in DEFAULT else ' '} {name:12}{s.__doc__}" for name, s in SUITES.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["suites (* runs by default):", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="some of those below, or `all`")
    add("--graphs", nargs="+", type=Path, metavar="FILE", help="clean graphs, in place of worlds")
    add("--first-seed", type=int, default=0, help="of the simulated worlds and faults")
    add("--count", type=int, default=200, help="of random worlds")
    add("--solvers", nargs="+", choices=SOLVERS, help="for `worlds`, `situations` and `faults`")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a default")
    add("--scale", type=float, default=1.0, help="multiplies the length of simulated runs")
    add("--limit", type=float, default=20.0, help="CPU seconds for a solver on a faulty graph")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*SUITES, "all"}:
        parser.error(f"no suite is called {', '.join(unknown)}")
    return options


def main() -> None:
    options = parse()
    options.config = build(Config, read_settings([Config], None, options.set))
    names = list(SUITES) if "all" in options.suites else options.suites
    packages = ["numpy", "scipy", "numba", *["gtsam"] * available("gtsam-lm")]
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    print(f"{platform.machine()}, Python {platform.python_version()}, {versions}", flush=True)
    if not available("gtsam-lm"):
        print("GTSAM is not installed (it needs Python 3.11 to 3.14), so no peer is measured.")
    warm_up(2)
    warm_up(3)
    for suite in [SUITES[name] for name in names] or DEFAULT:
        print(f"\n== {suite.__name__}: {suite.__doc__}", flush=True)
        suite(options)


if __name__ == "__main__":
    try:
        main()
    except (BackendError, OSError) as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        sys.exit(2)
