"""ROS parameters, generated from the settings classes."""

from __future__ import annotations

import dataclasses
import sys
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from robust_backend.config import Config
from robust_backend.errors import InputError
from robust_backend.ros.settings import ALL_SETTINGS
from robust_backend.settings import (
    KEYS_OF_ROS,
    build,
    convert_settings,
    describe_unknown_key,
    read_settings,
)

T = TypeVar("T")

_FIELDS = {field.name: field for cls in ALL_SETTINGS for field in dataclasses.fields(cls)}
_LIVE = {field.name for field in dataclasses.fields(Config)} - {"planar"}
_LARGEST_INTEGER = 2**63 - 1


class NodeParameters:
    """Declares every setting on a node, and checks each later change.

    Parameters are typed dynamically and converted as the YAML reader converts them, so that `3`
    serves where `3.0` is expected. `given` holds values that outrank the node's overrides.
    """

    def __init__(self, node: Node, given: Mapping[str, Any]) -> None:
        self._complaints = [
            describe_unknown(key)
            for key in overrides_of(node)
            if key not in _FIELDS and key.partition(".")[0] not in KEYS_OF_ROS
        ]
        self._values = _checked({}, list(_given_to(node)), given)
        self._on_change: Callable[[Config], None] | None = None
        self._node = node
        for name, field in _FIELDS.items():
            value = _parameter_value(self._values.get(name, field.default))
            node.declare_parameter(name, value, _descriptor(field), ignore_override=True)
        node.add_on_set_parameters_callback(self._set)

    def get(self, cls: type[T]) -> T:
        """The present values, as one of the settings classes."""
        return build(cls, self._values)

    def lock(self, on_change: Callable[[Config], None]) -> None:
        """From now on only the robustness settings may change, and `on_change` gets them."""
        self._on_change = on_change

    def unlock(self) -> None:
        self._on_change = None

    def expect_from(self, files: Iterable[str]) -> None:
        """Notice files whose section has the wrong name or namespace: ROS skips it in silence."""
        for file in files:
            try:
                meant = read_settings(ALL_SETTINGS, file)
            except InputError:
                continue  # ROS has read it, so it is a file for several nodes
            if meant and not meant.keys() & {*overrides_of(self._node), *self._values}:
                name = self._node.get_fully_qualified_name()
                self._complaints.append(f"{file} has no section for {name}: name it so, or `/**`")

    def complaints(self) -> list[str]:
        """A sentence for each key that was given and means nothing to the node."""
        unused = [
            f"{key!r} has no effect: it must name a topic in full, after remapping"
            for key in overrides_of(self._node)
            if key.startswith("qos_overrides.") and not self._node.has_parameter(key)
        ]
        return self._complaints + unused

    def _set(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        ours = [parameter for parameter in parameters if parameter.name in _FIELDS]
        try:
            self._change(ours)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _change(self, parameters: Sequence[Parameter]) -> None:
        for parameter in parameters:
            if parameter.value is None:
                raise InputError(f"{parameter.name} needs a value")
        values = _checked(self._values, parameters, {})
        changed = {
            key for key in values if values[key] != self._values.get(key, _FIELDS[key].default)
        }
        if self._on_change is not None and changed - _LIVE:
            raise InputError(
                f"{min(changed - _LIVE)} is fixed while the node is configured: restart it, or "
                "deactivate it and clean it up first"
            )
        self._values = values
        if self._on_change is not None and changed:
            self._on_change(self.get(Config))


def describe_unknown(key: str) -> str:
    return describe_unknown_key(key, _FIELDS)


def overrides_of(node: Node) -> Collection[str]:
    """The keys that the node was started with, as far as rclpy shows them: it has no public way."""
    return getattr(node, "_parameter_overrides", ())


def _given_to(node: Node) -> Iterator[Parameter]:
    """The settings that the node was started with, before any range is checked."""
    for name in _FIELDS:
        parameter = node.declare_parameter(name, None, ParameterDescriptor(dynamic_typing=True))
        node.undeclare_parameter(name)
        if parameter.value is not None:
            yield parameter


def _checked(
    values: Mapping[str, Any], parameters: Sequence[Parameter], given: Mapping[str, Any]
) -> dict[str, Any]:
    texts = {parameter.name: _text(parameter.value) for parameter in parameters}
    merged = {**values, **convert_settings(ALL_SETTINGS, texts, "parameters"), **given}
    for cls in ALL_SETTINGS:
        build(cls, merged)
    return merged


def _text(value: Any) -> str | list[str]:
    if isinstance(value, (list, tuple, array)):
        return [str(item) for item in value]
    return "" if value is None else str(value)


def _parameter_value(value: Any) -> Any:
    """ROS has no type for an empty list, so empty text stands for it."""
    return (list(value) or "") if isinstance(value, tuple) else value


def _descriptor(field: dataclasses.Field[Any]) -> ParameterDescriptor:
    choices, low, high = (field.metadata[key] for key in ("choices", "minimum", "maximum"))
    constraints = [f"One of: {', '.join(map(str, choices))}."] if choices else []
    if field.name not in _LIVE:
        constraints.append("Fixed while the node is configured.")
    descriptor = ParameterDescriptor(
        description=field.metadata["description"],
        additional_constraints=" ".join(constraints),
        dynamic_typing=True,
    )
    if low is None and high is None:
        return descriptor
    kind: Any = type(field.default)
    largest = _LARGEST_INTEGER if kind is int else sys.float_info.max
    limits = {
        "from_value": kind(-largest if low is None else low),
        "to_value": kind(largest if high is None else high),
    }
    if kind is int:
        descriptor.integer_range = [IntegerRange(**limits)]
    else:
        descriptor.floating_point_range = [FloatingPointRange(**limits)]
    return descriptor
