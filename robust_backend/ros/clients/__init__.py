"""Starting a node and talking to it from another process."""
