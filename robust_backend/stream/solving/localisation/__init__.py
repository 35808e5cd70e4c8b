"""Tracking robots in a stored map that never changes."""
