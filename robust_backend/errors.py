"""The one family of exceptions that the package raises."""

from types import UnionType


class BackendError(Exception):
    """Something went wrong, and the message says what in one line."""


class InputError(BackendError, ValueError):
    """A file, a setting or an argument cannot be used."""


def check_type(name: str, value: object, kind: type | UnionType, words: str) -> None:
    """Refuse an argument that is not of a type, which `words` describe."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {words}, not {type(value).__name__}")
