"""The `robust-backend` command: one module for each subcommand."""
