"""Driving a Backend edge by edge."""

import numpy as np

from robust_backend import Backend, Kind
from robust_backend.geometry import arrays


def drive(graph, backend=None, rows=None):
    """Add these rows of a graph, or all, with an update after each."""
    side = graph.dimension
    backend = backend or Backend(side)
    for row in range(len(graph.pairs)) if rows is None else rows:
        (i, j), kind = graph.pairs[row].tolist(), graph.kinds[row]
        measurement, information = graph.measurements[row], graph.information[row]
        for end in (i, j) if kind else ():
            if end not in backend:
                backend.add_pose(end, arrays.identity(side))
        if kind == Kind.GNSS:
            backend.add_position_prior(i, measurement[:side], information[:side, :side], kind=kind)
        elif kind == Kind.PRIOR:
            backend.add_pose_prior(i, measurement, information)
        else:
            add = backend.add_loop_closure if kind else backend.add_odometry
            add(i, j, measurement, None if np.isnan(information).all() else information)
        backend.update()
    return backend
