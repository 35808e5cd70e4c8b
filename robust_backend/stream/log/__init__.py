"""Second step: the records, and what is known and kept of them. Start at `records.py`."""
