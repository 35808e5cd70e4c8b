"""A bounded room for inputs that came before their poses."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from typing import Generic, TypeVar

from robust_backend.stream.names import Name

Item = TypeVar("Item")


class WaitingRoom(Generic[Item]):
    """Each item has a ticket, and awaits one named pose."""

    def __init__(self, limit: int) -> None:
        self.items: dict[int, tuple[Item, Name]] = {}
        self._limit = limit
        self._by_id: dict[int | None, set[int]] = {}
        self._by_time: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def put(self, ticket: int, item: Item, awaited: Name) -> None:
        """Let an item wait."""
        self.items[ticket] = (item, awaited)
        if awaited.stamp is None:
            self._by_id.setdefault(awaited.id, set()).add(ticket)
        else:
            insort(self._by_time[awaited.robot], (awaited.stamp, ticket))

    def take(self, ticket: int) -> Item:
        """Remove an item."""
        item, awaited = self.items.pop(ticket)
        if awaited.stamp is None:
            self._by_id[awaited.id].remove(ticket)
            if not self._by_id[awaited.id]:
                del self._by_id[awaited.id]
        else:
            queue = self._by_time[awaited.robot]
            del queue[bisect_left(queue, (awaited.stamp, ticket))]
        return item

    def overflow(self) -> int | None:
        """The ticket that has waited longest, if there are too many."""
        return next(iter(self.items)) if len(self.items) > self._limit else None

    def awaiting_id(self, pose_id: int) -> list[int]:
        """The tickets that await a keyframe, oldest first."""
        return sorted(self._by_id.get(pose_id, ()))

    def awaiting_time(self, robot: int, until: int) -> list[int]:
        """The tickets that await a robot's pose at or before a time, earliest first."""
        queue = self._by_time[robot]
        return [ticket for _, ticket in queue[: bisect_left(queue, (until + 1,))]]
