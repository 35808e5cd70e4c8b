"""A constrained minimum-degree ordering that also yields the cliques and their tree.

The graph is a set of elements, each a list of variables that it couples: an edge, or what is left
of a clique. Eliminating a variable merges its elements into a new one, which is their parent.
"""

from __future__ import annotations

import numpy as np

from robust_backend.solver.jit import Record, at, inner, leaf, wide
from robust_backend.solver.tables import NONE

AMALGAMATE = 8  # the narrowest separator whose clique may be merged into its parent

VARIABLE = np.dtype(
    [
        ("pose", "i4"),
        ("start", "i4"),  # its elements are incidence[start : start + count]
        ("count", "i4"),
        ("seen", "i4"),  # the last element that took it in
        ("bucket", "i4"),
        ("before", "i4"),  # neighbours in a bucket's ring
        ("after", "i4"),
        ("level", "i4"),  # it must follow all that have a lower one
    ]
)
ELEMENT = np.dtype(
    [
        ("name", "i4"),  # the caller's row for it
        ("start", "i4"),  # its variables are members[start : start + size]
        ("size", "i4"),
        ("pivots", "i4"),  # a new element's pivots lie just before `start`; 0 if merged
        ("parent", "i4"),
        ("seen", "i4"),
        ("outside", "i4"),  # how many of its variables the newest element lacks
    ]
)


@leaf
def _enqueue(variables: np.ndarray, count: int, index: int, degree: int) -> int:
    """Put a variable at the back of its bucket. Rows from `count` on head the buckets' rings.

    Degrees 1 and 2 share a bucket, so a chain folds in halves and its tree stays shallow.
    """
    variable = variables[index]
    bucket = count + min(max(degree, 2), count) + (variable.level > 0) * (count + 1)
    head = variables[bucket]
    variable.bucket = bucket
    variable.before = head.before
    variable.after = bucket
    variables[head.before].after = index
    head.before = index
    return bucket


@leaf
def _dequeue(variables: np.ndarray, variable: Record) -> None:
    variables[variable.before].after = variable.after
    variables[variable.after].before = variable.before


@leaf
def list_incidence(
    variables: np.ndarray, given: np.ndarray, members: np.ndarray, incidence: np.ndarray
) -> None:
    """List each variable's elements, and leave its degree in `bucket`."""
    for variable in variables:
        variable.count = variable.bucket = 0
    for element in given:
        for place in range(element.start, element.start + element.size):
            variables[members[place]].count += 1
    start = 0
    for variable in variables:
        variable.start = start
        start += variable.count
        variable.count = 0
        variable.seen = NONE
    for name in range(len(given)):
        element = given[name]
        element.parent = NONE
        element.seen = NONE
        for place in range(element.start, element.start + element.size):
            variable = variables[members[place]]
            incidence[variable.start + variable.count] = name
            variable.count += 1
            variable.bucket += element.size - 1


@leaf
def _fill_buckets(variables: np.ndarray, count: int) -> None:
    for bucket in range(count, len(variables)):
        variables[bucket].before = bucket
        variables[bucket].after = bucket
    for index in range(count):
        _enqueue(variables, count, index, variables[index].bucket)


@leaf
def _merge(
    variables: np.ndarray,
    elements: np.ndarray,
    members: np.ndarray,
    incidence: np.ndarray,
    pivot: int,
    new: int,
    end: int,
) -> int:
    """Append the pivot and its neighbours to `members` at `end`, and return the new end."""
    members[end] = pivot
    end += 1
    variable = variables[pivot]
    variable.seen = new
    for place in range(variable.start, variable.start + variable.count):
        element = elements[incidence[place]]
        element.parent = new
        for inside in range(element.start, element.start + element.size):
            neighbour = variables[members[inside]]
            if neighbour.seen != new:
                neighbour.seen = new
                members[end] = members[inside]
                end += 1
    return end


@leaf
def _count_outside(variable: Record, elements: np.ndarray, incidence: np.ndarray, new: int) -> None:
    """Forget a neighbour's merged elements, and discount it from the others."""
    kept = variable.start
    for place in range(variable.start, variable.start + variable.count):
        element = elements[incidence[place]]
        if element.parent == NONE:
            if element.seen != new:
                element.seen = new
                element.outside = element.size
            element.outside -= 1
            incidence[kept] = incidence[place]
            kept += 1
    variable.count = kept - variable.start


