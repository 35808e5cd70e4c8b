"""Which older poses a new one may be near. Start at `search.py`."""
