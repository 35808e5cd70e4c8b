"""Graphs, bags and simulated worlds as the timed messages that a front-end would send."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from robust_backend.drivers.world_playback import START, constraint_covariances, world_messages
from robust_backend.geometry.arrays import to_3d
from robust_backend.graph import Graph, Kind
from robust_backend.stream.fields import SECOND
from robust_backend.stream.outputs.encode import odometry_message
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.topics import ODOMETRY_TYPE, Timed

__all__ = ["START", "Timed", "bag_messages", "graph_messages", "world_messages"]

_TOPICS = {Kind.ODOMETRY: "odometry_edge", Kind.CLOSURE: "loop_closure"}
_log = logging.getLogger(__name__)


def graph_messages(graph: Graph, period: float = 0.1) -> Iterator[Timed]:
    """Constraints by id: a pose every `period` seconds, each followed by its closures."""
    relative = graph.take(graph.kinds <= Kind.CLOSURE)
    if skipped := len(graph.kinds) - len(relative.kinds):
        _log.warning("%d absolute references are not played: they name poses by id", skipped)
    ranks = np.searchsorted(np.unique(relative.pairs), relative.pairs.max(axis=1))
    covariances, poses = constraint_covariances(relative), to_3d(relative.measurements)
    for row in np.lexsort((relative.kinds, ranks)).tolist():
        stamp = START + round(int(ranks[row]) * period * SECOND)
        parent, child = map(str, relative.pairs[row].tolist())
        data = odometry_message(stamp, (parent, child), poses[row], covariances[row])
        yield Timed(stamp, _TOPICS[relative.kinds[row]], ODOMETRY_TYPE, data)


def bag_messages(
    path: str | Path,
    settings: StreamConfig | None = None,
    choices: dict[str, list[str]] | None = None,
) -> Iterator[Timed]:
    """A bag's inputs under the node's topic names, found as `replay` finds them."""
    from robust_backend.formats.bags.reader import Bag, as_cdr
    from robust_backend.formats.bags.wiring import wire

    with Bag([path]) as bag:
        wired = wire(bag, settings or StreamConfig(), choices or {}).inputs
        for connection, stamp, data in bag.raw(wired):
            wanted = wired[connection.topic]
            yield Timed(stamp, wanted.topic, wanted.type, as_cdr(connection, data))
        for note in bag.notes:
            _log.warning("%s", note)
