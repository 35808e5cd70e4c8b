"""Doubts in the diagnostics, in `~/odom` and in the answer of `~/optimize`."""

import numpy as np
import pytest
from stream_kit import Rig, circle, closure_on, constraint

from robust_backend import Config
from robust_backend.stream.outputs.diagnostics import describe_solution
from robust_backend.stream.status import OK, WARN


def test_a_doubt_shows_everywhere_until_it_is_settled():
    rig = Rig(config=Config(gate="none", kernel="none"), dimension=2).drive(circle, 0, 40)
    rig.receive("loop_closure", closure_on(circle, 1, 32))
    assert describe_solution(rig.solved()).endswith("The map is sound.")
    assert rig.status("map").level == OK and rig.status("map").values["sound"] == "true"
    certain = rig.corrected(0).covariance[0, 0]

    ends = rig.keyframes[4].id, rig.keyframes[12].id
    false = constraint(*ends, (-20, 0, 3))
    rig.receive("loop_closure", false)
    rig.solver.work()
    doubt, *_ = rig.solver.solution().result.doubt_details
    status = rig.status("map")
    assert (status.level, status.message) == (WARN, f"may be wrong: {doubt.sentence()}")
    assert f"closure from {ends[0]} to {ends[1]}" in status.message
    assert rig.corrected(0).covariance[0, 0] >= doubt.metres**2 > 10 * certain
    assert "The map may be wrong. The map bends" in describe_solution(rig.solved())

    rig.receive("vetoed_closure", false)
    assert rig.solved().result.sound and rig.status("map").level == OK
    assert np.isclose(rig.corrected(0).covariance[0, 0], certain, rtol=0.05)


@pytest.mark.parametrize("first", [0, ord("x") << 56])
@pytest.mark.parametrize("planar", [False, True])
def test_a_doubt_widens_the_axes_that_are_estimated(first, planar):
    rig = Rig(config=Config(gate="none", kernel="none", planar=planar))
    for k in range(30):
        rig.receive("odometry_edge", constraint(first + k, first + k + 1, (1, 0, 0), seconds=k + 1))
    rig.receive("loop_closure", constraint(first + 20, first + 24, (40, 0, 0)))
    assert not rig.solved().result.sound
    x, _, z = np.sqrt(rig.corrected(0).covariance.diagonal()[:3])
    assert x > 25 and (z > 25) != planar


def test_notes_leave_out_what_asks_for_nothing():
    rig = Rig().drive(circle, 0, 5, covariance=np.diag([1e-4, 1e-4, 1e6, 1e6, 1e6, 1e-4]))
    rig.receive("loop_closure", constraint(0, 2, (1, 0, 0), np.diag([1, 1, 1, 1e9, 1e9, 1e9])))
    assert rig.counted("axes that are not measured")
    assert not any("axes" in note for note in rig.solved().notes)
