"""From a list of problems to one diagnostic status."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from robust_backend.stream.status import OK, Status

Problem = tuple[int, str]  # a level and a sentence without its full stop


def summarise(
    name: str, problems: Sequence[Problem], otherwise: str, values: Mapping[str, str]
) -> Status:
    """A status at the level of the worst problem, that names them all."""
    level = max((level for level, _ in problems), default=OK)
    return Status(level, name, ". ".join(text for _, text in problems) or otherwise, dict(values))
