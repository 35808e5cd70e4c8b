"""Settings from the node's YAML file and from `--set KEY=VALUE`.

Both sources are read as text, and each value is converted by its field's type. So `1e-3`, `"0.5"`
and `yes` mean the same in either, and a frame called `1` or `no` stays a name.
"""

from __future__ import annotations

import argparse
import dataclasses
import difflib
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from robust_backend.errors import InputError

NODE_NAME = "robust_backend"
MAX_FILE_BYTES = 1_000_000
_SECTION = "ros__parameters"
KEYS_OF_ROS = ("use_sim_time", "qos_overrides", "start_type_description_service")
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "off", "0"), False)
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number such as 0.5"}

T = TypeVar("T")


class _Entry(NamedTuple):
    place: str  # where the user wrote it, for messages
    key: str
    text: str | list[str]


def read_settings(
    classes: Sequence[type], path: str | Path | None = None, assignments: Iterable[str] = ()
) -> dict[str, Any]:
    """The values given for the fields of `classes`; an assignment overrides the file.

    Raises InputError, naming the place and the cause, for an unknown key or a bad value.
    """
    keys = [key for cls in classes for key in field_types(cls)]
    entries = [*_file_entries(Path(path), keys)] if path is not None else []
    entries += map(_assignment_entry, assignments)
    values = _convert_entries(classes, entries)
    for cls in classes:
        _validate(cls, values, {entry.key: entry.place for entry in entries})
    return values


def convert_settings(
    classes: Sequence[type], texts: Mapping[str, str | list[str]], place: str
) -> dict[str, Any]:
    """Texts as the types of their fields. Ranges are checked later, by `build`."""
    return _convert_entries(classes, (_Entry(place, key, text) for key, text in texts.items()))


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """An instance of a settings class from those of the values that it has a field for."""
    return cls(**{key: values[key] for key in field_types(cls) if key in values})


def field_types(cls: type) -> dict[str, Any]:
    """The type of each field of a settings class."""
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def describe_unknown_key(key: str, known: Iterable[str]) -> str:
    """A message for a key that is no setting, with the one that was probably meant."""
    guess = _nearest(key, known, cutoff=0.6)
    advice = f"did you mean {guess!r}?" if guess else "docs/parameters.md lists them all"
    return f"unknown setting {key!r}; {advice}"


def _nearest(key: str, known: Iterable[str], cutoff: float) -> str | None:
    word = key.rpartition(".")[2].lower()
    return next(iter(difflib.get_close_matches(word, list(known), 1, cutoff)), None)


def _convert_entries(classes: Sequence[type], entries: Iterable[_Entry]) -> dict[str, Any]:
    types = {key: kind for cls in classes for key, kind in field_types(cls).items()}
    choices = {f.name: f.metadata["choices"] for cls in classes for f in dataclasses.fields(cls)}
    values = {}
    for place, key, text in entries:
        if key.partition(".")[0] in KEYS_OF_ROS:
            continue
        if key not in types:
            raise InputError(f"{place}: {describe_unknown_key(key, types)}")
        if choices[key] and isinstance(text, str):
            text = text.lower()  # one of a few choices, so `Huber` can only mean `huber`
            if "true" in choices[key]:
                text = str(_BOOLEANS.get(text, text)).lower()
        try:
            values[key] = _convert(text, types[key])
        except ValueError as error:
            raise InputError(f"{place}: {key} must be {error}, not {text!r}") from None
    return values


def _validate(cls: type, values: Mapping[str, Any], places: Mapping[str, str]) -> None:
    """Let the class check the values, and point at the one that its complaint names first."""
    try:
        build(cls, values)
    except InputError as error:
        words = (word.strip("'\"`:,") for word in str(error).split())
        place = next((places[word] for word in words if word in places), "settings")
        raise InputError(f"{place}: {error}") from None


def _convert(text: str | list[str], kind: Any) -> Any:
    """The value of that type, or a ValueError that says what was expected."""
    if typing.get_origin(kind) is tuple:
        items = text if isinstance(text, list) else text.strip("[]").split(",")
        words = (item.strip(" '\"") for item in items)
        return tuple(_convert(word, typing.get_args(kind)[0]) for word in words if word)
    if isinstance(text, list):
        raise ValueError("a single value")
    try:
        if kind is bool:
            return _BOOLEANS[text.lower()]
        if kind is int and not float(text).is_integer():
            raise ValueError(text)
        return kind(float(text)) if kind in (int, float) else text
    except (KeyError, ValueError):
        raise ValueError(_EXPECTED[kind]) from None


