"""Weighted least squares on a pose graph, by an incremental block multifrontal Cholesky.

It knows nothing of verdicts: an edge has a weight, and at weight 0 it is not in the system.
"""
