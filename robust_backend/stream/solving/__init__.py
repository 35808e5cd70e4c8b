"""Third step: records are applied to the core, in a queue. Start at `jobs.py`."""
