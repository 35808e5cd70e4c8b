"""The records of g2o, TORO and iSAM files, and a file split into one table for each tag."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robust_backend.errors import InputError
from robust_backend.formats.text import COMMENT_MARKS, parse_rows, quoted, read_blocks, split_row

_MATRIX_ENTRIES = {2: 6, 3: 21}  # by dimension


class Layout(NamedTuple):
    """What follows a tag: ids, then other numbers."""

    dimension: int
    ids: int
    values: int


VERTICES = {
    "VERTEX_SE2": Layout(2, 1, 3),
    "VERTEX2": Layout(2, 1, 3),
    "VERTEX": Layout(2, 1, 3),
    "VERTEX_SE3:QUAT": Layout(3, 1, 7),
    "VERTEX3": Layout(3, 1, 6),
    "POSE3D_INIT": Layout(3, 1, 6),
}
EDGES = {
    "EDGE_SE2": Layout(2, 2, 3 + 6),
    "EDGE2": Layout(2, 2, 3 + 6),
    "EDGE": Layout(2, 2, 3 + 6),
    "ODOMETRY": Layout(2, 2, 3 + 6),
    "CONSTRAINT2": Layout(2, 2, 3 + 6),
    "EDGE_SE3:QUAT": Layout(3, 2, 7 + 21),
    "EDGE3": Layout(3, 2, 6 + 21),
}
PRIORS = {  # a second id names a PARAMS_SE3OFFSET
    "EDGE_PRIOR_SE2": Layout(2, 1, 3 + 6),
    "EDGE_PRIOR_SE2_XY": Layout(2, 1, 2 + 3),
    "EDGE_SE3_PRIOR": Layout(3, 2, 7 + 21),
    "EDGE_SE3_XYZ_PRIOR": Layout(3, 2, 3 + 6),
    "EDGE_SE3_PRIORXYZ": Layout(3, 1, 3 + 6),
    "EDGE_SE3_PRIORXY": Layout(3, 1, 2 + 3),
    "EDGE_SE3_PRIORVEC": Layout(3, 1, 6 + 6),
}
LAYOUTS = {**VERTICES, **EDGES, **PRIORS, "PARAMS_SE3OFFSET": Layout(3, 1, 7)}
LAYOUTS["FIX"] = Layout(0, 1, 0)

ANNOTATIONS = frozenset(
    ["ROBOTLASER1", "VERTEX_TAG", "VERTEX_ELLIPSE", "PARAMS_SE2OFFSET", "PARAMS_CAMERACALIB"]
    + ["PARAMS_STEREOCAMERACALIB", "SOLVE", "EDGE3_INIT", "EDGE3_TRUE", "POSE3D_TRUE"]
)
"""Records that constrain no pose, so that skipping them cannot change the map."""


class RecordTable(NamedTuple):
    """The records of one tag, a row each."""

    lines: np.ndarray
    ids: np.ndarray
    values: np.ndarray


@dataclass
class GraphFile:
    path: Path
    tables: dict[str, RecordTable] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    lacks_matrix: dict[str, bool] = field(default_factory=dict)  # as each tag's first records do


def read_records(path: Path, skip_unsupported: bool, advance: Callable[[int], None]) -> GraphFile:
    """Parse a file. `advance` is told how many characters have been read."""
    file = GraphFile(path)
    pieces: dict[str, list[RecordTable]] = defaultdict(list)
    length = 0
    for lines, text in read_blocks(path):
        for tag, table in _parse_block(file, lines, text, skip_unsupported).items():
            pieces[tag].append(table)
        length += len(text)
        advance(length)
    for tag in list(pieces):
        file.tables[tag] = RecordTable(*map(np.concatenate, zip(*pieces.pop(tag))))
        if file.lacks_matrix[tag] and len(file.tables[tag].lines) == 1:
            line = file.tables[tag].lines[0]
            raise InputError(f"{path}:{line}: the only {tag} has no matrix, so it may be cut short")
    return file


def _parse_block(
    file: GraphFile, lines: range, text: str, skip_unsupported: bool
) -> dict[str, RecordTable]:
    tables = {}
    for tag, (numbers, rows) in _group_by_tag(lines, text).items():
        if tag in LAYOUTS:
            tables[tag] = _parse(file, tag, numbers, rows)
        elif tag in ANNOTATIONS or (skip_unsupported and _looks_like_tag(tag)):
            file.skipped[tag] += len(rows)
        else:
            raise InputError(f"{file.path}:{numbers[0]}: {_why_unsupported(tag)}")
    return tables


def _group_by_tag(lines: range, text: str) -> dict[str, tuple[list[int], list[str]]]:
    """The line numbers of each tag's records, and what follows the tag."""
    groups: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    previous = None
    for number, line in zip(lines, text.split("\n")):
        words = line.split(None, 1)
        if not words:
            continue
        if words[0] != previous:
            # Files that were joined with `cat` keep their byte-order marks.
            tag = words[0].lstrip("\ufeff").upper()
            if not tag or tag.startswith(COMMENT_MARKS):
                continue
            previous = words[0]
            numbers, rows = groups[tag]
        numbers.append(number)
        rows.append(words[1] if len(words) > 1 else "")
    return groups


def _parse(file: GraphFile, tag: str, numbers: list[int], rows: list[str]) -> RecordTable:
    if tag == "FIX":  # any number of ids
        listed = [(n, word) for n, row in zip(numbers, rows) for word in split_row(row) or [""]]
        numbers, rows = [number for number, _ in listed], [word for _, word in listed]
    if tag == "EDGE3":  # the matrix may be left out
        rows = [_with_matrix(split_row(row)) for row in rows]
    layout = LAYOUTS[tag]
    if tag not in file.lacks_matrix:
        file.lacks_matrix[tag] = tag in EDGES and _all_lack_matrix(layout, rows)
    missing = _MATRIX_ENTRIES[layout.dimension] if file.lacks_matrix[tag] else 0
    ids, values = parse_rows(file.path, numbers, rows, tag, layout.ids, layout.values - missing)
    return RecordTable(np.array(numbers), ids, np.pad(values, ((0, 0), (0, missing))))


def _all_lack_matrix(layout: Layout, rows: list[str]) -> bool:
    length = layout.ids + layout.values - _MATRIX_ENTRIES[layout.dimension]
    return len(split_row(rows[0])) == length and all(len(split_row(row)) <= length for row in rows)


def _with_matrix(words: list[str]) -> str:
    return " ".join(words + ["0"] * 21 if len(words) == 2 + 6 else words)


def _looks_like_tag(word: str) -> bool:
    return word.isascii() and word.replace(":", "_").isidentifier()


def _why_unsupported(tag: str) -> str:
    if _looks_like_tag(tag):
        return (
            f"{quoted(tag)} is not a record of a pose graph that can be read (to solve the poses "
            "without such records, use --skip-unsupported; start a comment with #)"
        )
    if "," in tag or ";" in tag:
        return f"{quoted(tag)} is not a record: separate the fields with spaces"
    return f"not a g2o, TORO or iSAM graph: expected a tag such as EDGE_SE2, not {quoted(tag)}"
