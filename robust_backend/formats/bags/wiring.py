"""Which of a bag's topics feed which inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from robust_backend.errors import InputError
from robust_backend.formats.bags.reader import Bag
from robust_backend.stream.names import is_name
from robust_backend.stream.settings import GRAPH_TYPES, StreamConfig
from robust_backend.stream.topics import (
    CLOSURE_ROLES,
    GRAPH_ROLES,
    ODOMETRY_TYPE,
    QUERY,
    REFERENCE_TYPES,
    Input,
    inputs,
)

LEAVE_OUT = "none"
_NAMED_CONSTRAINTS = ("odometry_edge", "trusted_closure", "vetoed_closure")
_FRONT_ENDS = {name: kind for kind, roles in GRAPH_TYPES.items() for name in roles.values()}
_OWN_OUTPUTS = "/robust_backend/"
_OUTPUT_NAMES = ("edge_events", "keyframes", "moved_keyframes", "pose_answer")  # of a renamed node

Choices = Mapping[str, Sequence[str]]
"""For a role, the topics that the user named: `TOPIC`, `ROBOT=TOPIC` or `none`."""


class Wiring(NamedTuple):
    """The settings that the bag and the choices imply, and the input for each topic in use."""

    settings: StreamConfig
    inputs: dict[str, Input]


def wire(bag: Bag, settings: StreamConfig, choices: Choices) -> Wiring:
    """Take the topics that were named, and find the others where there is only one choice."""
    switches = {
        f"use_{role}": LEAVE_OUT not in choices[role]
        for role in REFERENCE_TYPES
        if choices.get(role)
    }
    finder = _Finder(bag, settings, choices)
    settings = replace(settings, graph_type=finder.graph_type(), **switches)  # type: ignore[arg-type]
    if settings.keyframe_source == "auto" and set(choices.get("odometry_edge", ())) - {LEAVE_OUT}:
        settings = replace(settings, keyframe_source="odometry_edge")
    wired: dict[str, Input] = {}
    # `odom` comes last, because it is optional where a front-end picks the keyframes.
    for wanted in sorted(inputs(settings), key=lambda each: each.role == "odom"):
        has_edges = any(
            _gives_edges(each) and each.robot == wanted.robot for each in wired.values()
        )
        for topic in finder.topics(wanted, optional=wanted.role == "odom" and has_edges):
            wired[topic] = wanted
    if not any(each.role == "odom" or _gives_edges(each) for each in wired.values()):
        raise finder.error("found no odometry; name it with --odom or --odometry-edge")
    return Wiring(settings, wired)


def left_out(bag: Bag, wiring: Wiring, choices: Choices) -> list[str]:
    """Notes on inputs that were not found or not switched on, unless the user chose so."""
    notes = []
    roles = {each.role for each in wiring.inputs.values()}
    if not roles & {"loop_closure", "trusted_closure", "graph"} and not choices.get("loop_closure"):
        notes.append("found no topic of closures: a nav_msgs/Odometry whose frames name poses")
    for role, kind in REFERENCE_TYPES.items():
        topics = [topic for topic, entry in bag.topics.items() if entry.type == kind]
        topics = [topic for topic in topics if topic not in wiring.inputs]
        if topics and role not in roles and not choices.get(role):
            notes.append(f"not used without {_option(role)}: {', '.join(topics)}")
    return notes


def _gives_edges(wanted: Input) -> bool:
    return wanted.role in ("odometry_edge", *GRAPH_ROLES)


def _flag(role: str) -> str:
    return "graph" if role == "graph_event" else role


class _Finder:
    def __init__(self, bag: Bag, settings: StreamConfig, choices: Choices) -> None:
        self._bag = bag
        self._topics = bag.topics
        self._settings = settings
        self._chosen = {
            role: [self._parse(role, text) for text in texts] for role, texts in choices.items()
        }
        self._taken = {topic for chosen in self._chosen.values() for _, topic in chosen}
        self._roles = {
            topic: self._odometry_role(topic)
            for topic, entry in self._topics.items()
            if entry.type == ODOMETRY_TYPE and topic not in self._taken
        }

    def graph_type(self) -> str:
        """The front-end whose graph was named, or is the only one there."""
        named = [topic for _, topic in self._chosen.get("graph", ())]
        others = self._chosen.get("odometry_edge") or self._settings.keyframe_source == "odom"
        if not named and (others or self._settings.graph_type != "none"):
            return self._settings.graph_type
        types = {self._topics[each].type for each in named or self._topics if each != LEAVE_OUT}
        kinds = {_FRONT_ENDS[name] for name in types if name in _FRONT_ENDS}
        if len(kinds) > 1 or (named and not types <= _FRONT_ENDS.keys()):
            raise self.error("choose the graph messages of one front-end with --graph")
        return kinds.pop() if kinds else "none"

    def topics(self, wanted: Input, *, optional: bool) -> list[str]:
        """The topics for one input."""
        flag = _flag(wanted.role)
        chosen = [
            topic for robot, topic in self._chosen.get(flag, ()) if robot in (wanted.robot, None)
        ]
        found = [topic for topic in self._topics if self._fits(topic, wanted)]
        if chosen:
            named = [topic for topic in chosen if topic != LEAVE_OUT]
            fitting = [topic for topic in named if self._topics[topic].type == wanted.type]
            if flag != "graph" and fitting != named:
                raise self.error(f"{_option(flag)} needs a topic of type {wanted.type}")
            if fitting or named != chosen:
                return fitting
            # A front-end with two topics was named by one of them. Prefer the other beside it.
            spaces = {topic.rpartition("/")[0] for topic in named}
            found = [topic for topic in found if topic.rpartition("/")[0] in spaces] or found
        if len(found) > 1 and not optional:
            unnamed = wanted.role == "odom" and not self._settings.robots
            hint = (
                "; if they are different robots, name them with --set robots=A,B" if unnamed else ""
            )
            raise InputError(
                f"{self._bag.name}: several topics could be {wanted.topic}; choose with "
                f"{_option(flag)}: {self._listing(found)}{hint}"
            )
        if not found and wanted.role in REFERENCE_TYPES and self._settings.robot_count == 1:
            raise self.error(f"use_{wanted.role} is set, but no topic has type {wanted.type}")
        return found if len(found) == 1 else []

    def error(self, problem: str) -> InputError:
        """A problem, with what the bag holds."""
        notes = "".join(f"; {note}" for note in self._bag.notes)
        held = self._listing(list(self._topics)) or "no messages"
        return InputError(f"{self._bag.name}: {problem}; the bag has {held}{notes}")

    def _parse(self, role: str, text: str) -> tuple[int | None, str]:
        """A robot, or None for all, and a topic of the bag."""
        robot, _, name = text.rpartition("=")
        robots = self._settings.robots
        topic = name if name in (*self._topics, LEAVE_OUT) else f"/{name}"
        if topic not in (*self._topics, LEAVE_OUT):
            raise self.error(f"{_option(role)} {name}: no messages on such a topic")
        if role in CLOSURE_ROLES or (not robot and (len(robots) < 2 or topic == LEAVE_OUT)):
            return None, topic
        if robot not in robots:
            raise InputError(f"{_option(role)} needs ROBOT=TOPIC, with a robot of {list(robots)}")
        return robots.index(robot), topic

    def _fits(self, topic: str, wanted: Input) -> bool:
        if self._topics[topic].type != wanted.type or topic in self._taken:
            return False
        if wanted.role == "tf_static":
            return topic.endswith("tf_static")
        if wanted.role == "initialpose" and not topic.endswith("initialpose"):
            return False
        if wanted.type == ODOMETRY_TYPE and self._roles[topic] != wanted.role:
            return False
        robots = self._settings.robots
        shared = wanted.role in CLOSURE_ROLES or len(robots) < 2
        return shared or f"/{robots[wanted.robot]}/" in f"/{topic}"

    def _odometry_role(self, topic: str) -> str | None:
        """Constraints are told from pose streams by their frames, which name poses."""
        space, _, name = topic.rpartition("/")
        if name in (*_NAMED_CONSTRAINTS, "loop_closure"):
            return name
        is_answer = name == "candidates" and any(
            f"{space}/{each}" in self._topics for each in _OUTPUT_NAMES
        )
        if _OWN_OUTPUTS in topic or is_answer or name in (QUERY.topic, "pose_answer"):
            return None
        for _, _, first in self._bag.messages([topic]):
            if is_name(first.header.frame_id) and is_name(first.child_frame_id):
                return "loop_closure"
            break
        return "odom"

    def _listing(self, topics: Sequence[str]) -> str:
        entries = ((topic, *self._topics[topic]) for topic in topics)
        return ", ".join(f"{topic} ({count} {kind})" for topic, kind, count in entries)


def _option(role: str) -> str:
    return "--" + role.replace("_", "-")
