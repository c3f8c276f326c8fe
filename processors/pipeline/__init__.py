"""Turns stored spans into findings and sums, in the background. Start at processor.py."""
