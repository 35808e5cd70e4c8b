"""From a `pose_query` to a question about keyframes, which the solving half can answer."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from robust_backend.errors import InputError
from robust_backend.geometry.poses import IDENTITY, Pose
from robust_backend.stream.fields import read_stamp
from robust_backend.stream.intake.closures import AMBIGUOUS, is_ambiguous
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.log.track import Place
from robust_backend.stream.names import Name, parse_name
from robust_backend.stream.topics import QUERY

PATIENCE = 1.0  # seconds that a query waits for a pose, which comes on another topic


class End(NamedTuple):
    """A pose at an offset from a keyframe, which while localising may be of the stored map."""

    id: int
    offset: Pose = IDENTITY
    stored: bool = False


class Question(NamedTuple):
    """Where is one pose, as seen from another? None stands for the map."""

    stamp: int
    names: tuple[str, str]
    parent: End | None
    child: End | None


class _NotYet(InputError):
    """The pose may still come."""


class Questions:
    """Holds the queries that came before their poses, for a short while."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, int, tuple[str, str]]] = deque()

    def receive(self, ledger: Ledger, message: Any) -> Iterator[Question]:
        stamp = read_stamp(message.header.stamp)
        names = message.header.frame_id, message.child_frame_id
        try:
            yield _question(ledger, stamp, names)
        except InputError as error:
            if isinstance(error, _NotYet) and len(self._waiting) < ledger.settings.max_waiting:
                self._waiting.append((time.monotonic() + PATIENCE, stamp, names))
            else:
                ledger.tally.refuse(QUERY.role, *names, "no such pose", str(error))

    def retry(self, ledger: Ledger, patient: bool = True) -> Iterator[Question]:
        """In order, as far as their poses have come or their time is up."""
        while self._waiting:
            deadline, stamp, names = self._waiting[0]
            try:
                yield _question(ledger, stamp, names)
            except InputError as error:
                if patient and isinstance(error, _NotYet) and time.monotonic() < deadline:
                    return
                ledger.tally.refuse(QUERY.role, *names, "no such pose", str(error))
            self._waiting.popleft()


def _question(ledger: Ledger, stamp: int, names: tuple[str, str]) -> Question:
    child = _end(ledger, names[1], prefer_stored=False)
    parent = _end(ledger, names[0], prefer_stored=child is not None)
    if parent is None and child is None:
        raise InputError("both names are the map's")
    return Question(stamp, names, parent, child)


def _end(ledger: Ledger, text: str, prefer_stored: bool) -> End | None:
    """While localising, both the stored map and this run may have a pose of that name."""
    if text.strip().removeprefix("/") in ("map", ledger.settings.map_frame):
        return None
    name = parse_name(text, ledger.settings.robots)
    stored = ledger.stored_place(name)
    if stored is not None and (prefer_stored or name.id not in ledger.keyframes):
        return End(stored.keyframe.id, stored.offset, stored=True)
    place = _place(ledger, name)
    if place is None:
        raise _NotYet(f"{text.strip()} has not come")
    return End(place.keyframe.id, place.offset)


def _place(ledger: Ledger, name: Name) -> Place | None:
    if is_ambiguous(ledger, name):
        raise InputError(AMBIGUOUS)
    if name.stamp is None:
        return ledger.place(name)
    track = ledger.tracks[name.robot]
    stamp = track.time_of_name(name.stamp)
    return ledger.place(name._replace(stamp=stamp)) or track.place_ahead(stamp)
