"""Finds what the prompt cache missed, and what it could have saved.

Start at misses.py for what one turn lost of the turn before, and at opportunities.py for what other
breakpoints, another TTL or other timing would have saved.
"""
