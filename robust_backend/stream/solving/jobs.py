"""The solving half of the pipeline: a queue of work, and what came of it."""

from __future__ import annotations

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_backend.config import Config
from robust_backend.errors import BackendError, InputError
from robust_backend.result import Doubt, Health
from robust_backend.stream.intake.questions import Question
from robust_backend.stream.log import checkpoints, records
from robust_backend.stream.log.checkpoints import Buffer, Checkpoint, Keep, Resumption
from robust_backend.stream.log.clock import Clock
from robust_backend.stream.log.records import Record
from robust_backend.stream.outputs.diagnostics import describe_event
from robust_backend.stream.settings import StreamConfig
from robust_backend.stream.solving import answers
from robust_backend.stream.solving.answers import CandidateQuery, Prediction
from robust_backend.stream.solving.localisation.localiser import Localiser
from robust_backend.stream.solving.localisation.trail import Trail
from robust_backend.stream.solving.mapper import Anchor, Mapper, Whereabouts
from robust_backend.stream.solving.solution import Solution
from robust_backend.stream.status import Diagnostic
from robust_backend.stream.tally import EVENT_LIMIT, Tally
from robust_backend.stream.topics import QUERY

_INTAKE_ONLY = (records.Samples, records.Frames, records.Doubt, records.Waiting, records.Released)
_REST = 10  # a checkpoint is passed over for a later one within so many times what the last took


class Request(NamedTuple):
    """A wish for the solution once all earlier work is done."""

    future: Future[Solution]
    converged: bool


class NewGraph(NamedTuple):
    """The graph ends here."""


class Resumed(NamedTuple):
    """The stored records end here."""


class Save(NamedTuple):
    """A wish for a checkpoint, once all earlier work is done."""

    records: int
    blocks: Sequence[Buffer]
    keep: Keep


Job = Record | Config | Request | NewGraph | Resumed | Save | Resumption | Question | CandidateQuery


_HARMLESS = (
    NewGraph,
    Save,
    Question,
    CandidateQuery,
)  # if one fails, the state is still what the log gives


class LiveState(NamedTuple):
    """What the intake may read at any time. It is replaced whole, and never changed."""

    graph_number: int
    anchors: dict[int, Anchor]
    health: Health | None = None
    doubts: tuple[Doubt, ...] = ()  # of the latest solution
    doubt_variances: Mapping[int, np.ndarray] = {}  # that they add to each robot's pose, by axis
    troubles: Mapping[int, str | None] = {}  # while localising, why each robot may be lost