@leaf
def _eliminate(
    variables: np.ndarray,
    count: int,
    elements: np.ndarray,
    members: np.ndarray,
    incidence: np.ndarray,
    pivot: int,
    new: int,
    start: int,
) -> int:
    """Form element `new` around a pivot, and return the lowest bucket that gained a variable."""
    end = _merge(variables, elements, members, incidence, pivot, new, start)
    for place in range(start, end):
        _dequeue(variables, variables[members[place]])
    for place in range(start + 1, end):
        _count_outside(variables[members[place]], elements, incidence, new)
    separator = start + 1
    for place in range(start + 1, end):
        index = members[place]
        variable = variables[index]
        variable.bucket = 0
        for listed in range(variable.start, variable.start + variable.count):
            variable.bucket += elements[incidence[listed]].outside
        if variable.bucket == 0 and variable.level <= variables[pivot].level:
            # It has no neighbour beyond this clique, so eliminating it here adds no fill.
            for listed in range(variable.start, variable.start + variable.count):
                elements[incidence[listed]].parent = new
            members[place] = members[separator]
            members[separator] = index
            separator += 1
    element = elements[new]
    element.start = separator
    element.size = end - separator
    element.pivots = separator - start
    element.parent = NONE
    element.seen = NONE
    lowest = len(variables)
    for place in range(separator, end):
        variable = variables[members[place]]
        _join(variable, elements, incidence, new)
        degree = variable.bucket + element.size - 1
        lowest = min(lowest, _enqueue(variables, count, members[place], degree))
    return lowest


@leaf
def _join(variable: Record, elements: np.ndarray, incidence: np.ndarray, new: int) -> None:
    """Give a variable the new element in place of those that it absorbed."""
    kept = variable.start
    for place in range(variable.start, variable.start + variable.count):
        if elements[incidence[place]].parent == NONE:
            incidence[kept] = incidence[place]
            kept += 1
    incidence[kept] = new
    variable.count = kept + 1 - variable.start


@leaf
def _amalgamate(elements: np.ndarray, members: np.ndarray, child: int, new: int) -> None:
    """Eliminate a child's pivots in the new element instead, which saves copying a large front."""
    small, large = elements[child], elements[new]
    begin = large.start - large.pivots
    for place in range(large.start + large.size - 1, begin - 1, -1):
        members[place + small.pivots] = members[place]
    for k in range(small.pivots):
        members[begin + k] = members[small.start - small.pivots + k]
    large.start += small.pivots
    large.pivots += small.pivots
    small.pivots = 0


@leaf
def _widest_child(variable: Record, elements: np.ndarray, incidence: np.ndarray, given: int) -> int:
    widest, size = NONE, AMALGAMATE - 1
    for place in range(variable.start, variable.start + variable.count):
        if incidence[place] >= given and elements[incidence[place]].size > size:
            widest, size = incidence[place], elements[incidence[place]].size
    return widest


@leaf
def _lower_levels(variables: np.ndarray, count: int) -> None:
    """Once level 0 is eliminated, the next takes its place."""
    for index in range(count):
        variable = variables[index]
        if variable.level > 0:
            variable.level -= 1
            _dequeue(variables, variable)
            _enqueue(variables, count, index, variable.bucket - (2 * count + 1))


@inner
def enlarged(array: np.ndarray, used: int, needed: int) -> np.ndarray:
    """The array if it is long enough, else a longer one that begins with its `used` entries."""
    if needed <= len(array):
        return array
    longer = np.empty(2 * needed, array.dtype)  # what is never touched costs no memory
    for place in range(used):
        longer[at(place)] = array[at(place)]
    return longer


@inner
def order(
    variables: np.ndarray,
    count: int,
    elements: np.ndarray,
    given: int,
    members: np.ndarray,
    used: int,
    highest: int,
) -> tuple[int, np.ndarray]:
    """Eliminate all `count` variables, adding an element for each clique after the `given` ones.

    `variables` has 3 * count + 2 rows, and levels up to `highest`, which are used up. Returns the
    number of elements, and `members`, which may have moved.
    """
    incidence = np.empty(used, np.int32)
    list_incidence(variables[:count], elements[:given], members, incidence)
    _fill_buckets(variables, count)
    new, remaining, bucket = given, count, count
    while remaining > 0:
        while variables[bucket].after == bucket:
            bucket += 1
        if bucket > 2 * count and highest > 1:
            _lower_levels(variables, count)
            bucket, highest = count, highest - 1
            continue
        if used + count > len(members):
            members = enlarged(members, used, used + count)
        pivot = wide(variables[bucket].after)
        child = _widest_child(variables[pivot], elements, incidence, given)
        bucket = min(
            bucket, _eliminate(variables, count, elements, members, incidence, pivot, new, used)
        )
        element = elements[new]
        remaining -= element.pivots
        if child != NONE and not variables[pivot].level:
            padding = element.pivots + element.size - elements[child].size
            if padding * elements[child].pivots <= elements[child].size:
                _amalgamate(elements, members, child, new)
        used += element.pivots + element.size
        new += 1
    return new, members


@leaf
def postorder(elements: np.ndarray, given: int, out: np.ndarray) -> None:
    """List the new elements subtree by subtree, so that a clique finds its children cached."""
    end = len(out)
    for index in range(given, given + end):
        elements[index].outside = 1  # here, the size of its subtree
    for index in range(given, given + end):
        if elements[index].parent != NONE:
            elements[elements[index].parent].outside += elements[index].outside
    for index in range(given + end - 1, given - 1, -1):
        element = elements[index]
        if element.parent == NONE:
            place, end = end - 1, end - element.outside
        else:
            place = elements[element.parent].seen - 1  # and where its listed part begins
            elements[element.parent].seen -= element.outside
        out[place], element.seen = index, place
