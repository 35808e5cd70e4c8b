"""Making cost follow the area that is mapped: retiring poses in places that are well covered."""
