"""Deciding which edges to believe, how far, and why. `docs/methods.md` explains the pipeline."""
