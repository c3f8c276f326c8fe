"""Capture files: HTTP exchanges with their full text.

Start at files.py. formats.py cuts a file into entries, layouts/ maps each tool's own entry onto the
one in entry.py, and exchanges.py turns the calls into exchanges. shares.py spreads a large input
over several processes, in the pieces that pieces.py cuts.
"""
