"""Headings so noisy that a closure can be taken the wrong way round."""

import numpy as np
from scipy.spatial.transform import Rotation

from robust_backend import Kind, solve
from robust_backend import simulation as sim
from robust_backend.geometry import arrays
from robust_backend.simulation.world import Edges


def noisy_sphere(seed, ring=50, rings=6, sigma=0.3):
    """A spiral over a sphere, each pose closed to three of the ring before."""
    rng, steps, edges = np.random.default_rng(seed), np.arange(ring * rings), []
    angles = np.c_[2 * np.pi * steps / ring, np.linspace(-1.4, 1.4, len(steps))]
    turns = Rotation.from_euler("ZY", angles)
    truth = np.c_[turns.apply([100.0, 0, 0]), turns.as_quat()]
    for back in (1, ring - 1, ring, ring + 1):
        ends = np.c_[steps[:-back], steps[back:]]
        noise = arrays.exp(sigma * rng.standard_normal((len(ends), 6)))
        seen = arrays.compose(arrays.between(*truth[ends.T]), noise)
        kind = Kind.ODOMETRY if back == 1 else Kind.CLOSURE
        edges.append(Edges.of(kind, ends, seen, np.eye(6) / sigma**2))
    world = sim.World(steps.astype(np.uint64), truth, steps * 1.0, edges[0], "sphere")
    return world.changed("closed", edges=sum(edges[1:], edges[0]))


def test_a_twist_does_not_stay_in_the_map():
    world = noisy_sphere(seed=6)
    assert sim.Judge(world).solved(solve(world.graph).poses)
