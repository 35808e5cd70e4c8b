"""The managed node: each lifecycle transition opens, starts, stops or closes a session."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from robust_backend.errors import BackendError
from robust_backend.ros.log import Log
from robust_backend.ros.parameters import NodeParameters, describe_unknown
from robust_backend.ros.services import Services
from robust_backend.ros.session import Session
from robust_backend.ros.settings import READY, NodeConfig
from robust_backend.settings import NODE_NAME


class BackendNode(LifecycleNode):
    """`settings` outrank ROS parameters. A bad value raises InputError."""

    def __init__(self, settings: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(NODE_NAME, **options)
        self.log = Log(self.get_logger())
        self.parameters = NodeParameters(self, settings or {})
        self._session: Session | None = None
        self._active = False
        self.database_failed = False
        Services(self, lambda: self._session if self._active else None)

    def autostart(self) -> bool:
        """Configure and activate, unless that is left to a manager. A failure is logged."""
        if not self.parameters.get(NodeConfig).autostart:
            return True
        steps = (self.trigger_configure, self.trigger_activate)
        return all(step() == TransitionCallbackReturn.SUCCESS for step in steps)

    def close(self) -> None:
        """Take in what has arrived, finish saving, and close the database."""
        session, self._session, self._active = self._session, None, False
        self.parameters.unlock()
        if session is not None:
            try:
                session.close()
            except BackendError as error:
                self.database_failed = True
                self.log("error", str(error))

    def set_parameters_atomically(self, parameter_list: list[Any]) -> SetParametersResult:
        """rclpy refuses an unknown key too, but does not name it."""
        for parameter in parameter_list:
            if not self.has_parameter(parameter.name):
                reason = describe_unknown(parameter.name)
                return SetParametersResult(successful=False, reason=reason)
        return super().set_parameters_atomically(parameter_list)

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        return self._attempt(self._configure)

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        return self._attempt(self._activate)

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        return self._attempt(self._deactivate)

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        return self._attempt(self.close)

    on_shutdown = on_error = on_cleanup

    def _configure(self) -> None:
        self._session = Session(self, self.parameters, self.log)
        self.parameters.lock(self._session.pipeline.configure)

    def _activate(self) -> None:
        assert self._session is not None
        self._session.activate()
        self._active = True
        self.log("info", READY)

    def _deactivate(self) -> None:
        assert self._session is not None
        self._active = False
        self._session.deactivate()

    def _attempt(self, transition: Callable[[], None]) -> TransitionCallbackReturn:
        """Run a transition. rclpy would swallow its exception, and the reason with it."""
        try:
            transition()
        except (BackendError, OSError) as error:
            self.log("error", str(error))
            return TransitionCallbackReturn.FAILURE
        except Exception as error:
            self.log.fault(error)
            return TransitionCallbackReturn.ERROR
        return TransitionCallbackReturn.SUCCESS
