"""`robust-backend play`: publish a graph or a bag on the node's inputs, as a front-end would."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import BackendError
from .options import add_settings_options, settings_of
from .progress import progress_bar
from .replay import add_topic_options, topic_choices
from .ros_options import add_publishing_options, positive_number

if TYPE_CHECKING:
    from ..stream.topics import Input, Timed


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
    from ..formats.bags import is_bag
    from ..ros.requirement import require_ros

    require_ros()
    from ..ros.client import client_node
    from ..ros.player import Player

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
    from ..formats.bag_topics import wire
    from ..formats.bags import Bag
    from ..formats.playback import bag_messages
    from ..settings import build
    from ..stream.settings import StreamConfig

    settings, choices = build(StreamConfig, settings_of(options)), topic_choices(options)
    with Bag([options.source]) as bag:
        wired = wire(bag, settings, choices).inputs
        total = sum(bag.topics[topic].messages for topic in wired)
    return list(wired.values()), bag_messages(options.source, settings, choices), total


def _open_graph(options: argparse.Namespace) -> tuple[list[Input], Iterable[Timed], int]:
    from ..formats import read_graph
    from ..formats.playback import graph_messages
    from ..stream.topics import ODOMETRY_TYPE, Input

    settings_of(options)  # none applies to a graph, but a bad one should not pass unseen
    graph = read_graph(options.source, format=options.format)
    sources = [Input(role, role, ODOMETRY_TYPE, 0) for role in ("odometry_edge", "loop_closure")]
    return sources, graph_messages(graph), len(graph.kinds)
