"""g2o, GTSAM and evo load what we write, and understand it as we do."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robust_backend import read_graph, write_graph
from robust_backend.formats.trajectories import write_kitti, write_tum
from robust_backend.geometry import arrays
from robust_backend.simulation import Scenario, simulate


@pytest.fixture(params=[2, 3])
def written(request, tmp_path):
    """A file whose vertices are the truth, its world, and our chi-square there."""
    world = simulate(Scenario(route="grid", dimension=request.param, poses=60), 1)
    graph = replace(
        world.graph, vertex_ids=np.arange(60, dtype=np.uint64), vertex_poses=world.truth, fixed=0
    )
    with_comment = graph.take(np.r_[-1, : len(graph.pairs)])
    with_comment.measurements[0] = np.nan
    write_graph(with_comment, tmp_path / "graph.g2o")
    start, end = world.truth[graph.pairs.T.astype(int)]
    errors = arrays.log(arrays.between(graph.measurements, arrays.between(start, end)))
    chi2 = np.einsum("ki,kij,kj", errors, graph.information, errors)
    return str(tmp_path / "graph.g2o"), graph, chi2


def test_g2o_finds_our_chi_square(written):
    g2o = pytest.importorskip("g2opy")
    path, graph, chi2 = written
    optimizer = g2o.SparseOptimizer()
    assert optimizer.load(path)
    assert (len(optimizer.vertices()), len(optimizer.edges())) == (60, len(graph.pairs))
    optimizer.initialize_optimization()
    optimizer.compute_active_errors()
    assert optimizer.chi2() == pytest.approx(chi2, rel=1e-3)


def test_gtsam_finds_our_poses_and_measurements(written):
    gtsam = pytest.importorskip("gtsam")
    path, graph, _ = written
    factors, values = gtsam.readG2o(path, graph.dimension == 3)
    assert (factors.size(), values.size()) == (len(graph.pairs), 60)
    last = values.atPose3(59) if graph.dimension == 3 else values.atPose2(59)
    for theirs, ours in (
        (last, graph.vertex_poses[59]),
        (factors.at(7).measured(), graph.measurements[7]),
    ):
        np.testing.assert_allclose(theirs.translation(), ours[: graph.dimension], atol=1e-9)
        rotation = arrays.rotation_matrices(ours)
        np.testing.assert_allclose(theirs.rotation().matrix(), rotation, atol=1e-9)


@pytest.mark.parametrize(
    "records",
    [
        "VERTEX_SE2 0 1 2 0\nEDGE_PRIOR_SE2_XY 0 -2 6 1 0 1\nEDGE_PRIOR_SE2 0 1 2 1 1 0 0 1 0 5",
        "VERTEX_SE3:QUAT 0 1 2 0 0 0 0 1\nEDGE_SE3_PRIORXYZ 0 -2 6 1 1 0 0 1 0 5",
    ],
)
def test_g2o_understands_our_priors(tmp_path, records):
    g2o = pytest.importorskip("g2opy")
    (tmp_path / "in.g2o").write_text(records)
    write_graph(read_graph(tmp_path / "in.g2o"), tmp_path / "out.g2o")
    optimizer = g2o.SparseOptimizer()
    assert optimizer.load(str(tmp_path / "out.g2o"))
    optimizer.initialize_optimization()
    optimizer.compute_active_errors()
    assert optimizer.chi2() == pytest.approx(3**2 + 4**2 + 5)


@pytest.mark.parametrize("freedom", [3, 6])
def test_evo_loads_both_trajectories(tmp_path, monkeypatch, freedom):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there on import
    files = pytest.importorskip("evo.tools.file_interface")
    poses = arrays.exp(np.random.default_rng(0).normal(size=(20, freedom)))
    stamps = 1712345678.25 + np.arange(20)
    write_tum(tmp_path / "a.tum", stamps, poses)
    write_kitti(tmp_path / "a.kitti", poses)
    tum = files.read_tum_trajectory_file(tmp_path / "a.tum")
    np.testing.assert_array_equal(tum.timestamps, stamps)
    spatial = arrays.to_3d(poses)
    for trajectory in (tum, files.read_kitti_poses_file(tmp_path / "a.kitti")):
        assert trajectory.check()[0]
        matrices = np.array(trajectory.poses_se3)
        np.testing.assert_allclose(matrices[:, :3, 3], spatial[:, :3])
        expected = Rotation.from_quat(spatial[:, 3:]).as_matrix()
        np.testing.assert_allclose(matrices[:, :3, :3], expected, atol=1e-12)
