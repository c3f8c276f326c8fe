"""Checks that a gateway keeps thinking valid, with a few real requests. Start at checks.py."""
