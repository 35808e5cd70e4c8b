"""Explanations of a Result: the summary, the picture and the page."""
