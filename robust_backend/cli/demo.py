"""`robust-backend demo`: the real node and a simulated front-end that sends false closures."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from robust_backend.cli.options import settings_of
from robust_backend.cli.progress import compile_solver, progress_bar
from robust_backend.cli.ros_options import add_publishing_options
from robust_backend.errors import InputError
from robust_backend.settings import add_settings_options

if TYPE_CHECKING:
    import numpy as np

    from robust_backend.simulation import World

_FALSE_SHARE = 0.3
_ODOMETRY_RATE = 4.0  # messages per simulated second
_POSES = range(100, 100_001)
_CONNECT_SECONDS = 120.0


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="run the real node against a simulated front-end, over DDS",
        description="Send a simulated drive with false loop closures to the node, then compare "
        "its path with odometry and with least squares.",
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("demo_result"), metavar="DIR", help="for the picture")
    add("--poses", type=int, default=1000, help="the length of the drive in metres")
    add("--seed", type=int, default=0, help="the same seed gives the same drive")
    add("--attach", action="store_true", help="use a node that has just been started elsewhere")
    add_publishing_options(parser, rate=100.0)
    add_settings_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from robust_backend import simulation
    from robust_backend.ros import require_ros

    require_ros()
    _check(options)
    options.out.mkdir(parents=True, exist_ok=True)
    scenario = simulation.Scenario(poses=options.poses, rotation_sigma=0.004, bias=0.15)
    world = simulation.simulate(scenario, options.seed)
    world = simulation.scattered(world, _FALSE_SHARE, seed=options.seed)
    closures = len(world.false) - (len(world.ids) - 1)
    print(
        f"A drive of {options.poses} m with {closures} closures, {world.false.sum()} of them false"
    )
    compile_solver(2)
    with _backend(options) as check:
        stamps, poses = _drive(world, options, check)
    _compare(world, stamps, poses, options.out / "demo.png")
    return 0


def _check(options: argparse.Namespace) -> None:
    if options.poses not in _POSES or options.seed < 0:
        raise InputError(f"--poses must be from {_POSES[0]} to {_POSES[-1]}, and --seed at least 0")
    if settings_of(options) and options.attach:
        raise InputError("with --attach, give the settings to the node itself")


@contextmanager
def _backend(options: argparse.Namespace) -> Iterator[Callable[[], None]]:
    """Start a node that no robot on this machine can hear. Yields a check that it still runs."""
    from robust_backend.ros.clients.process import NodeProcess, keep_ros_local

    if options.attach:
        yield lambda: None
        return
    keep_ros_local()
    options.namespace = options.namespace or f"robust_backend_demo_{os.getpid()}"
    options.remap += ["/clock:=clock", "/tf:=tf"]
    rules = [f"__ns:=/{options.namespace.strip('/')}", *options.remap]
    arguments = [
        *([f"--config={options.config}"] if options.config else []),
        *(f"--set={each}" for each in ("dimension=2", "persist=false", *options.set)),
        *("--ros-args", "-p", f"use_sim_time:={str(options.clock).lower()}"),
        *(word for rule in rules for word in ("-r", rule)),
    ]
    with NodeProcess(arguments, options.out / "node.log") as process:
        yield process.check


def _drive(
    world: World, options: argparse.Namespace, check: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Play the world to the node, and return the stamps and poses of its final path."""
    from robust_backend.drivers.playback import world_messages
    from robust_backend.ros.clients.client import BackendClient, client_node
    from robust_backend.ros.clients.player import Player
    from robust_backend.stream.topics import ODOMETRY_TYPE, Input

    messages = list(world_messages(world, _ODOMETRY_RATE))
    sources = [Input(role, role, ODOMETRY_TYPE, 0) for role in ("odom", "loop_closure")]
    with client_node("robust_backend_demo", options.namespace, options.remap) as node:
        player, client = Player(node, sources, clock=options.clock), BackendClient(node, check)
        player.connect(_CONNECT_SECONDS, check)
        with progress_bar("driving", "message") as progress:
            player.play(messages, options.rate, lambda done: progress(done, len(messages)))
        client.wait_until_received(player.sent)
        print(f"The node: {client.trigger('optimize')}")
        return client.path()


def _compare(world: World, stamps: np.ndarray, poses: np.ndarray, picture: Path) -> None:
    import numpy as np

    from robust_backend.batch import solve
    from robust_backend.config import Config
    from robust_backend.drivers.world_playback import dense_truth
    from robust_backend.report.picture import save_paths
    from robust_backend.simulation.accuracy import absolute_error, align, positions

    times, truth = dense_truth(world, _ODOMETRY_RATE)
    nearest = np.searchsorted(times / 1e9, stamps - 0.5 / _ODOMETRY_RATE)
    least_squares = solve(world.graph, Config(gate="none", kernel="none"))
    paths = {
        "odometry": (world.dead_reckoning(), world.truth),
        "least squares": (least_squares.poses, world.truth),
        "robust_backend": (poses, truth[nearest]),
    }
    panels = {}
    print("Distance from the true path (RMS, after rigid alignment):")
    for name, (path, reference) in paths.items():
        error = absolute_error(path, reference)
        print(f"  {name:<16}{error:7.2f} m")
        rotation, translation = align(positions(path), positions(reference))
        panels[f"{name}: {error:.2f} m off"] = positions(path) @ rotation.T + translation
    title = f"A simulated drive on which {_FALSE_SHARE:.0%} of the loop closures are false"
    save_paths(picture, panels, title, truth=world.truth)
    print(f"Picture: {picture}")
