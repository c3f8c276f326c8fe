"""Finds what the prompt cache missed, why, and what that cost. Start at misses.py."""
