"""The edges, their verdicts and the present explanation. Only this package writes the tables."""
