"""The clique tree: marking what a change invalidates, and rebuilding only that top."""

from __future__ import annotations

import numpy as np

from robust_backend.solver.dissection import LEVELS, dissect
from robust_backend.solver.jit import Record, inner, leaf, wide
from robust_backend.solver.ordering import ELEMENT, VARIABLE, enlarged, order
from robust_backend.solver.tables import NONE, WORLD, State

NEWEST = 12  # poses kept at the root, where the next edges are likely to land
# Dissection is tried on a top of n poses if n is the first number or more, and eliminating it takes
# the second times n^1.5 products of blocks, which is more than a planar graph needs.
WORTH_DISSECTING = 256, 30.0


@leaf
def doom(cliques: np.ndarray, tally: Record, index: int) -> None:
    """Mark a clique and its ancestors for re-elimination."""
    while index != NONE and not cliques[index].doomed:
        clique = cliques[index]
        clique.doomed = True
        clique.next_listed = tally.first_doomed
        tally.first_doomed = index
        index = clique.parent


@leaf
def _anticipate(poses: np.ndarray, cliques: np.ndarray, tally: Record, index: int) -> None:
    """In a run of closures, bring the poses that the next ones will reach to the root.

    Those then touch only a small clique. This pays in proportion to the width of the fronts.
    """
    stride = index - tally.revisited
    if stride == 0:
        return
    tally.revisited = index
    tally.run_length = tally.run_length + 1 if abs(stride) <= 2 else 0
    pose = poses[index]
    if pose.recent > tally.version:
        pose.recent = tally.version + 2
        return
    reach = int(min(0.25 * tally.widest, tally.run_length))
    for step in range(reach + 1):
        neighbour = min(max(index + (step if stride > 0 else -step), 1), tally.poses - 1)
        poses[neighbour].recent = tally.version + 2 + 2 * step
        doom(cliques, tally, wide(poses[neighbour].clique))


@inner
def set_weight(state: State, row: int, weight: float) -> None:
    """Add, reweight or, at 0, drop an edge. It takes effect at the next factorisation."""
    poses, cliques, tally, edge = state.poses, state.cliques, state.tally[0], state.edges[row]
    edge.weight = weight
    if edge.clique != NONE:
        doom(cliques, tally, wide(edge.clique))
    elif weight > 0 and not edge.waiting:
        edge.waiting = True
        edge.stale = True
        edge.next_in_clique = tally.first_waiting
        tally.first_waiting = row
        for end in range(1 if edge.source == WORLD else 0, 2):
            pose = poses[edge.target if end else edge.source]
            doom(cliques, tally, wide(pose.clique))
            if not edge.linked:
                edge.next_end[end] = pose.first_end
                pose.first_end = 2 * row + end
        edge.linked = True
        if edge.source != WORLD and abs(edge.source - edge.target) > NEWEST:
            _anticipate(poses, cliques, tally, wide(min(edge.source, edge.target)))


@leaf
def _capacity(size: int) -> tuple[int, int]:
    """The size class that holds `size` members, and how many it holds."""
    size_class, capacity = 0, 1
    while capacity < size:
        size_class += 1
        capacity += 1 + capacity // 8
    return size_class, capacity


@leaf
def _place(elements: np.ndarray, cliques: np.ndarray, tally: Record) -> tuple[int, int, int]:
    """Name a clique for each new element, a free one if it can.

    Returns the cliques, members and front entries that the pools must hold, with the rest added.
    """
    dof = len(tally.product)
    count, members, fronts = tally.cliques, tally.members_used, tally.fronts_used
    for element in elements:
        element.name = NONE
        if element.pivots > 0:
            size_class, capacity = _capacity(element.pivots + element.size)
            element.name = tally.first_free[size_class]
            if element.name != NONE:
                tally.first_free[size_class] = cliques[element.name].next_listed
                continue
            element.name = count
            count += 1
            members += capacity
            fronts += (dof * capacity + 1) ** 2
    return count, members, fronts


@leaf
def _empty_pools(tally: Record) -> None:
    """When no clique is left. Free storage serves only its own size, so it would else pile up."""
    tally.cliques = tally.members_used = tally.fronts_used = 0
    for size_class in range(len(tally.first_free)):
        tally.first_free[size_class] = NONE


