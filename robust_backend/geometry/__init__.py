"""SE(2) and SE(3), written once for three uses.

A pose is a sequence of components, (x, y, yaw) or (x, y, z, qx, qy, qz, qw), and a tangent is
translation then rotation vector. Components may be floats, or arrays (pass `poses.T`) to work on
many poses at once, and the solver compiles the same functions.
"""

from robust_backend.geometry.group import between, compose, exp, inverse, log, retract

__all__ = ["between", "compose", "exp", "inverse", "log", "retract"]
