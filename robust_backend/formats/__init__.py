"""Files in and out: graphs, trajectories, result folders, bags and the database."""

from robust_backend.formats.graphs.reader import read_graph
from robust_backend.formats.graphs.writer import write_graph

__all__ = ["read_graph", "write_graph"]
