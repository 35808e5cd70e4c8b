"""First step: messages become records. Start at `router.py`."""