class JobQueue:
    """One thread submits, and one works. They may be the same."""

    def __init__(
        self,
        settings: StreamConfig,
        config: Config,
        tally: Tally,
        on_graph_end: Callable[[Solution], None] | None,
    ) -> None:
        self.state = LiveState(0, {})
        self.revision = 0
        self.resuming = False
        self.faults = 0
        self.last_failure = -math.inf
        self.update_seconds: deque[float] = deque(maxlen=100_000)
        self.answers: deque[Prediction] = deque(maxlen=EVENT_LIMIT)
        self.candidates: deque[Prediction] = deque(maxlen=EVENT_LIMIT)
        self._settings = settings
        self._config = config
        self._tally = tally
        self._on_graph_end = on_graph_end
        self._jobs: deque[Job] = deque()
        self._wakeup = threading.Event()
        self._mapper: Mapper | None = None
        self._whereabouts = Whereabouts(defaultdict(Clock), {})
        self.keeps_trail = False  # if so, a converged solution while localising is the robots' path
        self._fixed: Solution | None = None  # the map, while localising
        self._localiser: Localiser | None = None
        self._last_save: Save | None = None
        self._rested = 0.0
        self._has_failed = False  # on this graph

    @property
    def backlog(self) -> int:
        """How many jobs wait."""
        return len(self._jobs)

    def submit(self, jobs: Iterable[Job]) -> None:
        """Queue work."""
        self._jobs.extend(job for job in jobs if not isinstance(job, _INTAKE_ONLY))
        if self._jobs or self._tally.events:
            self.wake()

    def save(self, job: Save) -> None:
        """Queue a checkpoint."""
        self._last_save = job
        self.submit([job])

    def wake(self) -> None:
        """End a `wait`."""
        if not self._wakeup.is_set():  # which spares a lock for each message
            self._wakeup.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until there is work, `wake` is called, or time is up. True if there is work."""
        if not self._jobs:
            self._wakeup.wait(timeout)
        self._wakeup.clear()
        return bool(self._jobs)

    def work(self, seconds: float | None = None) -> bool:
        """Do queued jobs in order, for at most about this long. True if there were any."""
        if not self._jobs:
            return False
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        changed = False
        while self._jobs:
            self._guarded(self._do, self._jobs[0])
            changed |= not isinstance(self._jobs.popleft(), Question | CandidateQuery)
            if time.monotonic() > deadline:
                break
        if changed:
            self._guarded(self._refresh)
            self.revision += self._fixed is None
        return True

    def events(self) -> list[Diagnostic]:
        """Verdicts made or changed since the last call, and constraints that were refused."""
        events = self._tally.events
        verdicts = [] if self._mapper is None else self._mapper.backend.events()
        if self._localiser is not None:
            verdicts = [
                self._localiser.events.popleft() for _ in range(len(self._localiser.events))
            ]
        robots = self._settings.robots
        events.extend(describe_event(event, robots) for event in verdicts[-EVENT_LIMIT:])
        return [events.popleft() for _ in range(len(events))]

    def solution(self, *, converged: bool = False) -> Solution:
        """The map as it stands. Its doubts hold for the live outputs until the next one."""
        mapper, number = self._mapper, self.state.graph_number
        if self._fixed is not None:
            return self._fixed
        if mapper is None or not mapper.newest:
            return Solution(self._settings, None, np.zeros(0, np.int64), graph_number=number)
        result = mapper.backend.result() if converged else mapper.backend.snapshot()
        doubts = result.doubt_details
        variances = {robot: mapper.doubt_variances(robot, doubts) for robot in mapper.newest}
        self.state = self.state._replace(doubts=doubts, doubt_variances=variances)
        return Solution(
            self._settings, result, mapper.stamps(result.ids), mapper.datum, graph_number=number
        )

    def _do(self, job: Job) -> None:
        if isinstance(job, Request):
            self._answer(job)
        elif isinstance(job, Question):
            self._predict(job)
        elif isinstance(job, CandidateQuery):
            if estimator := self._localiser or self._mapper:
                self.candidates.extend(answers.candidates(estimator, self._settings, job))
        elif isinstance(job, NewGraph):
            self._end_graph()
        elif isinstance(job, Resumed):
            self._guarded(self._refresh)
            if self._settings.localize:
                self._fix_map()
            self.resuming = False
        elif isinstance(job, Save):
            self._save(job)
        elif isinstance(job, Resumption):
            self._restore(job)
        elif isinstance(job, Config):
            if self._mapper is not None:
                self._mapper.backend.configure(job)
                self._mapper.backend.update()
            self._config = job
        elif isinstance(job, records.ClockStep):
            self._whereabouts.clocks[job.robot].steps.append(job)
        elif isinstance(job, records.Location):
            self._whereabouts.locations[job.robot] = job
        elif self._localiser is not None:
            self._localiser.apply(job)
        elif isinstance(job, records.Gravity) and self._config.planar:
            self._tally.count("imu ignored: planar holds roll and pitch at zero", level="info")
        else:
            if self._mapper is None:
                modelled = isinstance(job, records.Keyframe) and job.modelled
                self._mapper = Mapper(
                    self._settings.dimension, self._config, self._whereabouts, modelled=modelled
                )
            started = time.perf_counter()
            self._mapper.apply(job)
            if not isinstance(job, records.Keyframe):
                self.update_seconds.append(time.perf_counter() - started)

    def _predict(self, question: Question) -> None:
        estimator, health = self._localiser or self._mapper, self.state.health
        factor = health.noise.odometry if health else 1.0
        try:
            if estimator is None:
                raise InputError("the graph has no poses yet")
            self.answers.append(answers.answer(estimator, self._settings, factor, question))
        except InputError as error:
            self._tally.refuse(QUERY.role, *question.names, "no answer", str(error))

    def _save(self, job: Save) -> None:
        """After a fault, the state may not be what the log gives."""
        began = time.monotonic()
        if not self._has_failed and (job is self._last_save or began > self._rested):
            self._refresh()  # so that no correction waits for the checkpoint
            solved = checkpoints.dump((self._mapper, self._whereabouts))
            fingerprint = checkpoints.fingerprint(self._config)
            job.keep(Checkpoint(fingerprint, job.records, job.blocks, solved))
            self._rested = began + _REST * (time.monotonic() - began)

    def _restore(self, resumption: Resumption) -> None:
        try:
            self._mapper, self._whereabouts = checkpoints.load(resumption.checkpoint.solved)
        except MemoryError:
            raise
        except Exception as error:
            self._tally.count("the checkpoint is unusable, so the log is replayed", repr(error))
            for record in resumption.read_log():
                if not isinstance(record, _INTAKE_ONLY):
                    self._guarded(self._do, record)

    def _fix_map(self) -> None:
        self._fixed, self._mapper = self._complete_solution(converged=False), None
        self._start_localising(self._fixed, self.state.graph_number)
        self.revision += 1

    def _start_localising(self, fixed: Solution, graph_number: int) -> None:
        assert fixed.result is not None
        self._whereabouts = Whereabouts(defaultdict(Clock), {})
        trail = Trail() if self.keeps_trail else None
        self._localiser = Localiser(fixed.result, self._config.planar, trail)
        self.state = LiveState(graph_number, {}, self.state.health)

    def _path(self, trail: Trail) -> Solution:
        if not trail.anchors:
            raise BackendError("there was no odometry to localize")
        result, graph, keyframes = trail.result(self._settings.dimension)
        clocks = self._whereabouts.clocks
        stamps = np.array([clocks[each.robot].reading(each.stamp) for each in keyframes], np.int64)
        counts, datum = tuple(sorted(self._tally.counts.items())), self.solution().datum
        return Solution(self._settings, result, stamps, datum, graph, counts)

    def _answer(self, request: Request) -> None:
        if not request.future.set_running_or_notify_cancel():
            return
        try:
            request.future.set_result(self._complete_solution(request.converged))
        except Exception as error:
            request.future.set_exception(error)
            if isinstance(error, MemoryError):
                raise

    def _complete_solution(self, converged: bool) -> Solution:
        if self._localiser is not None:
            return (
                self.solution()
                if self._localiser.trail is None
                else self._path(self._localiser.trail)
            )
        solution = self.solution(converged=converged)
        if self._mapper is None or solution.result is None:
            raise BackendError("the graph has no poses yet")
        counts = tuple(sorted(dict(self._tally.counts).items()))
        graph = self._mapper.backend.graph()
        if converged:
            from robust_backend.mistakes import find_mistakes  # which loads numba

            mistakes = find_mistakes(graph, solution.result, solution.seconds)
            solution = replace(solution, mistakes=tuple(mistakes))
        return replace(solution, graph=graph, counts=counts)

    def _end_graph(self) -> None:
        if self._fixed is not None and self._localiser is not None:
            trail = self._localiser.trail
            if self._on_graph_end is not None and trail is not None and trail.anchors:
                self._on_graph_end(self._path(trail))
            return self._start_localising(self._fixed, self.state.graph_number + 1)
        try:
            if self._on_graph_end is not None and self._mapper and self._mapper.newest:
                self._on_graph_end(self._complete_solution(converged=True))
        finally:
            self._mapper, self._whereabouts = None, Whereabouts(defaultdict(Clock), {})
            self.state, self._has_failed = LiveState(self.state.graph_number + 1, {}), False

    def _refresh(self) -> None:
        mapper = self._mapper
        if self._localiser is not None:
            fixes = self._localiser.fixes().items()
            anchors = {robot: fix.anchor for robot, fix in fixes}
            troubles = {robot: fix.trouble for robot, fix in fixes}
            self.state = self.state._replace(anchors=anchors, troubles=troubles)
        if mapper is None:
            return
        health, before = mapper.backend.health(), self.state.health
        if health.failures > (before.failures if before else 0):
            self.last_failure = time.monotonic()
            self._tally.count("a solve failed and was rolled back", level="error")
        anchors = {robot: mapper.anchor(robot) for robot in mapper.newest}
        self.state = self.state._replace(anchors=anchors, health=health)

    def _guarded(self, action: Callable[..., None], *arguments: Job) -> None:
        """After a failure, the last good state stands and the next job runs.

        A failed allocation is passed on, because it leaves the core's tables half changed.
        """
        try:
            action(*arguments)
        except MemoryError:
            raise
        except Exception as error:
            self.faults += 1
            self._has_failed |= not (arguments and isinstance(arguments[0], _HARMLESS))
            self.last_failure = time.monotonic()
            self._tally.count("the solver skipped a step that failed", repr(error), "error")
