"""All that the score assumes before it has seen any data.

Lengths are in steps of odometry, spreads of the route or stated sigmas, so no unit is assumed. The
spread is the RMS distance between two places on the route. A cost is a negative log probability.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Priors:
    # The error of a false closure is spread over these widths: along the ground and in height, in
    # spreads; in tilt and in heading, in radians. Last, a false reference's, in its own sigmas,
    # and in steps if that is wider.
    false_widths: tuple[float, ...] = (2.5, 0.3, 0.3, 4.0, 20.0, 2.0)
    # Imaginary true and false edges that start the learned rates: for an edge on its own, beside an
    # accepted and beside an excluded one, at the start of a cluster, and after an accepted and an
    # excluded edge of its own cluster.
    counts: tuple[tuple[float, float], ...] = ((3, 1), (4, 1), (1, 2), (8, 0.5), (9, 0.5), (0.5, 9))
    # The cost for a false edge to share an earlier one's offset: within the noise, or on some other
    # scale, plus the third number for each factor of e in that variance.
    agreement: tuple[float, float, float] = (0.3, 2.0, 0.2)
    repeat: float = 2.0  # the further cost if that one was made on another pass
    near_miss: float = 7.0  # for it to miss by only as much as it does, and not by those widths
    persistence: float = 0.25  # for a mistake to last while the robot drives the front-end's range
    crowding: float = 2.0  # how much more often than by chance a path usually meets itself
    lone_join: float = 20.0  # for a segment to hang on one closure

    # A noise factor that departs from the stated sigmas, or from the other families, costs the
    # first number plus the second for each factor of e. Guessed sigmas depart for the third.
    noise_costs: tuple[float, float, float] = (2.5, 0.7, 1.0)
    # Loosening odometry to these sigmas, in steps and radians, costs 1. Twice them for closures.
    poor_sigmas: tuple[float, float] = (0.25, 0.07)
    noisiest: tuple[float, float] = (2.0, 3.0)  # times those, beyond which nothing is loosened
    # In the skeleton, no sigmas are tightened beyond these: in steps and radians for odometry, and
    # in the front-end's ranges and radians for closures.
    finest: tuple[tuple[float, float], ...] = ((0.002, 1e-4), (0.01, 0.001))
    loosest_step: float = 0.3  # nor a step's sigma above this share of it, unless steps vary more
    # References may be better than stated if the signs of successive errors surely correlate by
    # less than the first number. The second is their least factor then.
    independent_references: tuple[float, float] = (0.3, 0.05)
    # In the published map, the stated ratio between two families stands unless it is off by the
    # first factor, and that between translation and rotation unless by the second.
    overruled: tuple[float, float] = (5.0, 20.0)

    # The sizes of a slip: its sigmas in steps and in radians, and its cost.
    slips: tuple[tuple[float, float, float], ...] = (
        (0.1, 0.15, 0.7),
        (0.3, 0.5, 1.5),
        (1.0, 0.01, 3.0),
        (5.0, 0.01, 6.0),
        (30.0, 0.01, 12.0),
        (30.0, 1.0, 10.0),
    )
    slip_rate: tuple[float, float] = (0.7, 700.0)  # imaginary slips, in imaginary steps

    # A bias on one axis is as likely in any decade up to these sizes, in steps and in radians for
    # each step. Having one costs the third number.
    bias: tuple[float, float, float] = (0.05, 0.05, 3.5)
    evident_bias: float = 0.6  # sigmas of a step, from which the published map is corrected for it


PRIORS = Priors()
