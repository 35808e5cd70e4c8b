"""The clique tree: marking what a change invalidates, and rebuilding only that top."""

from __future__ import annotations

import numpy as np

from robust_backend.solver.dissection import LEVELS, dissect
from robust_backend.solver.jit import Record, inner, leaf, wide
from robust_backend.solver.ordering import ELEMENT, VARIABLE, enlarged, order, postorder
from robust_backend.solver.tables import NONE, WORLD, State

NEWEST = 12  # poses kept at the root, where the next edges are likely to land
# Dissection is tried on a top of n poses if n is the first number or more, and eliminating it takes
# the second times n^1.5 products of blocks, which is more than a planar graph needs.
WORTH_DISSECTING = 256, 30.0


@leaf
def mark_path(cliques: np.ndarray, workspace: Record, index: int) -> None:
    """Mark a clique and its ancestors for re-elimination."""
    while index != NONE and not cliques[index].marked:
        clique = cliques[index]
        clique.marked = True
        clique.next_listed = workspace.first_marked
        workspace.first_marked = index
        index = clique.parent


@leaf
def _anticipate(poses: np.ndarray, cliques: np.ndarray, workspace: Record, index: int) -> None:
    """In a run of closures, bring the poses that the next ones will reach to the root.

    Those then touch only a small clique. This pays in proportion to the width of the fronts.
    """
    stride = index - workspace.revisited
    if stride == 0:
        return
    workspace.revisited = index
    workspace.run_length = workspace.run_length + 1 if abs(stride) <= 2 else 0
    pose = poses[index]
    if pose.recent > workspace.version:
        pose.recent = workspace.version + 2
        return
    reach = int(min(0.25 * workspace.widest, workspace.run_length))
    for step in range(reach + 1):
        neighbour = min(max(index + (step if stride > 0 else -step), 1), workspace.poses - 1)
        poses[neighbour].recent = workspace.version + 2 + 2 * step
        mark_path(cliques, workspace, wide(poses[neighbour].clique))


@inner
def set_weight(state: State, row: int, weight: float) -> None:
    """Add, reweight or, at 0, drop an edge. It takes effect at the next factorisation."""
    poses, cliques, workspace, edge = (
        state.poses,
        state.cliques,
        state.workspace[0],
        state.edges[row],
    )
    edge.weight = weight
    if edge.clique != NONE:
        mark_path(cliques, workspace, wide(edge.clique))
    elif weight > 0 and not edge.waiting:
        edge.waiting = True
        edge.stale = True
        edge.next_in_clique = workspace.first_waiting
        workspace.first_waiting = row
        for end in range(1 if edge.source == WORLD else 0, 2):
            pose = poses[edge.target if end else edge.source]
            mark_path(cliques, workspace, wide(pose.clique))
            if not edge.linked:
                edge.next_end[end] = pose.first_end
                pose.first_end = 2 * row + end
        edge.linked = True
        if edge.source != WORLD and abs(edge.source - edge.target) > NEWEST:
            _anticipate(poses, cliques, workspace, wide(min(edge.source, edge.target)))


@leaf
def _capacity(size: int) -> tuple[int, int]:
    """The size class that holds `size` members, and how many it holds."""
    size_class, capacity = 0, 1
    while capacity < size:
        size_class += 1
        capacity += 1 + capacity // 8
    return size_class, capacity


@leaf
def _place(
    elements: np.ndarray, new: np.ndarray, cliques: np.ndarray, workspace: Record
) -> tuple[int, int, int]:
    """Name a clique for each `new` element, a free one if it can.

    Returns the cliques, members and front entries that the pools must hold, with the rest added.
    """
    dof = len(workspace.product)
    count, members, fronts = workspace.cliques, workspace.members_used, workspace.fronts_used
    for place in new:
        element = elements[place]
        element.name = NONE
        if element.pivots > 0:
            size_class, capacity = _capacity(element.pivots + element.size)
            element.name = workspace.first_free[size_class]
            if element.name != NONE:
                workspace.first_free[size_class] = cliques[element.name].next_listed
                continue
            element.name = count
            count += 1
            members += capacity
            fronts += (dof * capacity + 1) ** 2
    return count, members, fronts


@leaf
def _empty_pools(workspace: Record) -> None:
    """When no clique is left. Free storage serves only its own size, so it would else pile up."""
    workspace.cliques = workspace.members_used = workspace.fronts_used = 0
    for size_class in range(len(workspace.first_free)):
        workspace.first_free[size_class] = NONE


@leaf
def _allocate(clique: Record, size: int, workspace: Record) -> None:
    """Give a new clique storage of its own."""
    clique.size_class, capacity = _capacity(size)
    clique.members = workspace.members_used
    clique.front = workspace.fronts_used
    workspace.members_used += capacity
    workspace.fronts_used += (len(workspace.product) * capacity + 1) ** 2
    workspace.cliques += 1


