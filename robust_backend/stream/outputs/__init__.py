"""Last step: the solution becomes messages. Start at `encode.py`."""
