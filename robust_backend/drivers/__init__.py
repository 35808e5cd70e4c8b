"""What feeds the stream without a robot: bags, graph files and simulated worlds."""
