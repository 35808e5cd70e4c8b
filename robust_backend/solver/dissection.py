"""Nested dissection by breadth-first search, as constraints on the minimum-degree ordering.

Where many passes close to one, minimum degree eliminates each pass on its own, and that couples all
poses of the one. Cutting across the route leaves only a pose or two of each pass in a separator.
"""

from __future__ import annotations

import numpy as np

from robust_backend.solver.jit import inner, leaf, wide
from robust_backend.solver.ordering import list_incidence

LEVELS = 16  # of cuts within cuts
SMALLEST_PART = 64  # variables, which are left to minimum degree

NODE = np.dtype(
    [
        ("part", "i4"),  # where its part begins in the list of variables; -1 in a separator
        ("search", "i4"),  # the last that reached it
        ("distance", "i4"),  # in elements, from where that began
    ]
)


@leaf
def _search(
    variables: np.ndarray,
    elements: np.ndarray,
    members: np.ndarray,
    incidence: np.ndarray,
    nodes: np.ndarray,
    queue: np.ndarray,
    search: int,
) -> int:
    """Fill the queue with all of the first entry's part that it connects to. Returns how many."""
    length, first = 1, nodes[queue[0]]
    first.search, first.distance = search, 0
    for head in range(len(queue)):
        if head == length:
            break
        variable, node = variables[queue[head]], nodes[queue[head]]
        for listed in range(variable.start, variable.start + variable.count):
            element = elements[incidence[listed]]
            for place in range(
                element.start, element.start + element.size * (element.seen != search)
            ):
                other = nodes[members[place]]
                if other.part == node.part and other.search != search:
                    other.search, other.distance = search, node.distance + 1
                    queue[length] = members[place]
                    length += 1
            element.seen = search
    return length


@leaf
def _split(
    variables: np.ndarray,
    nodes: np.ndarray,
    listed: np.ndarray,
    queue: np.ndarray,
    start: int,
    level: int,
) -> tuple[int, int]:
    """Divide a part after a search: the queue holds what that reached, and `listed` all of it.

    Returns where the first half ends and the second begins. Between them is the separator, which
    is empty if the part was in pieces.
    """
    reached, search = len(queue), nodes[queue[0]].search
    end = begin = reached
    if reached == len(listed):
        middle, end = nodes[queue[reached // 2]].distance, 0
        for place in range(reached):
            distance = nodes[queue[place]].distance
            end += distance < middle
            begin -= distance > middle
    rest = len(listed)
    for place in range(len(listed) - 1, -1, -1):
        if nodes[listed[place]].search != search:
            rest -= 1
            listed[rest] = listed[place]
    for place in range(len(listed)):
        if place < reached:
            listed[place] = queue[place]
        if end <= place < begin:
            nodes[listed[place]].part = -1
            variables[listed[place]].level = max(variables[listed[place]].level, level)
        elif place >= begin:
            nodes[listed[place]].part = start + begin
    return start + end, start + begin


@inner
def dissect(variables: np.ndarray, elements: np.ndarray, members: np.ndarray, used: int) -> None:
    """Raise each variable's level to that of the cut whose separator it is in."""
    count, incidence, search = len(variables), np.empty(used, np.int32), wide(0)
    list_incidence(variables, elements, members, incidence)
    nodes, listed, queue = (
        np.zeros(count, NODE),
        np.empty(count, np.int32),
        np.empty(count, np.int32),
    )
    for index in range(count):
        listed[index] = index
    parts = [(wide(0), count, wide(LEVELS))]
    while parts:
        start, stop, level = parts.pop()
        if stop - start <= SMALLEST_PART or level == 0:
            continue
        reached = 1
        queue[0] = listed[start]
        for _ in range(2):  # the second search starts at an end
            queue[0], search = queue[reached - 1], search + 1
            reached = _search(variables, elements, members, incidence, nodes, queue, search)
        end, begin = _split(variables, nodes, listed[start:stop], queue[:reached], start, level)
        parts.append((start, end, level - (end < begin)))
        parts.append((begin, stop, level - (end < begin)))
