"""Stamped messages in, a corrected map out. The node and `replay` share all of it."""