def _assignment_entry(assignment: str) -> _Entry:
    key, equals, text = assignment.replace(":=", "=", 1).partition("=")
    if not equals:
        raise InputError(f"--set {assignment!r}: expected KEY=VALUE")
    return _Entry("--set", key.strip(), text.strip().strip("'\""))


def _file_entries(path: Path, known: Iterable[str]) -> Iterator[_Entry]:
    """This node's entries in a ROS parameter file, or those of a plain `key: value` file."""
    root = _parse(path)
    sections = list(_sections(root, ""))
    if not sections:
        yield from _entries(root, "")
        return
    ours = [name for name, _ in sections if name.endswith(f"/{NODE_NAME}")]
    named = {name for name in ours if "*" not in name}
    if len(named) > 1:
        raise InputError(f"{path}: it sets up several back-ends ({', '.join(sorted(named))})")
    shared = [name for name, _ in sections if name.endswith("*")]
    if len(sections) > 1 and not ours and not shared:
        found = ", ".join(name for name, _ in sections)
        raise InputError(f"{path}: no section for the node {NODE_NAME}, only for {found}")
    for name, section in sections:
        if name in ours or len(sections) == 1:
            yield from _entries(section, "")
        elif name in shared:  # it may hold other nodes' keys too: take ours and near misses
            yield from (e for e in _entries(section, "") if _nearest(e.key, known, cutoff=0.85))


def _parse(path: Path) -> yaml.Node | None:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a settings file may hold {MAX_FILE_BYTES:,} bytes at most")
        with path.open("rb") as stream:
            return yaml.compose(stream, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "a tab; use spaces" if "'\\t'" in str(error.problem) else error.problem
        context = f" ({error.context})" if error.context else ""
        if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
            context += "; the file holds no-break spaces, which YAML does not take for spaces"
        raise InputError(f"{path}:{line}: not valid YAML: {cause}{context}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path}: not UTF-8 text: {error.reason}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None


def _place(node: yaml.Node) -> str:
    return f"{node.start_mark.name}:{node.start_mark.line + 1}"


def _items(node: yaml.Node | None, depth: int) -> list[tuple[yaml.Node, yaml.Node]]:
    """The keys and values of a mapping, merged keys (`<<`) first. Nothing is an empty mapping."""
    if node is None or node.tag.endswith(":null"):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{_place(node)}: expected `key: value`, with a space after the colon")
    if depth > 16:
        raise InputError(f"{_place(node)}: nested too deeply")
    merged, own = [], {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{_place(key)}: a key must be a name")
        if key.value == "<<":
            parts = value.value if isinstance(value, yaml.SequenceNode) else [value]
            merged += [item for part in reversed(parts) for item in _items(part, depth + 1)]
        elif key.value in own:
            raise InputError(f"{_place(key)}: {key.value!r} is given twice")
        else:
            own[key.value] = key, value
    return merged + list(own.values())


def _sections(node: yaml.Node | None, name: str) -> Iterator[tuple[str, yaml.Node]]:
    """Each `ros__parameters` mapping, with the full name of the node that it is for."""
    items = _items(node, name.count("/"))
    for key, value in items:
        if key.value == _SECTION:
            yield name or "/**", value
        elif _nearest(key.value, [_SECTION], cutoff=0.8):
            raise InputError(f"{_place(key)}: {key.value!r} must be spelt {_SECTION!r}")
        elif isinstance(value, yaml.MappingNode):
            yield from _sections(value, f"{name}/{key.value.strip('/')}")
        elif any(other.value == _SECTION for other, _ in items):
            raise InputError(f"{_place(key)}: indent {key.value!r} under {_SECTION}")
        elif not name and any(_holds_section(other) for _, other in items):
            raise InputError(f"{_place(key)}: {key.value!r} is outside {_SECTION}")


def _holds_section(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and any(_sections(node, "/"))


def _entries(node: yaml.Node | None, prefix: str) -> Iterator[_Entry]:
    """The values of a mapping, with nested keys joined by dots as ROS joins them."""
    for key, value in _items(node, prefix.count(".")):
        name = prefix + key.value
        if isinstance(value, yaml.MappingNode):
            if name.strip("/") in (NODE_NAME, "**"):
                raise InputError(f"{_place(key)}: `{_SECTION}:` is missing under {name!r}")
            yield from _entries(value, f"{name}.")
        elif isinstance(value, yaml.ScalarNode):
            yield _Entry(_place(key), name, value.value.strip())
        else:
            yield _Entry(_place(key), name, [_text(item) for item in value.value])


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{_place(node)}: a list may hold only plain values")
    return str(node.value)


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="settings, in the node's own YAML file"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting, which overrides the file; may be repeated",
    )
