"""The pipeline that the node and `replay` share.

Its methods are the intake half: cheap, for one thread, never waiting for the solver. The solving
half is `Pipeline.solver`, which the node runs on a worker thread and `replay` runs inline.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from robust_backend.config import Config
from robust_backend.stream.fields import SECOND, format_stamp, read_stamp
from robust_backend.stream.intake.jumps import Jumps
from robust_backend.stream.intake.mountings import Mountings
from robust_backend.stream.intake.questions import Questions
from robust_backend.stream.intake.router import Intake
from robust_backend.stream.log import records
from robust_backend.stream.log.checkpoints import Keep, Resumption
from robust_backend.stream.log.condensed import CondensedLog
from robust_backend.stream.log.ledger import Ledger
from robust_backend.stream.log.records import Record
from robust_backend.stream.outputs import diagnostics
from robust_backend.stream.outputs.correction import Corrected, Corrector
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving.answers import CandidateQuery
from robust_backend.stream.solving.jobs import JobQueue, LiveState, NewGraph, Request, Resumed, Save
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.status import OK, Diagnostic
from robust_backend.stream.tally import Log, Tally, no_log
from robust_backend.stream.topics import QUERY, input_topic

_MESSAGES_FOR_A_JUMP = 3
_FAILURE_SHOWN_FOR = 30.0  # seconds
_RECENT_UPDATES = 100
CHECKPOINT_EVERY = 4096  # records


class Journal(Protocol):
    """Where records are kept. Once the pipeline runs, only `close` may block or raise."""

    @property
    def path(self) -> Path | None:
        """The file being written, once there is one."""

    def resumption(self) -> Resumption | None:
        """The checkpoint that an earlier run left, if it suits this one."""

    def stored(self) -> Iterable[Record]:
        """What an earlier run left. After a checkpoint: the later records, and the last samples."""

    def keeper(self) -> Keep | None:
        """What stores the checkpoints of the present graph, if any are stored."""

    def write(self, batch: Sequence[Record]) -> None:
        """Keep these records, all or none."""

    def rotate(self) -> Future[Path | None]:
        """Set the records so far aside, and say where. Later ones begin a new graph."""

    def status(self) -> Diagnostic:
        """For the diagnostics."""

    def close(self) -> None:
        """Finish writing. `BackendError` says what could not be written."""


class Held(NamedTuple):
    """A message whose stamp jumps, kept until it is clear why."""

    stamp: int
    message: Any


class Pipeline:
    """Messages in; corrected poses, diagnostics and solutions out.

    `simulated` says whether the messages' time is a simulator's or a bag player's, and
    `clock` gives that time where it is known.
    """

    def __init__(
        self,
        settings: StreamConfig,
        config: Config,
        journal: Journal | None = None,
        log: Log | None = None,
        on_graph_end: Callable[[Solution], None] | None = None,
        simulated: Callable[[], bool] = lambda: False,
        clock: Callable[[], int | None] = lambda: None,
    ) -> None:
        self.settings = settings
        self.tally = Tally(log or no_log)
        self.solver = JobQueue(settings, config, self.tally, on_graph_end)
        self.received: Counter[str] = Counter()
        self.candidate_reach: Callable[[], float] = lambda: 0.0  # 0 while nobody wants candidates
        self._questions = Questions()
        self._journal = journal
        self._simulated, self._clock = simulated, clock
        self._mountings = Mountings()
        self._graph_number = 0
        self._out_of_memory = False
        self._held: dict[tuple[str, int], list[Held]] = {}
        self._ended_at: dict[int, int] = {}
        self._stored: Ledger | None = None
        source = settings.keyframe_source if settings.graph_type == "none" else "odometry_edge"
        self._open_graph(settings.robot_count * [source])
        if journal is not None:
            self._resume(journal)
        if settings.localize:
            self._stored = self.intake.ledger
            self._open_graph(settings.robot_count * [source])

    def receive(self, role: str, message: Any, robot: int = 0) -> bool:
        """Take a message. True if it is `odom` that gives the robot a newer pose."""
        if self._out_of_memory:
            return False
        self.received[input_topic(self.settings, robot, role)] += 1
        try:
            return self._route(role, message, robot)
        except MemoryError:  # the ledger may be half changed, so nothing more must be stored
            self._out_of_memory = True
            self.intake.ledger.outbox.clear()
            raise
        except Exception as error:
            self.tally.count(f"{role} dropped: malformed", repr(error), "error")
            return False
        finally:
            self._hand_on()

    def retry_queries(self) -> None:
        """Call this now and then, so that a query whose pose never comes is refused."""
        self.solver.submit(self._questions.retry(self.intake.ledger))

    def corrected(self, robot: int = 0) -> Corrected | None:
        """The robot's newest pose in the map. None before there is data.

        A resumed graph counts as data once it has been solved again.
        """
        track = self.intake.ledger.tracks[robot]
        if self.solver.resuming or (
            track.newest and track.newest is self._stored_newest.get(robot)
        ):
            return None
        if robot not in self._correctors:
            self._correctors[robot] = Corrector(self.intake.ledger, robot)
        state = self._state()
        noise_factor = state.health.noise.odometry if state.health else 1.0
        anchor, doubted = state.anchors.get(robot), state.doubt_variances.get(robot)
        if anchor is not None and doubted is not None and doubted.any():
            anchor = anchor._replace(covariance=anchor.covariance + np.diag(doubted))
        return self._correctors[robot].correct(anchor, noise_factor)

    def diagnostics(self) -> list[Diagnostic]:
        """The health of the input, the solver, the noise, the map and the database."""
        ledger, solver, state = self.intake.ledger, self.solver, self._state()
        names = self.settings.robots or ("robot",)
        adrift = [names[robot] for robot, anchor in state.anchors.items() if not anchor.placed]
        count = min(_RECENT_UPDATES, len(solver.update_seconds))
        recent = [solver.update_seconds[-1 - index] for index in range(count)]
        failing = time.monotonic() - solver.last_failure < _FAILURE_SHOWN_FOR
        return [
            diagnostics.input_status(ledger, self.received, len(self.intake.closures.room.items)),
            diagnostics.solver_status(state.health, solver.backlog, solver.faults, recent, failing),
            diagnostics.noise_status(state.health),
            diagnostics.localisation_status(names, state.troubles)
            if self.settings.localize
            else diagnostics.map_status(ledger, state.health, adrift, state.doubts),
            self._journal.status() if self._journal else Diagnostic(OK, "database", "off", {}),
        ]

    def configure(self, config: Config) -> None:
        """Judge later input with these settings."""
        self.solver.submit([config])

    def optimize(self) -> Future[Solution]:
        """The reviewed and converged solution, once the solver has done all earlier work."""
        self._release_replacements()
        if self.intake.ledger.keyframes and self._journal is not None:
            self._write(self._journal, [records.Review()])
        future = self._request(converged=True)
        self._save_if_due()
        return future

    def snapshot(self) -> Future[Solution]:
        """The live solution, once the solver has done all earlier work."""
        return self._request(converged=False)

    def reset(self) -> Future[Path | None] | None:
        """Start an empty graph. With a journal, says which file keeps the old one."""
        self.finish()
        self.solver.submit([NewGraph()])
        kept = None if self._journal is None else self._journal.rotate()
        self._graph_number += 1
        self.intake.ledger.close()
        self._open_graph([track.source for track in self.intake.ledger.tracks])
        return kept

    def finish(self) -> None:
        """No more input will come for this graph: refuse what still waits for its poses."""
        self.intake.closures.finish()
        self.solver.submit(self._questions.retry(self.intake.ledger, patient=False))
        self._hand_on()

    def close(self) -> None:
        """Flush and close the database. What waits for its poses goes on waiting there."""
        for role, _ in self._held:
            self.tally.count(
                f"{role} dropped at the end: it may have been a restart or a step of the clock"
            )
        for ledger in filter(None, (self.intake.ledger, self._stored)):
            ledger.close()
        if self._journal is not None:
            self._journal.close()

    def _open_graph(self, sources: Sequence[str]) -> None:
        self.intake = Intake(self.settings, self.tally, self._mountings, sources, self._stored)
        self._jumps = Jumps(self.intake.ledger, self._simulated, self._clock)
        self._condensed = CondensedLog(self.intake.ledger)
        self._keep = self._journal.keeper() if self._journal else None
        self._correctors: dict[int, Corrector] = {}
        self._stored_newest: dict[int, object] = {}

    def _resume(self, journal: Journal) -> None:
        ledger = self.intake.ledger
        covered: Iterable[Record] = ()
        if resumption := journal.resumption():
            self.solver.submit([resumption])
            covered = self._condensed.restore(resumption.checkpoint)
            for robot, track in enumerate(ledger.tracks):
                track.archive.earlier = partial(resumption.samples_around, robot)
        for record in self.intake.restore(journal.stored(), covered):
            self.solver.submit([record])
            self._condensed.add([record])
        self._stored_newest = {robot: track.newest for robot, track in enumerate(ledger.tracks)}
        if ledger.keyframes:
            self._hand_on()
            self.solver.resuming = True
            self.solver.submit([Resumed()])
            self.tally.log("info", f"resuming {len(ledger.keyframes)} keyframes of {journal.path}")
        self._hand_on()

    def _route(self, role: str, message: Any, robot: int) -> bool:
        """Pass a message to the intake. One whose stamp jumps is held until more have come."""
        if role == "tf_static":
            self._mountings.receive(message)
            return False
        if role == QUERY.role:
            self.solver.submit(self._questions.receive(self.intake.ledger, message))
            return False
        if role == "odom" and robot in self._ended_at and self._is_straggler(message, robot):
            return False
        held = self._held.pop((role, robot), [])
        stamp = self._jumps.suspect(role, message, robot, already=bool(held))
        if stamp is None or (held and stamp < held[-1].stamp + (role == "odom")):
            for earlier in held:
                self.intake.receive(role, earlier.message, robot)
            held = []
        if role == "odom" and not held and self._jumps.has_looped(message, robot):
            self._held[role, robot] = [Held(read_stamp(message.header.stamp), message)]
            return self._start_over(role, robot)
        if stamp is None:
            return self.intake.receive(role, message, robot)
        held = self._held[role, robot] = [*held, Held(stamp, message)]
        if len(held) < _MESSAGES_FOR_A_JUMP:
            return False
        if self._jumps.is_restart(role, [each.message for each in held], robot):
            return self._start_over(role, robot)
        return self._step_clock(role, robot)

    def _release_replacements(self) -> None:
        """New versions of the first edges, which have not turned out to be a restart."""
        for (role, robot), held in list(self._held.items()):
            if role == "odometry_edge" and self._jumps.is_known(held[0].message, robot):
                for each in self._held.pop((role, robot)):
                    self.intake.receive(role, each.message, robot)
                self._hand_on()

    def _step_clock(self, role: str, robot: int) -> bool:
        held = self._held.pop((role, robot))
        self._jumps.step(robot, held[0].stamp)
        *_, newer = (self.intake.receive(role, each.message, robot) for each in held)
        for other in [other for other, owner in self._held if owner == robot]:
            for each in self._held.pop((other, robot)):
                self._route(other, each.message, robot)
        return newer

    def _start_over(self, role: str, robot: int) -> bool:
        stamp = self._held[role, robot][-1].stamp
        detail = f"{input_topic(self.settings, robot, role)} is at {format_stamp(stamp)}"
        self.tally.count("the clock or the ids went back, so a new graph begins", detail)
        self._ended_at = {
            index: track.clock.reading(track.newest[0])
            for index, track in enumerate(self.intake.ledger.tracks)
            if track.newest
        }
        self.reset()
        held, self._held = self._held, {}
        for (held_role, held_robot), messages in held.items():
            for earlier in messages:
                self.intake.receive(held_role, earlier.message, held_robot)
            if held_role == "odom":
                self._ended_at.pop(held_robot, None)
        return role == "odom"

    def _is_straggler(self, message: Any, robot: int) -> bool:
        """Whether odometry was still on its way when another topic showed the clock's jump."""
        since_end = read_stamp(message.header.stamp) - self._ended_at[robot]
        if 0 <= since_end < self.settings.clock_jump * SECOND:
            self.tally.count("odom dropped: from before the clock went back")
            return True
        del self._ended_at[robot]
        return False

    def _hand_on(self) -> None:
        ledger = self.intake.ledger
        batch, ledger.outbox = ledger.outbox, []
        if batch and self._journal is not None:
            self._write(self._journal, batch)
        self.solver.submit(batch)
        for record in batch:
            if isinstance(record, records.Keyframe) and (reach := self.candidate_reach()):
                stamp = ledger.tracks[record.robot].clock.reading(record.stamp)
                self.solver.submit([CandidateQuery(record, stamp, reach)])
        self.retry_queries()
        self._save_if_due()

    def _write(self, journal: Journal, batch: Sequence[Record]) -> None:
        journal.write(batch)
        if self._keep is not None:
            self._condensed.add(batch)

    def _save_if_due(self) -> None:
        log = self._condensed
        if self._keep is not None and log.is_due(CHECKPOINT_EVERY):
            self.solver.save(Save(log.records, log.close(), self._keep))

    def _request(self, *, converged: bool) -> Future[Solution]:
        request = Request(Future(), converged)
        self.solver.submit([request])
        return request.future

    def _state(self) -> LiveState:
        """The solver's state, unless that is still of an earlier graph."""
        state = self.solver.state
        return (
            state if state.graph_number == self._graph_number else LiveState(self._graph_number, {})
        )
