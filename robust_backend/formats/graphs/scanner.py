"""A compiled short cut through large graph files.

It takes only plainly written records, and gives exactly the numbers that `float` would. A block
with anything else in it goes to the general parser, which also words the error messages.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit, types

_NEWLINE, _TAB, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _CAPITAL_E = b"\n\t +-.09eE"
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # these are all exact
_EXACT_LIMIT = 2.0**53
_LARGEST_ID = np.uint64(2**64 - 1)
_FAILED = -1

# Python's own conversion: (text, where to note its end, overflow exception) -> float.
_string_to_double: Any = types.ExternalFunction(
    "PyOS_string_to_double", types.float64(types.uintp, types.uintp, types.uintp)
)


def scan(text: bytes, tag: str, ids: int, values: int) -> tuple[np.ndarray, ...]:
    """The plain records of one tag in whole lines: their line offsets, ids and values."""
    room = len(text) // (len(tag) + 2 * (ids + values)) + 1
    table = np.empty(room, np.int64), np.empty((room, ids), np.uint64), np.empty((room, values))
    count = _scan(np.frombuffer(text, np.uint8), np.frombuffer(tag.encode(), np.uint8), *table)
    return tuple(column[:count].copy() for column in table)


@njit
def _scan(
    text: np.ndarray, tag: np.ndarray, lines: np.ndarray, ids: np.ndarray, values: np.ndarray
) -> int:
    """Fill the tables, and return how many rows. Every loop stops at the text's last newline."""
    count = line = start = 0
    ending = np.zeros(1, np.uintp)
    while start < len(text):
        at = _after_tag(text, start, tag)
        for column in range(ids.shape[1]):
            if at != _FAILED:
                at, ids[count, column] = _read_id(text, _after_blanks(text, at))
        for column in range(values.shape[1]):
            if at != _FAILED:
                at, values[count, column] = _read_number(text, _after_blanks(text, at), ending)
        if at != _FAILED and text[_after_blanks(text, at)] == _NEWLINE:
            lines[count] = line
            count += 1
        start = max(start, at)
        while text[start] != _NEWLINE:
            start += 1
        start += 1
        line += 1
    return count


with suppress(RuntimeError):  # where no folder is writable, each start compiles
    _scan = njit(cache=True)(_scan.py_func)


@njit
def _ends_word(letter: int) -> bool:
    return (letter == _SPACE) | (letter == _NEWLINE) | (letter == _TAB)


@njit
def _after_blanks(text: np.ndarray, at: int) -> int:
    while text[at] == _SPACE or text[at] == _TAB:
        at += 1
    return at


@njit
def _after_tag(text: np.ndarray, at: int, tag: np.ndarray) -> int:
    for letter in tag:
        if text[at] != letter:
            return _FAILED
        at += 1
    return at if _ends_word(text[at]) else _FAILED


@njit
def _read_id(text: np.ndarray, start: int) -> tuple[int, np.uint64]:
    at, value, ten = start, np.uint64(0), np.uint64(10)
    while _ZERO <= text[at] <= _NINE:
        digit = np.uint64(text[at] - _ZERO)
        if value > (_LARGEST_ID - digit) // ten:
            return _FAILED, value
        value = value * ten + digit
        at += 1
    return (at if at > start and _ends_word(text[at]) else _FAILED), value


@njit
def _read_digits(text: np.ndarray, at: int, value: float) -> tuple[int, float]:
    """Append digits to a whole number, which is exact while it is below 2^53."""
    while _ZERO <= text[at] <= _NINE:
        value = 10 * value + (text[at] - _ZERO)
        at += 1
    return at, value


@njit
def _read_sign(text: np.ndarray, at: int) -> tuple[int, float]:
    negative = text[at] == _MINUS
    return at + (negative | (text[at] == _PLUS)), (-1.0 if negative else 1.0)


@njit
def _read_number(text: np.ndarray, start: int, ending: np.ndarray) -> tuple[int, float]:
    first, sign = _read_sign(text, start)
    at, mantissa = _read_digits(text, first, 0.0)
    if at == first:
        return _FAILED, 0.0
    power = 0.0
    if text[at] == _POINT:
        first = at + 1
        at, mantissa = _read_digits(text, first, mantissa)
        power = first - at
    if text[at] == _E or text[at] == _CAPITAL_E:
        first, exponent_sign = _read_sign(text, at + 1)
        at, exponent = _read_digits(text, first, 0.0)
        if at == first:
            return _FAILED, 0.0
        power += exponent_sign * exponent
    if not _ends_word(text[at]):
        return _FAILED, 0.0
    if mantissa >= _EXACT_LIMIT or abs(power) >= len(_POWERS_OF_TEN):
        address = text.ctypes.data + np.uintp(start)
        return at, _string_to_double(address, ending.ctypes.data, np.uintp(0))
    # One operation on two exact numbers rounds correctly.
    scale = _POWERS_OF_TEN[int(abs(power))]
    return at, sign * (mantissa / scale if power < 0 else mantissa * scale)
