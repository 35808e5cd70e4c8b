"""`robust-backend play`: publish a graph or a bag on the node's inputs, as a front-end would."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from robust_backend.cli.options import settings_of
from robust_backend.cli.progress import progress_bar
from robust_backend.cli.replay import add_topic_options, topic_choices
from robust_backend.cli.ros_options import add_publishing_options, positive_number
from robust_backend.errors import BackendError
from robust_backend.settings import add_settings_options

if TYPE_CHECKING:
    from robust_backend.stream.topics import Input, Timed


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "play",
        help="publish a graph file or a bag on the node's input topics",
        description="Publish a recording as a front-end would, once a back-end listens. A graph "
        "goes out as constraints, at ten poses a second times --rate.",
    )
    parser.add_argument("source", type=Path, metavar="GRAPH_OR_BAG")
    parser.add_argument("--format", help="a graph file's format, where its content leaves doubt")
    add_publishing_options(parser, rate=1.0)
    parser.add_argument(
        "--wait",
        type=positive_number,
        default=60.0,
        metavar="SECONDS",
        help="how long to wait for a back-end (default: %(default)g)",
    )
    add_topic_options(parser)
    add_settings_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from robust_backend.formats.bags.reader import is_bag
    from robust_backend.ros import require_ros

    require_ros()
    from robust_backend.ros.clients.client import client_node
    from robust_backend.ros.clients.player import Player

    sources, messages, total = (_open_bag if is_bag(options.source) else _open_graph)(options)
    with client_node("robust_backend_play", options.namespace, options.remap) as node:
        player = Player(node, sources, clock=options.clock)
        player.connect(options.wait)
        with progress_bar("playing", "message") as progress:
            player.play(messages, options.rate, lambda done: progress(done, total))
        if not player.flush():
            raise BackendError("a subscriber did not confirm the last messages")
    print("Published " + ", ".join(f"{count} on {topic}" for topic, count in player.sent.items()))
    return 0


def _open_bag(options: argparse.Namespace) -> tuple[list[Input], Iterable[Timed], int]:
    from robust_backend.drivers.playback import bag_messages
    from robust_backend.formats.bags.reader import Bag
    from robust_backend.formats.bags.wiring import wire
    from robust_backend.settings import build
    from robust_backend.stream.settings import StreamConfig

    settings, choices = build(StreamConfig, settings_of(options)), topic_choices(options)
    with Bag([options.source]) as bag:
        wired = wire(bag, settings, choices).inputs
        total = sum(bag.topics[topic].messages for topic in wired)
    return list(wired.values()), bag_messages(options.source, settings, choices), total


def _open_graph(options: argparse.Namespace) -> tuple[list[Input], Iterable[Timed], int]:
    from robust_backend.drivers.playback import graph_messages
    from robust_backend.formats import read_graph
    from robust_backend.stream.topics import ODOMETRY_TYPE, Input

    settings_of(options)  # none applies to a graph, but a bad one should not pass unseen
    graph = read_graph(options.source, format=options.format)
    sources = [Input(role, role, ODOMETRY_TYPE, 0) for role in ("odometry_edge", "loop_closure")]
    return sources, graph_messages(graph), len(graph.kinds)
