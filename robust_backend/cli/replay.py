"""`robust-backend replay`: run the node's pipeline over a bag, without ROS."""

from __future__ import annotations

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

from robust_backend.cli.options import add_output_options, settings_of
from robust_backend.cli.progress import compile_solver, progress_bar
from robust_backend.config import Config
from robust_backend.graph import Kind
from robust_backend.settings import add_settings_options

_TOPIC_HELP = {
    "odom": "the pose stream (nav_msgs/Odometry)",
    "odometry_edge": "constraints between a front-end's own keyframes",
    "loop_closure": "candidate closures",
    "trusted_closure": "closures that an operator vouches for",
    "vetoed_closure": "closures that an operator forbids",
    "graph": "graph messages of Kimera, Hydra, RTAB-Map or slam_toolbox",
    "fix": "use these GNSS fixes (sensor_msgs/NavSatFix)",
    "imu": "take roll and pitch from this sensor_msgs/Imu",
    "pose_prior": "use these poses in the map (geometry_msgs/PoseWithCovarianceStamped)",
}
_REFERENCE_KINDS = {"fix": Kind.GNSS, "imu": Kind.GRAVITY, "pose_prior": Kind.PRIOR}


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "replay",
        help="run the node's pipeline over a bag at full speed, without ROS",
        description="Correct a recorded run, judge its loop closures and explain the verdicts.",
    )
    parser.add_argument(
        "bags",
        nargs="+",
        type=Path,
        metavar="BAG",
        help="a ROS 2 bag's folder, or the MCAP, sqlite3 or ROS 1 files of one recording",
    )
    add_output_options(parser)
    parser.add_argument(
        "--out-bag", type=Path, metavar="BAG", help="write the node's outputs, for RViz or Foxglove"
    )
    add_topic_options(parser)
    add_settings_options(parser)
    parser.set_defaults(run=run)


def add_topic_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "topics",
        "Odometry, closures and graphs are found when there is one choice. Each option may be "
        "repeated. Write ROBOT=TOPIC among several robots, and `none` to leave an input out.",
    )
    for role, text in _TOPIC_HELP.items():
        flag = "--" + role.replace("_", "-")
        group.add_argument(flag, action="append", default=[], metavar="TOPIC", help=text)


def topic_choices(options: argparse.Namespace) -> dict[str, list[str]]:
    """What the topic options name, by role."""
    return {role: getattr(options, role) for role in _TOPIC_HELP}


def run(options: argparse.Namespace) -> int:
    from robust_backend.cli.output import check_output, deliver
    from robust_backend.drivers.replay import latched_topics, replay
    from robust_backend.formats.bags.reader import Bag
    from robust_backend.formats.bags.wiring import left_out, wire
    from robust_backend.formats.bags.writer import writing_bag
    from robust_backend.formats.results import write_solution
    from robust_backend.settings import build
    from robust_backend.stream.settings import StreamConfig

    values = settings_of(options)
    config = build(Config, values)
    check_output(options, options.bags)
    with Bag(options.bags) as bag:
        wiring = wire(bag, build(StreamConfig, values), topic_choices(options))
        unused = left_out(bag, wiring, topic_choices(options))
        latched = latched_topics(wiring.settings)
        with writing_bag(options.out_bag, latched) if options.out_bag else nullcontext() as write:
            compile_solver(wiring.settings.dimension)
            began = time.perf_counter()
            with progress_bar("replaying", "message") as progress:
                *earlier, last = replay(bag, wiring, config, write=write, progress=progress)
    topics = {topic: wanted.topic for topic, wanted in wiring.inputs.items()}
    extra = {"seconds": time.perf_counter() - began, "topics": topics, "settings": vars(config)}
    notes = [*bag.notes, *unused]
    for number, solution in enumerate(earlier, 1):
        folder = options.out / f"graph_{number}"
        write_solution(solution, folder)
        notes.append(f"the clock went back, and the graph before that is in {folder}")
    assert last.result is not None and last.graph is not None
    for topic, wanted in wiring.inputs.items():
        if (
            wanted.role in _REFERENCE_KINDS
            and not wiring.settings.localize
            and _REFERENCE_KINDS[wanted.role] not in last.result.kinds
        ):
            notes.append(f"nothing on {topic} reached the graph, so it did not affect this result")
    deliver(
        options,
        last.result,
        last.graph,
        title=", ".join(path.resolve().name for path in options.bags),
        stamps=last.seconds,
        notes=[*notes, *last.notes],
        extra=extra | last.extra,
    )
    return 0
