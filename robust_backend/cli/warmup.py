"""`robust-backend warmup`: compile the solver ahead of time."""

from __future__ import annotations

import argparse
import time

from robust_backend.cli.progress import compile_solver


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "warmup",
        help="compile the solver now, so that the first run starts at once",
        description="Compile the solver and keep it in the cache. Run it once after installing.",
    )
    parser.add_argument(
        "--dimension", type=int, choices=(2, 3), help="only for 2D or 3D graphs (default: both)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    for dimension in [options.dimension] if options.dimension else [2, 3]:
        began = time.perf_counter()
        compile_solver(dimension, candidates=True)
        print(f"The {dimension}D solver is ready ({time.perf_counter() - began:.1f} s).")
    return 0
