"""From a list of problems to one diagnostic status."""

from __future__ import annotations

from typing import NamedTuple

from robust_backend.stream.status import OK, Status

Problem = tuple[int, str]  # a level and a sentence without its full stop


class Findings(NamedTuple):
    """What one check of the node found. `otherwise` is its message when nothing is wrong."""

    name: str
    problems: list[Problem]
    otherwise: str
    values: dict[str, str]

    def status(self) -> Status:
        """At the level of the worst problem, naming each once."""
        level = max((level for level, _ in self.problems), default=OK)
        message = ". ".join(dict.fromkeys(text for _, text in self.problems))
        return Status(level, self.name, message or self.otherwise, self.values)
