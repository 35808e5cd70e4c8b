"""Trajectories in the TUM and KITTI formats. Planar poses are written in space, at height 0."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from robust_backend.errors import InputError
from robust_backend.formats.text import (
    PathLike,
    format_rows,
    parse_rows,
    read_blocks,
    replacing,
    split_row,
)
from robust_backend.geometry import arrays

_TUM_ROW = "a TUM row (time x y z qx qy qz qw)"


def write_tum(path: PathLike, stamps: np.ndarray, poses: np.ndarray) -> None:
    """Write `time x y z qx qy qz qw` for each pose. The stamps are seconds, or ids."""
    _write_rows(path, np.asarray(stamps), arrays.to_3d(poses))


def write_kitti(path: PathLike, poses: np.ndarray) -> None:
    """Write the top three rows of each pose's 4x4 matrix on one line."""
    poses = arrays.to_3d(poses)
    matrices = np.concatenate([arrays.rotation_matrices(poses), poses[:, :3, None]], axis=2)
    _write_rows(path, matrices.reshape(-1, 12))


def _write_rows(path: PathLike, *tables: np.ndarray) -> None:
    with replacing(path) as stream:
        stream.writelines(f"{row}\n" for row in format_rows(*tables))


def read_tum(path: PathLike, *, ids: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Ascending stamps and their (n, 7) poses. Rows that hold NaN mean "unknown" and are left out.

    With `ids`, the first column holds pose ids, which are kept exactly, instead of seconds.
    """
    path = Path(path)
    blocks = []
    for lines, text in read_blocks(path):
        split = (split_row(line) for line in text.replace(",", " ").split("\n"))
        rows = {number: " ".join(words) for number, words in zip(lines, split) if words}
        if rows:
            table = parse_rows(path, list(rows), list(rows.values()), _TUM_ROW, int(ids), 8 - ids)
            blocks.append((np.array(list(rows)), *table))
    if not blocks:
        raise InputError(f"{path}: holds no poses")
    numbers, names, values = map(np.concatenate, zip(*blocks))
    known = np.flatnonzero(np.isfinite(values).all(axis=1))
    stamps, poses = (names if ids else values)[known, 0], values[known, -7:]
    lengths = np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    if not lengths.all():
        raise InputError(f"{path}:{numbers[known[lengths.argmin()]]}: the quaternion is zero")
    poses[:, 3:] /= lengths
    order = np.argsort(stamps, kind="stable")
    return stamps[order], poses[order]
