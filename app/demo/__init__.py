"""A buggy agent, run against the simulator through the whole pipeline. Start at tour.py."""
