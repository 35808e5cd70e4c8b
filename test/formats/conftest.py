"""Fixtures for reading graph files."""

import pytest

from robust_backend import read_graph
from robust_backend.formats import text


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """Reads text as a graph: in one block like a small file, and in many like a large one."""
    if request.param == "large":
        monkeypatch.setattr(text, "_BLOCK_LENGTH", 1)

    def read(*contents, **options):
        paths = [tmp_path / f"{name}.txt" for name in "abc"[: len(contents)]]
        for path, content in zip(paths, contents):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_graph(paths, **options)

    return read
