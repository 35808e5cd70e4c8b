"""`robust-backend simulate`: write a simulated run with false closures, and its truth."""

from __future__ import annotations

import argparse
import csv
from pathlib import Path
from typing import TYPE_CHECKING

from robust_backend.cli.options import settings_of
from robust_backend.cli.progress import progress_bar
from robust_backend.errors import InputError
from robust_backend.graph import Kind
from robust_backend.settings import add_settings_options

if TYPE_CHECKING:
    from robust_backend.simulation import World

_LIMITS = {
    "poses": (20, 1_000_000),
    "false_share": (0, 0.95),
    "rate": (1, 1000),
    "robots": (1, 256),
    "seed": (0, 2**63),
}
_MOST_MESSAGES = 10_000_000


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "simulate",
        help="write a simulated run with false closures, and its truth",
        description="Write a bag of a simulated robot that drives at 1 m/s.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BAG", help="a new folder, .mcap or .db3 file")
    add("--route", default="roads", help="roads, corridors, grid, explore, loop or aisles")
    add("--poses", type=int, default=600, help="the length of the run, in metres and seconds")
    add("--dimension", type=int, choices=(2, 3), default=2, help="2 keeps the robot on a plane")
    add("--false-share", type=float, default=0.3, help="the share of closures that are false")
    add("--rate", type=float, default=20.0, help="odom messages per second")
    add("--robots", type=int, default=1, help="split the run among this many robots")
    add("--fix", action="store_true", help="add GNSS fixes, with bursts of multipath")
    add("--imu", action="store_true", help="add an IMU's orientation (implies --dimension 3)")
    add("--seed", type=int, default=0, help="the same seed gives the same run")
    add_settings_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from robust_backend.drivers.world_playback import robot_names, world_messages
    from robust_backend.formats.bags.writer import check_new_bag, writing_bag

    _check(options)
    named = tuple(name for name in settings_of(options).get("robots", ()) if name)
    check_new_bag(options.out)
    world = _build_world(options, len(named) or options.robots)
    robots = named or robot_names(world)
    total = int(options.poses * options.rate) + len(world.false) - options.poses
    with writing_bag(options.out) as write, progress_bar("writing", "message") as progress:
        for done, message in enumerate(world_messages(world, options.rate, robots)):
            write(message)
            progress(done, total)
    truth = _write_truth(world, options.out, options.rate)
    print(f"Wrote {options.out}: {world.description}; {int(world.false.sum())} false edges")
    extras = [f" --set robots={','.join(robots)}"] if robots else []
    extras += [f" --set use_{role}=true" for role in ("fix", "imu") if getattr(options, role)]
    extras += [] if len(robots) > 1 else [f" --truth {truth}"]
    print(f"Next: robust-backend replay {options.out} --out results{''.join(extras)}")
    return 0


def _check(options: argparse.Namespace) -> None:
    for name, (least, most) in _LIMITS.items():
        if not least <= getattr(options, name) <= most:
            raise InputError(f"--{name.replace('_', '-')} must be from {least} to {most}")
    if options.poses * options.rate > _MOST_MESSAGES:
        raise InputError(f"--poses times --rate must be at most {_MOST_MESSAGES:,} messages")


def _build_world(options: argparse.Namespace, robots: int) -> World:
    from robust_backend import simulation

    scenario = simulation.Scenario(
        route=options.route, dimension=3 if options.imu else options.dimension, poses=options.poses
    )
    world = simulation.simulate(scenario, options.seed)
    if (world.graph.kinds == Kind.CLOSURE).any():
        world = simulation.scattered(world, options.false_share, seed=options.seed)
    elif options.false_share:
        raise InputError(
            "this run never revisits a place, so no share of its closures can be false; "
            "raise --poses, or give --false-share 0"
        )
    if robots > 1:
        world = simulation.cut(world, robots, robots=True)
    if options.fix:
        world = simulation.with_gnss(world, seed=options.seed, burst_share=0.1, heading=1.0)
    return simulation.with_gravity(world, seed=options.seed) if options.imu else world


def _write_truth(world: World, bag: Path, rate: float) -> Path:
    """Write the true path and the false edges, in the bag's folder or beside its file."""
    from robust_backend.drivers.world_playback import dense_truth, world_stamps
    from robust_backend.formats.results import KIND_NAMES
    from robust_backend.formats.trajectories import write_tum
    from robust_backend.stream.fields import SECOND, format_stamp

    truth, false_edges = (
        bag / name if bag.is_dir() else bag.with_suffix(f".{name}")
        for name in ("truth.tum", "false_edges.csv")
    )
    stamps, poses = dense_truth(world, rate)
    write_tum(truth, stamps / SECOND, poses)
    false = world.edges[world.false]
    with false_edges.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(("kind", "from_stamp", "to_stamp"))
        for kind, ends in zip(false.kinds.tolist(), world_stamps(world)[false.ends].tolist()):
            writer.writerow((KIND_NAMES[kind], *map(format_stamp, ends)))
    return truth
