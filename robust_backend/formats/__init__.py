"""Files in and out: graphs, trajectories, result folders, bags and the database."""

from .graph_reader import read_graph
from .graph_writer import write_graph

__all__ = ["read_graph", "write_graph"]