@leaf
def _allocate(clique: Record, size: int, tally: Record) -> None:
    """Give a new clique storage of its own."""
    clique.size_class, capacity = _capacity(size)
    clique.members = tally.members_used
    clique.front = tally.fronts_used
    tally.members_used += capacity
    tally.fronts_used += (len(tally.product) * capacity + 1) ** 2
    tally.cliques += 1


@leaf
def _measure_top(cliques: np.ndarray, edges: np.ndarray, tally: Record) -> tuple[int, int, int]:
    """Upper bounds on the top's poses, elements and members of elements."""
    poses, elements, members = tally.poses - tally.factored, 0, 0
    index, row = tally.first_doomed, tally.first_waiting
    while True:
        while row != NONE:
            elements += 1
            members += 2
            row = edges[row].next_in_clique
        if index == NONE:
            return poses, elements, members
        clique = cliques[index]
        poses += clique.pivots
        child = clique.first_child
        while child != NONE:
            elements += 1
            members += cliques[child].size
            child = cliques[child].next_sibling
        index, row = clique.next_listed, clique.first_edge


@leaf
def _list_poses(
    variables: np.ndarray, poses: np.ndarray, cliques: np.ndarray, pool: np.ndarray, tally: Record
) -> None:
    count, index = 0, tally.first_doomed
    while index != NONE:
        clique = cliques[index]
        for place in range(clique.members, clique.members + clique.pivots):
            variables[count].pose = pool[place]
            count += 1
        index = clique.next_listed
    for name in range(tally.factored, tally.poses):
        variables[count].pose = name
        count += 1
    for slot in range(count):
        poses[variables[slot].pose].slot = slot


@leaf
def _put_newest_last(variables: np.ndarray, poses: np.ndarray, tally: Record, level: int) -> None:
    for variable in variables:
        newest = (
            variable.pose >= tally.poses - NEWEST or poses[variable.pose].recent > tally.version
        )
        variable.level = level * newest


@leaf
def _products(elements: np.ndarray) -> float:
    """Roughly how many of two blocks it takes to eliminate these cliques."""
    total = 0.0
    for element in elements:
        total += element.pivots * float(element.pivots + element.size) ** 2
    return total


@inner
def _order_top(
    state: State,
    variables: np.ndarray,
    elements: np.ndarray,
    given: int,
    members: np.ndarray,
    used: int,
) -> tuple[int, np.ndarray]:
    """By minimum degree, or within a nested dissection if that is cheaper."""
    poses, tally, count = state.poses, state.tally[0], (len(variables) - 2) // 3
    total, plain = given, 0.0
    for attempt in range(3):
        highest = wide(LEVELS + 1 if attempt == 1 else 1)
        _put_newest_last(variables[:count], poses, tally, highest)
        if attempt == 1:
            dissect(variables[:count], elements[:given], members, used)
        total, members = order(variables, count, elements, given, members, used, highest)
        cost = _products(elements[given:total])
        if count < WORTH_DISSECTING[0] or cost < max(WORTH_DISSECTING[1] * count**1.5, plain):
            break
        plain = cost
    return total, members


@leaf
def _list_edges(
    elements: np.ndarray,
    members: np.ndarray,
    count: int,
    row: int,
    edges: np.ndarray,
    poses: np.ndarray,
) -> int:
    """Make an element of each edge in a list that still has weight. Each takes two members."""
    while row != NONE:
        edge = edges[row]
        edge.waiting = False
        edge.clique = NONE
        edge.applied = 0.0
        if edge.weight > 0:
            element = elements[count]
            element.name = row
            element.start = 2 * count
            element.size = 1 if edge.source == WORLD else 2
            members[2 * count] = poses[edge.target].slot
            members[2 * count + 1] = poses[edge.source].slot
            count += 1
        row = edge.next_in_clique
    return count