@leaf
def _measure_top(cliques: np.ndarray, edges: np.ndarray, workspace: Record) -> tuple[int, int, int]:
    """Upper bounds on the top's poses, elements and members of elements."""
    poses, elements, members = workspace.poses - workspace.factored, 0, 0
    index, row = workspace.first_marked, workspace.first_waiting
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
    variables: np.ndarray,
    poses: np.ndarray,
    cliques: np.ndarray,
    pool: np.ndarray,
    workspace: Record,
) -> None:
    count, index = 0, workspace.first_marked
    while index != NONE:
        clique = cliques[index]
        for place in range(clique.members, clique.members + clique.pivots):
            variables[count].pose = pool[place]
            count += 1
        index = clique.next_listed
    for name in range(workspace.factored, workspace.poses):
        variables[count].pose = name
        count += 1
    for slot in range(count):
        poses[variables[slot].pose].slot = slot


@leaf
def _put_newest_last(
    variables: np.ndarray, poses: np.ndarray, workspace: Record, level: int
) -> None:
    for variable in variables:
        newest = (
            variable.pose >= workspace.poses - NEWEST
            or poses[variable.pose].recent > workspace.version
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
    """By minimum degree, or within a nested dissection if that is cheaper or asked for."""
    poses, workspace, count = state.poses, state.workspace[0], (len(variables) - 2) // 3
    total, plain = given, 0.0
    first, stop = (1, 2) if workspace.dissects else (0, 3)
    for attempt in range(first, stop):
        highest = wide(LEVELS + 1 if attempt == 1 else 1)
        _put_newest_last(variables[:count], poses, workspace, highest)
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
    """Free the marked cliques, and list what they held: edges first, then surviving children.

    Returns the number of edges, of elements and of members.
    """
    poses, edges, cliques, pool, workspace = (
        state.poses,
        state.edges,
        state.cliques,
        state.members,
        state.workspace[0],
    )
    edge_count = _list_edges(elements, members, wide(0), workspace.first_waiting, edges, poses)
    index = workspace.first_marked
    while index != NONE:
        first = wide(cliques[index].first_edge)
        edge_count = _list_edges(elements, members, edge_count, first, edges, poses)
        index = cliques[index].next_listed
    count, used, index = edge_count, 2 * edge_count, workspace.first_marked
    while index != NONE:
        clique = cliques[index]
        name = clique.first_child
        while name != NONE:
            child = cliques[name]
            if not child.marked:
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
        clique.next_listed = workspace.first_free[clique.size_class]
        workspace.first_free[clique.size_class] = index
        index = following
    workspace.first_marked = NONE
    workspace.first_waiting = NONE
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
    clique.marked = False
    clique.unswept = True
    for slot in range(clique.size):
        name = variables[members[element.start - element.pivots + slot]].pose
        pool[clique.members + slot] = name
        if slot < clique.pivots:
            poses[name].clique = element.name


@leaf
def _link(elements: np.ndarray, edge_count: int, edges: np.ndarray, cliques: np.ndarray) -> None:
    """Hang each edge and clique on the clique that absorbed its element."""
    for place in range(len(elements)):
        element = elements[place]
        if element.parent == NONE or element.name == NONE:
            continue
        ancestor = elements[element.parent]
        while ancestor.name == NONE:
            ancestor = elements[ancestor.parent]
        owner = ancestor.name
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
    """Order the marked cliques' poses and the tail afresh, and leave the new `state.sequence`."""
    poses, edges, pool, workspace = state.poses, state.edges, state.members, state.workspace[0]
    count, most_elements, most_members = _measure_top(state.cliques, edges, workspace)
    variables = np.empty(3 * count + 2, VARIABLE)
    elements = np.empty(most_elements + count, ELEMENT)
    members = np.empty(most_members + 8 * count, np.int32)
    _list_poses(variables, poses, state.cliques, pool, workspace)
    workspace.factored = workspace.poses
    edge_count, given, used = _dismantle(state, elements, members)
    if count == workspace.poses - 1:
        _empty_pools(workspace)
    total, members = _order_top(state, variables, elements, given, members, used)
    new = np.empty(total - given, np.int32)
    postorder(elements, given, new)
    clique_count, member_count, entries = _place(elements, new, state.cliques, workspace)
    cliques = state.cliques = enlarged(state.cliques, workspace.cliques, clique_count)
    pool = state.members = enlarged(pool, workspace.members_used, member_count)
    state.fronts = enlarged(state.fronts, workspace.fronts_used, entries)
    sequence, length = np.empty(total - given, np.int32), 0
    workspace.widest *= 0.99
    for place in new:
        if elements[place].name == NONE:
            continue
        sequence[length] = elements[place].name
        length += 1
        clique = cliques[elements[place].name]
        if elements[place].name == workspace.cliques:
            _allocate(clique, elements[place].pivots + elements[place].size, workspace)
        _fill(clique, elements[place], members, variables, pool, poses)
        workspace.clock += 1
        clique.born = workspace.clock
        workspace.widest = max(workspace.widest, clique.size)
        first = poses[pool[clique.members]]
        if clique.size == clique.pivots and not first.unswept:
            first.unswept = True
            first.next_unswept = workspace.first_unswept
            workspace.first_unswept = pool[clique.members]
    _link(elements[:total], edge_count, edges, cliques)
    state.sequence = sequence[:length]
    dof = len(workspace.product)
    state.work = enlarged(state.work, wide(0), dof * (dof * int(workspace.widest) + 1))
