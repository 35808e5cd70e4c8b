"""The keyframe and edge tables, as structured arrays and as `sensor_msgs/PointCloud2`."""

from __future__ import annotations

from typing import Any

import numpy as np

from robust_backend.geometry.arrays import to_3d
from robust_backend.result import Result
from robust_backend.stream.names import LOCAL_MASK, ROBOT_SHIFT
from robust_backend.stream.outputs.messages import header, make, serialised
from robust_backend.stream.solving.solution import Solution


def _row_type(**names_by_type: str) -> np.dtype:
    columns = [(name, code) for code, names in names_by_type.items() for name in names.split()]
    return np.dtype(columns, align=True)


# RViz reads x, y and z as FLOAT32.
KEYFRAME_ROW = _row_type(f4="x y z", f8="qx qy qz qw id stamp", u4="segment", u1="robot placed")
EDGE_ROW = _row_type(
    f4="x y z weight",
    f8="from_id to_id from_stamp to_stamp chi2",
    u1="from_robot to_robot kind status",
)
_POINT_FIELD_TYPES = {"u1": 2, "u4": 6, "f4": 7, "f8": 8}
NO_CHI2 = -1.0
"""Stands for the chi-square of an invalid edge, so that the table is finite throughout."""


def spatial_poses(solution: Solution) -> np.ndarray:
    """(n, 7) in either dimension."""
    return np.zeros((0, 7)) if solution.result is None else to_3d(solution.result.poses)


def edge_ends(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the edges between known poses, and the (m, 2) rows of those poses."""
    ends = np.minimum(np.searchsorted(result.ids, result.pairs), len(result.ids) - 1)
    rows = np.flatnonzero((result.ids[ends] == result.pairs).all(axis=1))
    return rows, ends[rows]


def split_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The robot of each id, and that robot's own id for the pose."""
    return ids >> np.uint64(ROBOT_SHIFT), ids & np.uint64(LOCAL_MASK)


def keyframe_table(solution: Solution) -> np.ndarray:
    """A row for each keyframe."""
    table, result = np.zeros(len(solution.stamps), KEYFRAME_ROW), solution.result
    if result is not None:
        for name, column in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), spatial_poses(solution).T):
            table[name] = column
        table["robot"], table["id"] = split_ids(result.ids)
        table["stamp"] = solution.seconds
        table["segment"], table["placed"] = result.segments, result.placed
    return table


def edge_table(solution: Solution) -> np.ndarray:
    """A row for each edge between known poses."""
    result = solution.result
    if result is None:
        return np.zeros(0, EDGE_ROW)
    rows, ends = edge_ends(result)
    table = np.zeros(len(rows), EDGE_ROW)
    positions, seconds = spatial_poses(solution)[:, :3], solution.seconds
    table["x"], table["y"], table["z"] = (positions[ends[:, 0]] + positions[ends[:, 1]]).T / 2
    for side, end in zip(("from", "to"), ends.T):
        table[f"{side}_robot"], table[f"{side}_id"] = split_ids(result.ids[end])
        table[f"{side}_stamp"] = seconds[end]
    table["kind"], table["status"] = result.kinds[rows], result.status_codes[rows]
    table["weight"] = result.weights[rows]
    table["chi2"] = np.nan_to_num(result.chi2[rows], nan=NO_CHI2)
    return table


def cloud(table: np.ndarray, stamp: int, frame: str) -> bytes:
    """A table as one row of points."""
    columns: Any = table.dtype.fields
    fields = [
        make("sensor_msgs/PointField", name, offset, _POINT_FIELD_TYPES[column_type.str[1:]], 1)
        for name, (column_type, offset, *_) in columns.items()
    ]
    height, big_endian, dense = 1, False, True
    layout = height, len(table), fields, big_endian, table.itemsize, table.nbytes
    data = np.frombuffer(table.tobytes(), np.uint8)
    return serialised("sensor_msgs/PointCloud2", header(stamp, frame), *layout, data, dense)