@inner
def _dismantle(state: State, elements: np.ndarray, members: np.ndarray) -> tuple[int, int, int]:
    """Free the doomed cliques, and list what they held: edges first, then surviving children.

    Returns the number of edges, of elements and of members.
    """
    poses, edges, cliques, pool, tally = (
        state.poses,
        state.edges,
        state.cliques,
        state.members,
        state.tally[0],
    )
    edge_count = _list_edges(elements, members, wide(0), tally.first_waiting, edges, poses)
    index = tally.first_doomed
    while index != NONE:
        first = wide(cliques[index].first_edge)
        edge_count = _list_edges(elements, members, edge_count, first, edges, poses)
        index = cliques[index].next_listed
    count, used, index = edge_count, 2 * edge_count, tally.first_doomed
    while index != NONE:
        clique = cliques[index]
        name = clique.first_child
        while name != NONE:
            child = cliques[name]
            if not child.doomed:
                element = elements[count]
                element.name = name
                element.start = used
                element.size = child.size - child.pivots
                for place in range(child.members + child.pivots, child.members + child.size):
                    members[used] = poses[pool[place]].slot
                    used += 1
                count += 1
            name = child.next_sibling
        following = clique.next_listed
        clique.next_listed = tally.first_free[clique.size_class]
        tally.first_free[clique.size_class] = index
        index = following
    tally.first_doomed = NONE
    tally.first_waiting = NONE
    return edge_count, count, used


@leaf
def _fill(
    clique: Record,
    element: Record,
    members: np.ndarray,
    variables: np.ndarray,
    pool: np.ndarray,
    poses: np.ndarray,
) -> None:
    """Make a clique of an element that the ordering formed."""
    clique.size = element.pivots + element.size
    clique.pivots = element.pivots
    clique.parent = NONE
    clique.first_child = NONE
    clique.first_edge = NONE
    clique.solved = NONE
    clique.doomed = False
    clique.unswept = True
    for slot in range(clique.size):
        name = variables[members[element.start - element.pivots + slot]].pose
        pool[clique.members + slot] = name
        if slot < clique.pivots:
            poses[name].clique = element.name


@leaf
def _link(elements: np.ndarray, edge_count: int, edges: np.ndarray, cliques: np.ndarray) -> None:
    """Hang each edge and clique on the clique that swallowed its element."""
    for place in range(len(elements)):
        element = elements[place]
        if element.parent == NONE or element.name == NONE:
            continue
        heir = elements[element.parent]
        while heir.name == NONE:
            heir = elements[heir.parent]
        owner = heir.name
        parent = cliques[owner]
        if place < edge_count:
            edge = edges[element.name]
            edge.clique = owner
            edge.next_in_clique = parent.first_edge
            parent.first_edge = element.name
        else:
            child = cliques[element.name]
            child.parent = owner
            child.next_sibling = parent.first_child
            parent.first_child = element.name


@inner
def rebuild_top(state: State) -> None:
    """Order the doomed cliques' poses and the tail afresh, and leave the new `state.sequence`."""
    poses, edges, pool, tally = state.poses, state.edges, state.members, state.tally[0]
    count, most_elements, most_members = _measure_top(state.cliques, edges, tally)
    variables = np.empty(3 * count + 2, VARIABLE)
    elements = np.empty(most_elements + count, ELEMENT)
    members = np.empty(most_members + 8 * count, np.int32)
    _list_poses(variables, poses, state.cliques, pool, tally)
    tally.factored = tally.poses
    edge_count, given, used = _dismantle(state, elements, members)
    if count == tally.poses - 1:
        _empty_pools(tally)
    total, members = _order_top(state, variables, elements, given, members, used)
    clique_count, member_count, entries = _place(elements[given:total], state.cliques, tally)
    cliques = state.cliques = enlarged(state.cliques, tally.cliques, clique_count)
    pool = state.members = enlarged(pool, tally.members_used, member_count)
    state.fronts = enlarged(state.fronts, tally.fronts_used, entries)
    sequence, length = np.empty(total - given, np.int32), 0
    tally.widest *= 0.99
    for place in range(given, total):
        if elements[place].name == NONE:
            continue
        sequence[length] = elements[place].name
        length += 1
        clique = cliques[elements[place].name]
        if elements[place].name == tally.cliques:
            _allocate(clique, elements[place].pivots + elements[place].size, tally)
        _fill(clique, elements[place], members, variables, pool, poses)
        tally.clock += 1
        clique.born = tally.clock
        tally.widest = max(tally.widest, clique.size)
        first = poses[pool[clique.members]]
        if clique.size == clique.pivots and not first.unswept:
            first.unswept = True
            first.next_unswept = tally.first_unswept
            tally.first_unswept = pool[clique.members]
    _link(elements[:total], edge_count, edges, cliques)
    state.sequence = sequence[:length]
    dof = len(tally.product)
    state.work = enlarged(state.work, wide(0), dof * (dof * int(tally.widest) + 1))
