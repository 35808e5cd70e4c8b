import numpy as np
import pytest

from robust_backend import InputError
from robust_backend.formats.trajectories import read_tum, write_tum
from robust_backend.geometry import arrays


@pytest.mark.parametrize("stamps", [1.7e9 + np.arange(9) / 3, np.arange(9, dtype="u8") + 2**63])
def test_round_trip(tmp_path, stamps):
    poses = arrays.exp(np.random.default_rng(0).normal(size=(9, 6)))
    write_tum(tmp_path / "a.tum", stamps, poses)
    read_stamps, read_poses = read_tum(tmp_path / "a.tum", ids=stamps.dtype.kind == "u")
    assert read_stamps.tolist() == stamps.tolist()
    np.testing.assert_allclose(read_poses, poses, atol=1e-15)


def test_commas_comments_disorder_and_unknown_rows(tmp_path):
    lines = ["\ufeff# t x y z", "2,4,5,6,0,0,0,2", "", "3 nan 0 0 0 0 0 1", "1\t1 2 3 0 0 0 1 # a"]
    (tmp_path / "a.tum").write_bytes("\r\n".join(lines).encode())
    stamps, poses = read_tum(tmp_path / "a.tum")
    assert stamps.tolist() == [1, 2]
    assert poses.tolist() == [[1, 2, 3, 0, 0, 0, 1], [4, 5, 6, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    "content, message",
    [
        ("1 0 0 0 0 1 0 0 0 0 1 0", ":1: a TUM row .* takes 8 numbers, not 12"),
        ("1 0,5 0 0 0 0 0 1", ":1: a TUM row .* takes 8 numbers, not 9"),
        ("time x y z qx qy qz qw", ":1: 'time' is not a number"),
        ("\n1 0 0 0 0 0 0 0", ":2: the quaternion is zero"),
        ("# nothing", ": holds no poses"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "a.tum").write_text(content)
    with pytest.raises(InputError, match="a.tum" + message):
        read_tum(tmp_path / "a.tum")
