"""A lost database, a full disk, no memory, a kill during a save, and another rclpy."""

import resource
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from rig import PATIENCE, chain, constraint, level_of, pose
from std_srvs.srv import Trigger

from robust_backend import Config
from robust_backend.formats.database.journals import solve_database


def poses_in(database):
    return len(solve_database(database, Config()).stamps)


def test_a_deleted_database_comes_back_and_a_reset_outlasts_a_kill(rig):
    database = rig.folder / "m.db"
    process = rig.start(f"database={database}")
    rig.send("odometry_edge", *chain(30))
    rig.settle()
    database.unlink()
    assert level_of(rig.status("database", "was deleted or moved")) == 1
    assert poses_in(database) == 31

    kept = Path(rig.client.trigger("reset").partition(" is kept in ")[2])
    process.child.kill()
    assert (poses_in(kept), database.stat().st_size) == (31, 0)


def test_ctrl_c_while_no_file_can_grow_says_what_is_lost_and_exits_with_1(rig):
    process = rig.start(f"database={rig.folder / 'm.db'}")
    resource.prlimit(process.child.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    rig.send("odometry_edge", *chain(1000))
    rig.received()
    assert level_of(rig.status("database", "cannot write")) == 2
    assert process.stop() == 1
    assert "records are lost" in process.output() and "Traceback" not in process.output()


def test_a_failed_allocation_stops_the_node_with_its_database_whole(rig):
    rig.prepare_nodes(
        """
        from robust_backend.solver import solver

        def grown(table, rows, grown=solver.grown):
            if rows > 256:
                raise MemoryError
            return grown(table, rows)

        solver.grown = grown
        """
    )
    process = rig.start(f"database={rig.folder / 'm.db'}")
    rig.send("odometry_edge", *chain(300))
    assert process.child.wait(PATIENCE) == 1
    assert "Out of memory" in process.output()
    assert poses_in(rig.folder / "m.db") > 250


def test_a_kill_during_a_save_leaves_no_result_folder(rig):
    rig.prepare_nodes(
        """
        import os, sys

        def kill_at_the_report(event, arguments):
            if event == "open" and "report.html" in str(arguments[0]):
                os.kill(os.getpid(), 9)

        sys.addaudithook(kill_at_the_report)
        """
    )
    process = rig.start("persist=false", f"save_folder={rig.folder / 'saved'}")
    rig.send("odometry_edge", *chain(30))
    rig.settle()
    client = rig.node.create_client(Trigger, "robust_backend/save")
    rig.wait(client.service_is_ready)
    client.call_async(Trigger.Request())
    assert process.child.wait(PATIENCE) == -9
    (left,) = (rig.folder / "saved").iterdir()
    assert left.name.startswith(".writing-") and list(left.rglob("summary.json"))


def test_it_works_without_rclpys_private_parts(rig):
    rig.prepare_nodes(
        """
        import sys

        def hide(cls, name):
            def get(self, attribute):
                caller = sys._getframe(1).f_globals["__name__"]
                if attribute == name and caller.startswith("robust_backend"):
                    print("hid", name, flush=True)
                    raise AttributeError(name)
                return object.__getattribute__(self, attribute)

            cls.__getattribute__ = get

        from rclpy.node import Node
        from rclpy.subscription import Subscription

        hide(Node, "_parameter_overrides")
        hide(Subscription, "handle")
        """
    )
    process = rig.start(ros=["-p", "map_frame:=world", "-p", "persist:=false"])
    rig.send("odometry_edge", *chain(30))
    rig.send("loop_closure", constraint(0, 30, pose(30)))
    assert "on 31 keyframes. Closures: 1 accepted" in rig.settle()
    assert rig.status("database").message == "off"
    assert "hid handle" in process.output() and "hid _parameter_overrides" in process.output()
