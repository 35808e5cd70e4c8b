"""The node's database. Start at `file.py` for the format, and `journals.py` for its use."""
